"""The cues of the contour criterion: what it measures about two neighbouring regions, the smaller first.

Sizes count as shares of a window that follows the objects' size, and never as more than one window. So no cue depends
on the picture's resolution or on its field of view. Each is shifted so that its usual values lie near 0.
"""

import math

import numpy as np

from gpuseg.methods.hierarchy.contour.regions import (
    BLUENESS,
    BUSYNESS,
    LUMA,
    OUTLINE,
    OUTLINE_FINE,
    REDNESS,
    SIZE,
    VARIANCE,
    Context,
    Regions,
    squared_gap,
)
from gpuseg.methods.hierarchy.graph.borders import (
    COARSE,
    FEATURE_STEP,
    FEATURE_STEP_UNIT,
    FINE,
    LENGTH,
    MAPPED,
    unsigned,
)
from gpuseg.methods.hierarchy.tallies import TEXTURE_BINS
from gpuseg.runtime.jit import inline

OF_EACH_REGION = "share of the outline", "outline's edge", "raggedness", "busyness", "variance", "brightness", "offset"
OF_PICTURE = (
    *("size", "size ratio", "fine edge", "colour", "luma", "texture", "direction", "coarse edge"),
    *("step", "shading", "chroma", "hue", "saturation", "thinness"),
    *(f"{region}: {name}" for region in ("smaller", "larger") for name in OF_EACH_REGION),
    *("the picture's edges", "the picture's brightness", "the window's width", "in colour"),
)
# Features and an edge map correct the log odds so far.
OF_FEATURES = (
    *("log odds", *OF_PICTURE[:4], "distance", "distance across the border", "cosine"),
    *(f"{region}: {name}" for region in ("smaller", "larger") for name in ("spread", "rarity")),
)
OF_EDGES = "log odds", *OF_PICTURE[:4], "probability", "log probability"

SMALLEST_SIZE = -2.5  # the networks see none smaller
WIDEST_WINDOW = math.log(275)  # in narrower ones, the pixels are too coarse for the gradients to follow the scale


@inline
def _log(value: float) -> float:
    """Within 0.006 of the logarithm, several times faster, and the same with every C library."""
    bits = np.int32(np.float32(value).view(np.int32) - (127 << 23))
    fraction = float(np.int32(bits & (1 << 23) - 1)) * 2.0**-23
    return float(bits) * (math.log(2) * 2.0**-23) + 0.24 * fraction * (1 - fraction)


@inline
def _overlap(roots: np.ndarray, other_roots: np.ndarray, first: int, cells: int) -> float:
    """The Bhattacharyya coefficient."""
    overlap = np.float32(0)
    for cell in range(cells):
        overlap += roots[np.uint64(first + cell)] * other_roots[np.uint64(first + cell)]
    return min(float(overlap), 1.0)


@inline
def _colour_distances(context: Context, roots: np.ndarray, other_roots: np.ndarray, bins: int) -> tuple[float, float]:
    """A bounded stand-in for the Bhattacharyya distance. The mean of Y, Cb and Cr, and Y's; or the greatest, twice."""
    total = greatest = distance = 0.0
    for channel in range(context.channels - 1, -1, -1):
        overlap = _overlap(roots, other_roots, 2 * TEXTURE_BINS + channel * bins, bins)
        distance = (1 - overlap) / (overlap + 0.3)
        total += distance
        greatest = max(greatest, distance)
    return (total * (1 / 3), distance) if context.in_colour else (greatest, greatest)


@inline
def _edge(strength: float) -> float:
    return _log(0.025 * strength + 0.05)


@inline
def _brightness(luma: float) -> float:
    return _log(0.01 * min(max(luma, 0.0), 300.0) + 0.1)


@inline
def in_order(regions: Regions, one: int, other: int) -> tuple[int, int]:
    """The smaller region and the larger. Of two alike, the later is the smaller."""
    size, other_size = regions.traits[unsigned(one), SIZE], regions.traits[unsigned(other), SIZE]
    swap = (other_size < size) | ((other_size == size) & (other > one))
    return unsigned(other if swap else one), unsigned(one if swap else other)


@inline
def size_of(regions: Regions, small: int, large: int) -> float:
    """The size cue, before it is held to `SMALLEST_SIZE`. The power makes a volume's sizes comparable with areas."""
    window = regions.context.window
    one, other = min(regions.traits[small, SIZE], window), min(regions.traits[large, SIZE], window)
    return 6 + 2 / regions.context.axes * _log(one * other / ((one + other) * window))


