"""What the criteria need to know about the first regions. A back end sums it, all in integers."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.tones import Tones
from gpuseg.errors import InputError
from gpuseg.inputs.ranges import open_fence
from gpuseg.methods.trees.options import TreeOptions
from gpuseg.runtime.stages import stage

MAX_BASINS = 1 << 25
MAX_COUNTERS = 1 << 29  # regions × channels × cells; 4 GiB

# The contour criterion looks at every picture as if it had about this many pixels, by its number of axes.
REFERENCE_PIXELS = {2: 481 * 321, 3: 200**3}
SMALLEST_SCALE = 0.7  # a smaller picture has no finer detail to look at
FINE_SIGMA, COARSE_SIGMA = 0.7, 5.0  # in pixels of the reference picture
DIFFERENCE_VARIANCE = 1 / 3  # the blur of a central difference itself, which does not scale
COARSE_GAIN = 8
TAP_SUM = 4096
COLOUR_WEIGHTS = (4, 25, 25)  # chroma gradients count 2.5 times as much as those of luma
TEXTURE_BINS = 8
# The strengths in cells that each span about a doubling of the gradient, and the directions as they are.
STRENGTH_STEPS = (9, 14, 20, 28, 38, 51, 68)
TEXTURE_CELLS = np.array([np.digitize(range(256), STRENGTH_STEPS), np.arange(256) % TEXTURE_BINS], np.uint8)


class Borders(NamedTuple):
    pairs: np.ndarray  # (edges, 2) labels, in order
    sums: np.ndarray  # (edges, 3): length, and the fine and coarse strengths at both ends


class BasinTallies(NamedTuple):
    """The input of the contour criterion."""

    colours: np.ndarray  # (regions, channels, bins), of the channels that vary
    textures: np.ndarray  # (regions, 2, TEXTURE_BINS): the fine gradient's strength and direction
    moments: np.ndarray  # (regions, channels, 2)
    borders: Borders
    in_colour: bool  # the channels are Y, Cb and Cr
    axes: int
    scale: float  # the width in pixels of a pixel of the reference picture


def for_statistics(
    tones: Tones, basins: Array, count: int, options: TreeOptions, axes: int, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's counts (regions, channels, cells), and the pairs of labels that touch."""
    values, cells, _ = _cells(tones, count, options, backend)
    with stage("histograms"):
        if options.model == "markov":
            counts = backend.counting.cooccurrences(basins, count, values, cells, int(options.bins), axes)
        else:
            counts = backend.counting.histograms(basins, count, values, cells, int(options.bins))
    no_cues = backend.to_device(np.zeros((1, 1, 1, 3), np.uint8))
    return counts, _borders(basins, count, no_cues, max(basins.shape), backend).pairs


def for_contours(tones: Tones, basins: Array, count: int, options: TreeOptions, backend: Backend) -> BasinTallies:
    values, cells, varies = _cells(tones, count, options, backend)
    in_colour = _converted(tones, options) and bool(varies[1:].any())
    varies |= in_colour or not varies.any()
    axes = max(sum(length > 1 for length in basins.shape), 2)
    scale = max((tones.count / REFERENCE_PIXELS[axes]) ** (1 / axes), SMALLEST_SCALE)
    factor = max(int(scale + 0.3), 1)
    with stage("gradients"):
        weights = np.array(COLOUR_WEIGHTS if in_colour else varies, np.int32)
        unit = COLOUR_WEIGHTS[0] if in_colour else int(weights.sum())
        cues = _gradient_cues(values, tones.mask, factor, scale / factor, weights, unit, backend)
    with stage("histograms"):
        colours = backend.counting.histograms(basins, count, values, cells, int(options.bins))
        textures = backend.counting.histograms(basins, count, cues, TEXTURE_CELLS, TEXTURE_BINS, factor)
        moments = backend.counting.moments(basins, count, values)
        if not varies.all():
            colours, moments = colours.compress(varies, 1), moments.compress(varies, 1)
    return BasinTallies(
        colours, textures, moments, _borders(basins, count, cues, factor, backend), in_colour, axes, scale
    )


def _converted(tones: Tones, options: TreeOptions) -> bool:
    return tones.values.shape[-1] == 3 and options.color_space == "ycbcr"


def _cells(tones: Tones, count: int, options: TreeOptions, backend: Backend) -> tuple[Array, np.ndarray, np.ndarray]:
    """The tones in their colour space, each channel's table from tone to cell, and whether the channel varies."""
    bins = int(options.bins)
    counters = count * tones.values.shape[-1] * bins ** (2 if options.model == "markov" else 1)
    if count > MAX_BASINS:
        raise InputError(f"there are {count:,} regions to start from, and the limit is {MAX_BASINS:,}: use larger ones")
    if counters > MAX_COUNTERS:
        raise InputError(
            f"the models of {count:,} regions need {counters:,} counters, and the limit is {MAX_COUNTERS:,}: "
            "use fewer bins or channels, or larger basins"
        )
    with stage("colours"):
        values = backend.colours.to_ycbcr(tones.values) if _converted(tones, options) else tones.values
        survey = backend.tones.survey(values, tones.mask, open_fence(values.shape[-1]))
    low, high = np.abs(survey.extreme.clip(-255, 255)).astype(int)[..., None]
    cells = np.clip((np.arange(256) - low) * bins // np.maximum(high - low, 1), 0, bins - 1)
    return values, cells.astype(np.uint8), (high > low).ravel()


def _gradient_cues(
    values: Array, mask: Array | None, factor: int, scale: float, weights: np.ndarray, unit: int, backend: Backend
) -> Array:
    """The grid's cues. A pixel of the reference picture is `scale` cells wide, and luma has the weight `unit`."""

    def blurred(planes: Array, taps: np.ndarray) -> Array:
        for axis in (3, 2, 1):
            planes = backend.gradients.blur(planes, taps, axis) if planes.shape[axis] > 1 else planes
        return planes

    fine_sigma = math.sqrt(scale**2 * (FINE_SIGMA**2 + DIFFERENCE_VARIANCE) - DIFFERENCE_VARIANCE)
    fine = blurred(backend.gradients.shrink(values, mask, factor), _taps(fine_sigma, 1))
    coarse = blurred(fine, _taps(COARSE_SIGMA * scale, 2))  # already smooth, so every other tap will do
    gain = scale / math.sqrt(unit)  # which makes a strength 16·√(tones per reference pixel)
    return backend.gradients.describe(fine, coarse, weights, (gain, COARSE_GAIN * gain))


def _taps(sigma: float, spacing: int) -> np.ndarray:
    radius = spacing * max(round(2.5 * sigma / spacing), 1)
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (offsets / sigma) ** 2) * (offsets % spacing == 0)
    return np.rint(bell / bell.sum() * TAP_SUM).astype(np.int32)


def _borders(basins: Array, count: int, cues: Array, factor: int, backend: Backend) -> Borders:
    with stage("borders"):
        rows = backend.adjacency.borders(basins, count, cues, factor)
        rows = rows.take(np.argsort(rows[:, 0]), axis=0)
        starts = np.flatnonzero(np.diff(rows[:, 0], prepend=0))
        keys, sums = rows[starts, 0], rows[:, 1:]
        pairs = np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)
        return Borders(pairs, sums if len(starts) == len(rows) else np.add.reduceat(sums, starts))
