"""Sum each basin's histograms, moments and borders, which are all that the criteria know of the pixels."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import check_basins
from gpuseg.data.picture import Array
from gpuseg.inputs.settings.ranges import no_bounds
from gpuseg.methods.hierarchy.contour import gradients, scales
from gpuseg.methods.hierarchy.contour.gradients import HIGH, LOW, PER_INTENSITY
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.hierarchy.graph.borders import Borders
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.runtime.stages import stage

COLOUR_WEIGHTS = (4, 25, 25)  # chroma gradients count 2.5 times as much as those of luma
TEXTURE_BINS = 8
# The strengths in cells that each span about a doubling of the gradient, and the directions as they are.
STRENGTH_STEPS = (9, 14, 20, 28, 38, 51, 68)
TEXTURE_CELLS = np.array([np.digitize(range(256), STRENGTH_STEPS), np.arange(256) % TEXTURE_BINS], np.uint8)
SMALLEST_FACE = 16  # units of a border's length, where the spacing is uneven


class BasinTallies(NamedTuple):
    """The input of the contour criterion."""

    colours: np.ndarray  # (regions, channels, bins), of the channels that vary
    textures: np.ndarray  # (regions, 2, TEXTURE_BINS): the fine gradient's strength and direction
    moments: np.ndarray  # (regions, channels, 2)
    borders: Borders
    in_colour: bool  # the channels are Y, Cb and Cr
    view: View
    ranges: np.ndarray  # of all channels, as `gradients.ranges` gives them
    varies: np.ndarray  # by channel
    face: float  # the length, or area, of one unit of a border's length
    features: np.ndarray  # `guiding` fills these two
    mapped: bool = False

    @property
    def axes(self) -> int:
        return self.view.axes


class Channels(NamedTuple):
    """Which of a picture's channels count, in their colour space."""

    in_colour: bool
    varies: np.ndarray

    @classmethod
    def of(cls, least: np.ndarray, greatest: np.ndarray, options: TreeOptions) -> "Channels":
        """From each one's extremes."""
        varies = greatest > least
        in_colour = _is_converted(len(varies), options) and bool(varies[1:].any())
        return cls(in_colour, varies | (in_colour or not varies.any()))

    def gradient_cues(self, planes: Array, grid: gradients.Grid, ranges: np.ndarray, backend: Backend) -> Array:
        weights = np.array(COLOUR_WEIGHTS if self.in_colour else self.varies, np.int32)
        gain = gradients.gain(ranges) / math.sqrt(COLOUR_WEIGHTS[0] if self.in_colour else int(weights.sum()))
        return gradients.gradient_cues(planes, grid, weights, gain, backend)


class Counting(NamedTuple):
    """What the contour criterion's tallies take from the picture as a whole."""

    channels: Channels
    view: View
    ranges: np.ndarray
    bins: int
    factor: int  # of the cues' grid

    def of_basins(
        self, basins: Array, count: int, values: Array, cues: Array, backend: Backend
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The colours, the textures and the moments."""
        cells = _cells(PER_INTENSITY * np.arange(256), self.ranges[:, LOW], self.ranges[:, HIGH], self.bins)
        colours = backend.counting.histograms(basins, count, values, cells, self.bins)
        textures = backend.counting.histograms(basins, count, cues, TEXTURE_CELLS, TEXTURE_BINS, self.factor)
        moments = backend.counting.moments(basins, count, values)
        if self.channels.varies.all():
            return colours, textures, moments
        return colours.compress(self.channels.varies, 1), textures, moments.compress(self.channels.varies, 1)

    def tallies(
        self, colours: np.ndarray, textures: np.ndarray, moments: np.ndarray, touching: Borders
    ) -> BasinTallies:
        in_colour, varies = self.channels
        no_features = np.empty((len(colours), 0), np.float32)
        _, face = faces(self.view)
        return BasinTallies(
            colours, textures, moments, touching, in_colour, self.view, self.ranges, varies, face, no_features
        )


def for_statistics(
    intensities: Intensities, basins: Array, count: int, options: TreeOptions, axes: int, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's counts (regions, channels, cells), and the pairs of labels that touch."""
    values, least, greatest = _in_colour_space(intensities, count, options, backend)
    cells = _cells(np.arange(256), least, greatest, int(options.bins))
    with stage("histograms"):
        if options.model == "markov":
            counts = backend.counting.cooccurrences(basins, count, values, cells, int(options.bins), axes)
        else:
            counts = backend.counting.histograms(basins, count, values, cells, int(options.bins))
    no_cues = backend.to_device(np.zeros((1, 1, 1, 3), np.uint8))
    return counts, borders.between(basins, count, no_cues, max(basins.shape), backend).pairs


def for_contours(
    intensities: Intensities,
    basins: Array,
    count: int,
    options: TreeOptions,
    backend: Backend,
    view: View | None = None,
    ranges: np.ndarray | None = None,
) -> BasinTallies:
    """The `view` and the `ranges` are measured, unless those of another picture are given."""
    values, least, greatest = _in_colour_space(intensities, count, options, backend)
    view = view or scales.view_of(intensities, options.scale, backend)
    channels = Channels.of(least, greatest, options)
    with stage("gradients"):
        grid = gradients.grid_for(view, basins.shape)
        planes = gradients.fine_planes(values, intensities.mask, grid, backend)
        ranges = gradients.ranges(planes, intensities.mask is not None, backend) if ranges is None else ranges
        cues = channels.gradient_cues(planes, grid, ranges, backend)
    counting = Counting(channels, view, ranges, int(options.bins), grid.factor)
    with stage("histograms"):
        counts = counting.of_basins(basins, count, values, cues, backend)
    return counting.tallies(*counts, borders.between(basins, count, cues, grid.factor, backend, faces(view)[0]))


def faces(view: View) -> tuple[tuple[int, int, int], float]:
    """How many units of length an edge along z, y or x adds to a border, and the size of the unit."""
    if view.spacing == scales.EVEN:
        return (1, 1, 1), 1.0
    unit = math.prod(view.spacing) / max(view.spacing) / SMALLEST_FACE
    z, y, x = (round(math.prod(view.spacing) / step / unit) for step in view.spacing)
    return (z, y, x), unit


def converted(values: Array, options: TreeOptions, backend: Backend) -> Array:
    """Intensities in their colour space."""
    return backend.colours.to_ycbcr(values) if _is_converted(values.shape[-1], options) else values


def extremes(values: Array, mask: Array | None, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's least and greatest unmasked intensity."""
    survey = backend.intensities.survey(values, mask, no_bounds(values.shape[-1]))
    least, greatest = np.abs(survey.extreme.clip(-255, 255)).astype(int)
    return least, greatest


def _is_converted(channels: int, options: TreeOptions) -> bool:
    return channels == 3 and options.color_space == "ycbcr"


def _in_colour_space(
    intensities: Intensities, count: int, options: TreeOptions, backend: Backend
) -> tuple[Array, np.ndarray, np.ndarray]:
    """The intensities in their colour space, and each channel's least and greatest."""
    check_basins(count, options.counters(intensities.values.shape[-1]))
    with stage("colours"):
        values = converted(intensities.values, options, backend)
        return values, *extremes(values, intensities.mask, backend)


def _cells(intensities: np.ndarray, low: np.ndarray, high: np.ndarray, bins: int) -> np.ndarray:
    """Each channel's table from intensity to cell."""
    cells = (intensities - low[:, None]) * bins // np.maximum(high - low, 1)[:, None]
    return np.clip(cells, 0, bins - 1).astype(np.uint8)
