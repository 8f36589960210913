"""What the contour criterion measures about two neighbouring regions. No cue depends on the picture's size."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.trees.tallies import TEXTURE_BINS, BasinTallies
from gpuseg.runtime.jit import inline, jit, prefetch

NAMES = (
    "constant",
    "size",
    "size ratio",
    "colour",
    "texture",
    "direction",
    "colour × texture",
    "fine edge",
    "coarse edge",
    "the picture's edges",
    "share of the smaller outline",
    "share of the larger outline",
    "shading",
    "variance",
    "brightness",
    "brightness²",
    "colour × brightness",
    "hue",
    "saturation",
    "thinness",
    "thinness × colour",
    "thinness × texture",
    "thinness × fine edge",
    "borrowed edge",
)
COUNT = len(NAMES)

# The columns of `sums`, which add up in a merge, and of `traits`, which follow from them.
SIZE, OUTLINE, LUMA, LUMA_SQUARED, BLUENESS, REDNESS = range(6)
LENGTH, FINE, COARSE = range(3)

# Pairs are measured in batches, one in each lane of a small table, so that the processor does several at once.
# Its rows are the traits of the smaller region, those of the larger, the border's sums, and three distances.
LANES = 32
SMALL, LARGE, BORDER, COLOUR, TEXTURE, DIRECTION, ROWS = 0, 6, 12, 15, 16, 17, 18

# The size cue of the smallest basins in training. Below it the cue falls twice as fast, or the slivers that large
# pictures have along their edges would outlast real regions.
SMALLEST_TRAINED = -2.0
BLUR_WIDTH = 4  # in pixels of the reference picture; inside a thinner region, the gradient shows only its borders


class Regions(NamedTuple):
    roots: (
        np.ndarray
    )  # float32 square roots of the shares in the cells: of strength, of direction, then of each channel
    sums: np.ndarray
    traits: np.ndarray
    borders: np.ndarray  # by edge: LENGTH, FINE and COARSE
    channels: int
    bins: int
    in_colour: bool
    pixels: float
    size_power: float  # makes a volume's sizes comparable with areas
    scale: float
    usual_edge: float  # the fine edge cue of all the first borders together


def new_regions(tallies: BasinTallies) -> Regions:
    (count, channels, bins), borders = tallies.colours.shape, tallies.borders.sums.astype(np.float64, order="C")
    regions = Regions(
        roots=np.empty((count, 2 * TEXTURE_BINS + channels * bins), np.float32),
        sums=np.zeros((count, 6)),
        traits=np.empty((count, 6)),
        borders=borders,
        channels=channels,
        bins=bins,
        in_colour=tallies.in_colour,
        pixels=float(tallies.textures[:, 0].sum()),
        size_power=2 / tallies.axes,
        scale=tallies.scale,
        usual_edge=math.log(0.0125 * borders[:, FINE].sum() / max(borders[:, LENGTH].sum(), 1) + 0.05),
    )
    regions.sums[:, OUTLINE] = np.bincount(tallies.borders.pairs.ravel() - 1, borders[:, LENGTH].repeat(2), count)
    _fill(regions, tallies.colours.reshape(count, -1), tallies.textures.reshape(count, -1), tallies.moments)
    return regions


@jit
def _fill(regions: Regions, colours: np.ndarray, textures: np.ndarray, moments: np.ndarray) -> None:
    greys = 1 if regions.in_colour else regions.channels  # without colour, the mean of the channels stands in for luma
    sums = regions.sums
    for region in range(len(sums)):
        size = luma = variance = 0.0
        for cell in range(TEXTURE_BINS):
            size += textures[region, cell]
        _take_roots(textures[region], size, regions.roots[region])
        _take_roots(colours[region], size, regions.roots[region, 2 * TEXTURE_BINS :])
        for channel in range(greys):
            luma += moments[region, channel, 0] / greys
            variance += (moments[region, channel, 1] - float(moments[region, channel, 0]) ** 2 / size) / greys
        sums[region, SIZE], sums[region, LUMA], sums[region, LUMA_SQUARED] = size, luma, variance + luma * luma / size
        if regions.in_colour:
            sums[region, BLUENESS] = moments[region, 1, 0] - 128 * size
            sums[region, REDNESS] = moments[region, 2, 0] - 128 * size
        _derive_traits(sums[region], regions.traits[region])


@inline
def _take_roots(counts: np.ndarray, size: float, roots: np.ndarray) -> None:
    for cell in range(len(counts)):
        roots[cell] = np.sqrt(np.float32(counts[cell]) * np.float32(1 / size))


@inline
def _derive_traits(sums: np.ndarray, traits: np.ndarray) -> None:
    """Reciprocals of size and outline; means; and chroma over luma, which changes little where only the light does."""
    per_pixel = traits[SIZE] = 1 / sums[SIZE]
    luma = traits[LUMA] = sums[LUMA] * per_pixel
    traits[OUTLINE] = 1 / sums[OUTLINE]
    traits[LUMA_SQUARED] = sums[LUMA_SQUARED] * per_pixel - luma * luma
    per_light = per_pixel / (luma + 20)
    traits[BLUENESS], traits[REDNESS] = sums[BLUENESS] * per_light, sums[REDNESS] * per_light


@inline
def absorb(regions: Regions, kept: int, gone: int, edge: int) -> None:
    roots, other_roots, sums = regions.roots[kept], regions.roots[gone], regions.sums
    size = sums[kept, SIZE] + sums[gone, SIZE]
    share, other_share = np.float32(sums[kept, SIZE] / size), np.float32(sums[gone, SIZE] / size)
    for cell in range(len(roots)):
        roots[cell] = np.sqrt(share * roots[cell] * roots[cell] + other_share * other_roots[cell] * other_roots[cell])
    for column in range(6):
        sums[kept, column] += sums[gone, column]
    sums[kept, OUTLINE] -= 2 * regions.borders[edge, LENGTH]
    _derive_traits(sums[kept], regions.traits[kept])


@inline
def join_borders(regions: Regions, kept: int, gone: int) -> None:
    for column in range(3):
        regions.borders[kept, column] += regions.borders[gone, column]


@inline
def prepare(regions: Regions, region: int, edge: int) -> None:
    """Start loading what `gather` will read."""
    prefetch(regions.borders, 3 * edge)
    prefetch(regions.traits, region * regions.traits.shape[1])
    for line in range(4):
        prefetch(regions.roots, region * regions.roots.shape[1] + 15 * line)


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
def _colour_distance(regions: Regions, roots: np.ndarray, other_roots: np.ndarray, bins: int) -> float:
    """A bounded stand-in for the Bhattacharyya distance: the mean of Y, Cb and Cr, or else the greatest of all."""
    total = greatest = 0.0
    for channel in range(regions.channels):
        overlap = _overlap(roots, other_roots, 2 * TEXTURE_BINS + channel * bins, bins)
        distance = (1 - overlap) / (overlap + 0.3)
        total, greatest = total + distance, max(greatest, distance)
    return total * (1 / 3) if regions.in_colour else greatest


@inline
def gather(regions: Regions, one: int, other: int, edge: int, batch: np.ndarray, lane: int) -> None:
    """Put what `measure` needs about two regions and their border in a lane of `batch`, ROWS · LANES long."""
    swap, cells = regions.traits[other, SIZE] > regions.traits[one, SIZE], batch[np.uint64(lane) :]
    small, large = np.uint32(other if swap else one), np.uint32(one if swap else other)
    for trait in range(6):
        cells[(SMALL + trait) * LANES] = regions.traits[small, trait]
        cells[(LARGE + trait) * LANES] = regions.traits[large, trait]
    for column in range(3):
        cells[(BORDER + column) * LANES] = regions.borders[np.uint32(edge), column]
    roots, other_roots = regions.roots[small], regions.roots[large]
    if regions.bins == 10:  # a constant count lets the compiler unroll the sums
        cells[COLOUR * LANES] = _colour_distance(regions, roots, other_roots, 10)
    else:
        cells[COLOUR * LANES] = _colour_distance(regions, roots, other_roots, regions.bins)
    cells[TEXTURE * LANES] = 1 - _overlap(roots, other_roots, 0, TEXTURE_BINS)
    cells[DIRECTION * LANES] = 1 - _overlap(roots, other_roots, TEXTURE_BINS, TEXTURE_BINS)


@inline
def _row(batch: np.ndarray, lane: int, row: int) -> float:
    return batch[np.uint64(row * LANES + lane)]


@inline
def _both(batch: np.ndarray, lane: int, trait: int) -> tuple[float, float]:
    return _row(batch, lane, SMALL + trait), _row(batch, lane, LARGE + trait)


@inline
def measure(regions: Regions, batch: np.ndarray, lane: int) -> tuple[float, ...]:
    """The cues in the order of `NAMES`, each shifted so that its usual values lie near 0."""
    (per_small, per_large), length = _both(batch, lane, SIZE), _row(batch, lane, BORDER + LENGTH)
    size = 6 - regions.size_power * _log((per_small + per_large) * regions.pixels)
    sizes = size + min(size - SMALLEST_TRAINED, 0.0), _log(per_small / per_large) - 1
    colour, texture = _log(_row(batch, lane, COLOUR) + 0.003) + 2, _log(_row(batch, lane, TEXTURE) + 0.02) + 2
    direction = _log(_row(batch, lane, DIRECTION) + 0.01) + 3

    fine = _log(_row(batch, lane, BORDER + FINE) * (1 / length) * 0.0125 + 0.05)
    coarse = _log(_row(batch, lane, BORDER + COARSE) * (1 / length) * 0.01 + 0.1)
    per_outline, per_other_outline = _both(batch, lane, OUTLINE)
    edges = fine, coarse, regions.usual_edge, length * per_outline, length * per_other_outline

    (luma, other_luma), (variance, other_variance) = _both(batch, lane, LUMA), _both(batch, lane, LUMA_SQUARED)
    step, spread = (luma - other_luma) ** 2, variance + other_variance
    shading, brightness = _log(min(step / (spread + 10), 30.0) + 0.1), _log((luma + other_luma) * 0.005 + 0.1)
    light = shading, _log(spread + 10) - 5, brightness, brightness**2, colour * brightness
    (blue, other_blue), (red, other_red) = _both(batch, lane, BLUENESS), _both(batch, lane, REDNESS)
    hue = _log(50 * math.sqrt((blue - other_blue) ** 2 + (red - other_red) ** 2) + 1)
    saturation = 0.5 * _log(100 * ((blue + other_blue) ** 2 + (red + other_red) ** 2) + 1)

    # Basins along a sharp edge are thin, and the gradient's blur lends that edge to their other border too. It shows
    # as a gradient that is steeper than anything in two regions of like colours.
    thinness = min(max(_log(0.5 * BLUR_WIDTH * regions.scale * per_small / per_outline), 0.0), 1.2)
    borrowed = max(2 * fine + 2.5 - 0.5 * _log(step + spread + 2), 0.0) * max(-colour, 0.0)
    slivers = thinness, thinness * colour, thinness * texture, thinness * fine, borrowed
    return 1.0, *sizes, colour, texture, direction, colour * texture, *edges, *light, hue, saturation, *slivers
