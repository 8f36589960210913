"""The contour criterion: the odds that people would draw a boundary between two regions.

The log odds are a weighted sum of `CUES`, none of which depends on the picture's size. To keep the cost of a large
region's merges low, its borders are all priced again only once it has grown by `GROWTH`; until then, only those that
a merge has changed.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.jit import inline, jit, prefetch
from gpuseg.trees import graphs, heaps
from gpuseg.trees.compiling import jit_with, wide
from gpuseg.trees.graphs import Graph, Merges
from gpuseg.trees.heaps import Heap
from gpuseg.trees.tallies import TEXTURE_BINS, Tallies

# Each cue's weight for colour pictures, and for any other. bench/fit_contour.py prints this table.
CUES = {
    "constant": (-1.823, -0.729),
    "size": (0.448, 0.443),
    "colour": (0.723, 0.327),
    "texture": (0.564, 0.785),
    "direction": (0.206, 0.156),
    "fine edge": (2.072, 1.883),
    "coarse edge": (0.496, 0.525),
    "share of the smaller outline": (-0.700, -0.664),
    "share of the larger outline": (-1.104, -1.492),
    "busier region": (-0.127, -0.156),
    "busy picture": (-0.023, -0.038),
    "shading": (-0.269, -0.183),
    "brightness": (-0.508, -0.430),
    "hue": (0.160, 0.000),
    "colour × texture": (-0.137, -0.197),
    "colour × brightness": (0.216, 0.044),
    "fine edge × larger share": (0.649, 0.656),
}
CUE_COUNT = len(CUES)
AUTOMATIC_LEVEL = 0.5  # even odds
GROWTH = 1.125

LEAST_OVERLAP = 1e-3
SIZE, OUTLINE, LUMA, LUMA_SQUARED, BLUENESS, REDNESS, BUSYNESS, PRICED_SIZE = range(8)
LENGTH, FINE, COARSE = range(3)


class Regions(NamedTuple):
    roots: np.ndarray  # float32: square roots of the shares in the texture cells, the direction cells, then the colours
    sums: np.ndarray  # the columns from SIZE on, of which all but the last add up in a merge
    borders: np.ndarray  # by edge: LENGTH, FINE and COARSE
    channels: int
    bins: int
    pixels: float
    size_power: float  # makes a volume's sizes comparable with areas
    busyness: float


def agglomerate(tallies: Tallies, weights: np.ndarray | None = None) -> Merges:
    """Merge until no two regions touch. The costs are the odds."""
    if weights is None:
        weights = np.array([pair[0 if tallies.in_colour else 1] for pair in CUES.values()])
    count, pairs = len(tallies.colours), tallies.borders.pairs
    merges = graphs.new_merges(count)
    done = _agglomerate(
        new_regions(tallies), graphs.new_graph(pairs, count), heaps.new_heap(len(pairs)), weights, merges
    )
    return Merges(*(column[:done] for column in merges))


def new_regions(tallies: Tallies) -> Regions:
    count, channels, bins = tallies.colours.shape
    roots, sums = np.empty((count, 2 * TEXTURE_BINS + channels * bins), np.float32), np.zeros((count, 8))
    borders = tallies.borders.sums.astype(np.float64, order="C")
    _fill(tallies.colours, tallies.textures, tallies.moments, tallies.in_colour, roots, sums)
    sums[:, OUTLINE] = np.bincount(tallies.borders.pairs.ravel() - 1, borders[:, LENGTH].repeat(2), count)
    pixels = sums[:, SIZE].sum()
    return Regions(roots, sums, borders, channels, bins, pixels, 2 / tallies.axes, sums[:, BUSYNESS].sum() / pixels)


@jit
def _fill(
    colours: np.ndarray, textures: np.ndarray, moments: np.ndarray, in_colour: bool, roots: np.ndarray, sums: np.ndarray
) -> None:
    greys = 1 if in_colour else colours.shape[1]  # without colour, the mean of the channels stands in for luma
    for region in range(len(sums)):
        size = luma = variance = 0.0
        for cell in range(TEXTURE_BINS):
            size += textures[region, 0, cell]
            sums[region, BUSYNESS] += cell * textures[region, 0, cell]
        for first, counts in ((0, textures[region].ravel()), (2 * TEXTURE_BINS, colours[region].ravel())):
            shares = roots[region, first:]
            for cell in range(len(counts)):
                shares[cell] = np.sqrt(np.float32(counts[cell]) * np.float32(1 / size))
        for channel in range(greys):
            luma += moments[region, channel, 0] / greys
            variance += (moments[region, channel, 1] - float(moments[region, channel, 0]) ** 2 / size) / greys
        sums[region, SIZE] = sums[region, PRICED_SIZE] = size
        sums[region, LUMA], sums[region, LUMA_SQUARED] = luma, variance + luma * luma / size
        if in_colour:
            sums[region, BLUENESS] = moments[region, 1, 0] - 128 * size
            sums[region, REDNESS] = moments[region, 2, 0] - 128 * size


@jit_with(graphs, heaps)
def _agglomerate(regions: Regions, graph: Graph, heap: Heap, weights: np.ndarray, merges: Merges) -> int:
    edges = len(regions.borders)
    moved, stale = np.empty(len(regions.sums), np.int32), np.empty(edges, np.int32)
    for edge in range(edges):
        stale[edge] = edge
    count, waiting = 0, edges
    while True:
        for position in range(waiting):
            edge = wide(stale[position])
            measured, odds = cues(regions, graph.ends[2 * edge], graph.ends[2 * edge + 1], edge), 0.0
            for cue in range(CUE_COUNT):
                odds += weights[cue] * measured[cue]
            heaps.put(heap, edge, odds, edge)
        if heap.length[0] == 0:
            return count

        edge, merges.costs[count] = wide(heap.items[0]), math.exp(heap.keys[0])
        heaps.discard(heap, edge)
        kept, gone, waiting = graphs.contract(graph, edge, merges.pairs[count], moved, stale)
        _absorb(regions, kept, gone, edge)
        for position in range(waiting):
            if moved[position] != stale[position]:
                heaps.discard(heap, wide(moved[position]))
                for column in range(3):
                    regions.borders[stale[position], column] += regions.borders[moved[position], column]
        if regions.sums[kept, SIZE] >= GROWTH * regions.sums[kept, PRICED_SIZE]:
            regions.sums[kept, PRICED_SIZE] = regions.sums[kept, SIZE]
            waiting = graphs.half_edges(graph, kept, stale)
            for position in range(waiting):
                _prefetch_region(regions, graph.ends[stale[position] ^ 1])
                stale[position] >>= 1
        count += 1


@inline
def _prefetch_region(regions: Regions, region: int) -> None:
    prefetch(regions.sums, region * regions.sums.shape[1])
    for line in range(3):
        prefetch(regions.roots, region * regions.roots.shape[1] + 16 * line)


@inline
def _absorb(regions: Regions, kept: int, gone: int, edge: int) -> None:
    roots, other_roots, sums = regions.roots[kept], regions.roots[gone], regions.sums
    size = sums[kept, SIZE] + sums[gone, SIZE]
    share, other_share = np.float32(sums[kept, SIZE] / size), np.float32(sums[gone, SIZE] / size)
    for cell in range(len(roots)):
        roots[cell] = np.sqrt(share * roots[cell] * roots[cell] + other_share * other_roots[cell] * other_roots[cell])
    for column in range(PRICED_SIZE):
        sums[kept, column] += sums[gone, column]
    sums[kept, OUTLINE] -= 2 * regions.borders[edge, LENGTH]


@inline
def _overlap(roots: np.ndarray, other_roots: np.ndarray, first: int, cells: int) -> float:
    overlap = np.float32(0)
    for cell in range(np.uint64(first), np.uint64(first + cells)):
        overlap += roots[cell] * other_roots[cell]
    return min(np.float64(overlap), 1.0)


@inline
def _colour_distance(regions: Regions, roots: np.ndarray, other_roots: np.ndarray) -> float:
    """The Bhattacharyya distance, averaged over the channels."""
    distance, product = 0.0, 1.0
    for channel in range(regions.channels):
        overlap = _overlap(roots, other_roots, 2 * TEXTURE_BINS + channel * regions.bins, regions.bins)
        product *= max(overlap, LEAST_OVERLAP)
        if product < 1e-200:
            distance, product = distance - math.log(product), 1.0
    return (distance - math.log(product)) / regions.channels


@inline
def cues(regions: Regions, one: int, other: int, edge: int) -> tuple[float, ...]:
    """The values of `CUES` for two regions and their border."""
    if regions.sums[other, SIZE] < regions.sums[one, SIZE]:
        one, other = other, one
    small, large, border = regions.sums[one], regions.sums[other], regions.borders[edge]
    roots, other_roots = regions.roots[one], regions.roots[other]
    per_small, per_large, per_end = 1 / small[SIZE], 1 / large[SIZE], 0.5 / border[LENGTH]

    size = 6 - regions.size_power * math.log((per_small + per_large) * regions.pixels)
    colour = math.log(_colour_distance(regions, roots, other_roots) + 0.004) + 2
    texture = math.log(1.02 - _overlap(roots, other_roots, 0, TEXTURE_BINS)) + 2
    direction = math.log(1.01 - _overlap(roots, other_roots, TEXTURE_BINS, TEXTURE_BINS)) + 3
    fine = math.log(border[FINE] * per_end / 40 + 0.05)
    coarse = math.log(border[COARSE] * per_end / 50 + 0.1)
    small_share, large_share = border[LENGTH] / small[OUTLINE], border[LENGTH] / large[OUTLINE]
    busier = max(small[BUSYNESS] * per_small, large[BUSYNESS] * per_large) - 3

    luma, other_luma = small[LUMA] * per_small, large[LUMA] * per_large
    variance = small[LUMA_SQUARED] * per_small - luma**2 + large[LUMA_SQUARED] * per_large - other_luma**2
    shading = math.log(min((luma - other_luma) ** 2 / (variance + 10), 30.0) + 0.1)
    brightness = math.log((luma + other_luma + 20) / 200)
    # Chroma over luma changes little where only the light does.
    per_light, per_other_light = per_small / (luma + 20), per_large / (other_luma + 20)
    blueness = small[BLUENESS] * per_light - large[BLUENESS] * per_other_light
    redness = small[REDNESS] * per_light - large[REDNESS] * per_other_light
    hue = math.log(50 * math.sqrt(blueness**2 + redness**2) + 1)

    edges = fine, coarse, small_share, large_share
    products = colour * texture, colour * brightness, fine * large_share
    return (
        1.0,
        size,
        colour,
        texture,
        direction,
        *edges,
        busier,
        regions.busyness - 3,
        shading,
        brightness,
        hue,
        *products,
    )