@inline
def _of_region(context: Context, traits: np.ndarray, length: float) -> tuple[float, ...]:
    axes = context.axes
    outline = traits[OUTLINE]
    luma = traits[LUMA]
    across = (axes - 1) / axes * (_log(traits[SIZE]) + context.log_pixel)
    return (
        min(_log(length / min(outline, context.window_outline)), 0.0) + 2,
        _edge(0.5 * traits[OUTLINE_FINE] / outline),
        min(_log(outline / (2 * axes)) + context.log_face - across, 1.5),
        0.5 * traits[BUSYNESS] - 1.5,
        min(0.5 * _log(traits[VARIANCE] + 5), 5.0) - 2.5,
        _brightness(luma),
        _log(min(abs(luma - context.median), 300.0) + 10) - 3.5,
    )


@inline
def of_picture(regions: Regions, small: int, large: int, sums: np.ndarray) -> tuple[float, ...]:
    """The cues `OF_PICTURE`, for a border with these `sums`."""
    context = regions.context
    own = regions.traits[small]
    other = regions.traits[large]
    ratio = 2 / context.axes * _log(min(other[SIZE], context.window) / min(own[SIZE], context.window))
    sizes = max(size_of(regions, small, large), SMALLEST_SIZE), min(ratio, 8.0) - 1
    length = float(sums[LENGTH])
    fine, coarse = _edge(sums[FINE] * (0.5 / length)), _log(0.02 * sums[COARSE] * (0.5 / length) + 0.1)

    roots, other_roots = regions.roots[small], regions.roots[large]
    if context.bins == 10:  # a constant count lets the compiler unroll the sums
        colour, luma = _colour_distances(context, roots, other_roots, 10)
    else:
        colour, luma = _colour_distances(context, roots, other_roots, context.bins)
    texture = _log(1.02 - _overlap(roots, other_roots, 0, TEXTURE_BINS)) + 2
    direction = _log(1.01 - _overlap(roots, other_roots, TEXTURE_BINS, TEXTURE_BINS)) + 3
    histograms = _log(colour + 0.003) + 2, _log(luma + 0.02) + 1.5, texture, direction

    step = (own[LUMA] - other[LUMA]) ** 2
    shading = _log(min(step / (own[VARIANCE] + other[VARIANCE] + 10), 30.0) + 0.1)
    # Chroma over luma changes little where only the light does.
    per_light, per_other_light = 1 / (max(own[LUMA], 0.0) + 20), 1 / (max(other[LUMA], 0.0) + 20)
    blue, other_blue = own[BLUENESS] * per_light, other[BLUENESS] * per_other_light
    red, other_red = own[REDNESS] * per_light, other[REDNESS] * per_other_light
    hue = 0.5 * _log(2500 * ((blue - other_blue) ** 2 + (red - other_red) ** 2) + 1)
    saturation = 0.5 * _log(100 * ((blue + other_blue) ** 2 + (red + other_red) ** 2) + 1)
    chroma = 0.5 * _log((own[BLUENESS] - other[BLUENESS]) ** 2 + (own[REDNESS] - other[REDNESS]) ** 2 + 1)
    means = min(0.5 * _log(step + 4), 6.0) - 3, shading, min(chroma, 5.0), min(hue, 5.0), min(saturation, 4.0)

    # Basins along a sharp edge are thin, and the gradient's blur lends that edge to their other border too.
    thinness = _log(own[OUTLINE] / own[SIZE]) + context.log_face - context.log_pixel + context.log_blur
    shapes = min(max(thinness, -3.0), 1.5) + 1, *_of_region(context, own, length), *_of_region(context, other, length)
    width = max(min(context.log_width - WIDEST_WINDOW, 0.0), -2.5)
    whole = _edge(context.usual_strength), _brightness(context.median), width, 1.0 * context.in_colour
    return *sizes, fine, *histograms, coarse, *means, *shapes, *whole


@inline
def of_features(
    regions: Regions, small: int, large: int, sums: np.ndarray, so_far: tuple[float, ...]
) -> tuple[float, ...]:
    """The cues `OF_FEATURES`, which begin with `so_far`. The features have a mean of 0 and a total variance of 1."""
    own = regions.features[small]
    other = regions.features[large]
    last = regions.features.shape[1] - 1
    square = other_square = 0.0
    for column in range(last):
        square += own[column] * own[column]
        other_square += other[column] * other[column]
    gap = float(squared_gap(own, other))
    cosine = (square + other_square - gap) / (2 * math.sqrt(square * other_square) + 0.01)
    across = _log(sums[FEATURE_STEP] / (FEATURE_STEP_UNIT * sums[LENGTH]) + 0.05) + 1
    each = _log(own[last] + 0.01) + 3, _log(square + 0.05), _log(other[last] + 0.01) + 3, _log(other_square + 0.05)
    return *so_far, _log(gap + 0.02) + 1, across, 2 * cosine - 1, *each


@inline
def of_edges(sums: np.ndarray, so_far: tuple[float, ...]) -> tuple[float, ...]:
    """The cues `OF_EDGES`, which begin with `so_far`."""
    probability = sums[MAPPED] / (2 * 255 * sums[LENGTH])
    return *so_far, 4 * probability - 1, _log(probability + 0.02) + 2
