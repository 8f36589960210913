"""Each region's size, outline, mean colour and histograms for the contour criterion, and how a merge changes them.

Regions count from 0. Intensities are stretched to the picture's own range, so nothing here depends on its contrast.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.contour import gradients, temporal_prior
from gpuseg.methods.hierarchy.contour.gradients import LOW, MEDIAN, PER_INTENSITY
from gpuseg.methods.hierarchy.contour.temporal_prior import NO_PRIOR, TemporalPrior
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.hierarchy.graph.borders import FINE, LENGTH, Borders, unsigned
from gpuseg.methods.hierarchy.tallies import TEXTURE_BINS, BasinTallies
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import Allocate, shaped
from gpuseg.runtime.jit import inline, jit, prefetch, tight

# The columns of `traits`, which fill one line of the cache. The first three add up in a merge; the rest are means.
# OUTLINE_FINE sums the fine gradient along the outline, and BUSYNESS is the mean cell of that gradient's histogram.
SIZE, OUTLINE, OUTLINE_FINE, LUMA, BLUENESS, REDNESS, BUSYNESS, VARIANCE, TRAITS = range(9)
PIXELS_PER_REGION = 32  # as much work, to `threads`


class Context(NamedTuple):
    """What holds for the whole picture."""

    channels: int
    bins: int
    in_colour: bool
    axes: int
    window: float  # in pixels, or voxels
    window_outline: float  # in the units of a border's length
    log_face: float  # of the length, or area, of one such unit
    log_pixel: float  # of the area, or volume, of a pixel
    log_width: float  # of the window
    log_blur: float  # of the width of a pixel of the gradients' reference picture
    median: float  # of the luma
    usual_strength: float  # the mean fine strength on all the first borders


class Regions(NamedTuple):
    roots: np.ndarray  # float32 square roots of the shares in the cells: of strength, of direction, then of channels
    traits: np.ndarray
    features: np.ndarray  # float32 means, then their variance. No columns without features.
    context: Context
    prior: TemporalPrior  # of the last frame of a clip


def new_regions(
    tallies: BasinTallies, prior: TemporalPrior = NO_PRIOR, allocate: Allocate = np.empty
) -> tuple[Regions, Borders]:
    count, channels, bins = tallies.colours.shape
    view = tallies.view
    sums = tallies.borders.sums
    greys = 1 if tallies.in_colour else channels  # without colour, the mean of the channels stands in for luma
    grey_ranges = tallies.ranges[tallies.varies][:greys]
    black, median = (grey_ranges[:, [LOW, MEDIAN]].sum(axis=0) / (PER_INTENSITY * greys)).tolist()
    pixel = math.prod(view.spacing)
    gain = gradients.gain(tallies.ranges)
    context = Context(
        channels=channels,
        bins=bins,
        in_colour=tallies.in_colour,
        axes=view.axes,
        window=view.width**view.axes / pixel,
        window_outline=2 * view.axes * view.width ** (view.axes - 1) / tallies.face,
        log_face=math.log(tallies.face),
        log_pixel=math.log(pixel),
        log_width=math.log(view.width),
        log_blur=math.log(gradients.blur_of(view)),
        median=(median - black) * gain,
        usual_strength=int(sums[:, FINE].sum()) / max(2 * int(sums[:, LENGTH].sum()), 1),
    )
    roots = shaped(allocate, np.float32, count, 2 * TEXTURE_BINS + channels * bins)
    traits = shaped(allocate, np.float64, count, TRAITS)
    traits.fill(0)
    regions = Regions(roots, traits, tallies.features.copy(), context, prior)
    tables = tallies.colours.reshape(count, -1), tallies.textures.reshape(count, -1), tallies.moments
    arguments = roots, regions.traits, *tables, greys, black, gain
    threads.split(lambda *span: _fill(*arguments, *span), count, PIXELS_PER_REGION * count)
    first = Borders(np.subtract(tallies.borders.pairs, 1, out=shaped(allocate, np.int32, len(sums), 2)), sums)
    _sum_outlines(regions.traits, *first)
    return regions, first


def coarsen(
    regions: Regions, before: Borders, gone: np.ndarray, owners: np.ndarray, allocate: Allocate = np.empty
) -> Borders:
    """Merge each of the regions `gone` into its entry in `owners`, and give the borders that are left."""
    threads.split(lambda *span: _absorb_all(regions, gone, owners, *span), len(owners), PIXELS_PER_REGION * len(gone))
    after = borders.joined(before, owners, allocate=allocate)
    _sum_outlines(regions.traits, *after)
    return after


@jit
def _fill(
    roots: np.ndarray,
    traits: np.ndarray,
    colours: np.ndarray,
    textures: np.ndarray,
    moments: np.ndarray,
    greys: int,
    black: float,
    gain: float,
    start: int,
    stop: int,
) -> None:
    for region in range(start, stop):
        size = busyness = luma = scatter = 0  # whole numbers, so that the order of the channels cannot matter
        for cell in range(TEXTURE_BINS):
            size += textures[region, cell]
            busyness += cell * textures[region, cell]
        for channel in range(greys):
            luma += moments[region, channel, 0]
            scatter += max(moments[region, channel, 1] - int(float(moments[region, channel, 0]) ** 2 / size), 0)
        _take_roots(textures[region], size, roots[region])
        _take_roots(colours[region], size, roots[region, 2 * TEXTURE_BINS :])
        own = traits[region]
        own[SIZE] = size
        own[BUSYNESS] = busyness / size
        own[LUMA] = (luma / (greys * size) - black) * gain
        own[VARIANCE] = scatter / (greys * size) * gain * gain
        if greys < moments.shape[1]:
            own[BLUENESS] = (moments[region, 1, 0] / size - 128) * gain
            own[REDNESS] = (moments[region, 2, 0] / size - 128) * gain


@inline
def _take_roots(counts: np.ndarray, size: int, roots: np.ndarray) -> None:
    for cell in range(len(counts)):
        roots[cell] = np.sqrt(np.float32(counts[cell]) * np.float32(1 / size))


@tight
def _sum_outlines(traits: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> None:
    for region in range(len(traits)):
        traits[region, OUTLINE] = traits[region, OUTLINE_FINE] = 0
    for border in range(len(pairs)):
        for side in range(2):
            traits[unsigned(pairs[border, side]), OUTLINE] += sums[border, LENGTH]
            traits[unsigned(pairs[border, side]), OUTLINE_FINE] += sums[border, FINE]


@tight
def _absorb_all(regions: Regions, gone: np.ndarray, owners: np.ndarray, start: int, stop: int) -> None:
    for region in gone:
        if start <= owners[region] < stop:
            absorb(regions, unsigned(owners[region]), unsigned(region))


@inline
def absorb(regions: Regions, kept: int, gone: int) -> None:
    """The outline still includes the border between the two."""
    temporal_prior.absorb(regions.prior, kept, gone)
    own, other = regions.traits[kept], regions.traits[gone]
    taken = other[SIZE] / (own[SIZE] + other[SIZE])
    own[VARIANCE] += taken * (other[VARIANCE] - own[VARIANCE] + (1 - taken) * (other[LUMA] - own[LUMA]) ** 2)
    for column in range(LUMA):
        own[column] += other[column]
    for column in range(LUMA, VARIANCE):
        own[column] += taken * (other[column] - own[column])

    share, other_share = np.float32(1 - taken), np.float32(taken)
    roots, other_roots = regions.roots[kept], regions.roots[gone]
    for cell in range(len(roots)):
        roots[cell] = np.sqrt(share * roots[cell] * roots[cell] + other_share * other_roots[cell] * other_roots[cell])

    features, other_features = regions.features[kept], regions.features[gone]
    if len(features):
        gap = squared_gap(features, other_features)
        for column in range(len(features)):
            features[column] += other_share * (other_features[column] - features[column])
        features[len(features) - 1] += share * other_share * gap


@inline
def squared_gap(features: np.ndarray, others: np.ndarray) -> np.float32:
    gap = np.float32(0)
    for column in range(len(features) - 1):
        gap += (features[column] - others[column]) * (features[column] - others[column])
    return gap


@inline
def erase_border(regions: Regions, region: int, sums: np.ndarray) -> None:
    """Take a border that has become interior, and so was counted twice, out of the outline."""
    regions.traits[region, OUTLINE] -= 2 * sums[LENGTH]
    regions.traits[region, OUTLINE_FINE] -= 2 * sums[FINE]


@inline
def prefetch_region(regions: Regions, region: int) -> None:
    """Start loading what the cues will read."""
    prefetch(regions.traits, region * TRAITS)
    for line in range(4):
        prefetch(regions.roots, region * regions.roots.shape[1] + 15 * line)
