"""Agglomeration into even regions, by a cost in the manner of Ward's, which rises with the regions' sizes.

Edges are ordered by cost in `STEPS` steps to each doubling, the latest priced first. An edge is priced again when it
comes first, when a merge lengthens it, and when one of its regions has grown by `GROWTH`.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.data.tallies import AREA, COORDINATE_SUMS, Tallies
from gpuseg.methods.hierarchy.graph import adjacency, bucket_queue
from gpuseg.methods.hierarchy.graph.adjacency import Graph, Merges
from gpuseg.methods.hierarchy.graph.bucket_queue import NONE, Chains
from gpuseg.runtime.jit import inline, jit, prefetch, wide

STEP_BITS = 4
STEPS = 1 << STEP_BITS
GROWTH = 1.5


class WardWeights(NamedTuple):
    """Tuned on the training images of BSDS500. All but the last two are in units of the picture's `contrast`."""

    distance: float = 0.36
    roughness: float = 4.5
    least_edge: float = 0.3
    least_roughness: float = 0.5
    least_difference: float = 0.005  # so that size still decides on a flat picture
    chroma: float = 1250.0
    dark: float = 57.0  # the luma below which hues are too noisy to count in full


WEIGHTS = WardWeights()


# The columns of a region's sums, which add up in a merge, and of its traits, which follow from them.
SIZE, ROUGHNESS, PLACE, INTENSITIES = 0, 1, 2, 5
SIDE, LOOKS = SIZE, INTENSITIES
LENGTH, WEIGHT = range(2)


class WardRegions(NamedTuple):
    sums: np.ndarray
    traits: np.ndarray  # the side of a square or cube of its size, its mean roughness and place, and how it looks
    borders: np.ndarray  # by edge: LENGTH and WEIGHT
    weights: WardWeights
    contrast: float  # the mean weight of the first borders
    in_colour: bool  # the intensities are red, green and blue
    volume: bool


def mean_weight(borders: np.ndarray) -> float:
    """It is never 0, since other weights are measured in it."""
    return float(borders[:, WEIGHT].sum() / max(borders[:, LENGTH].sum(), 1) + 0.1)


def new_regions(
    tallies: Tallies, pairs: np.ndarray, borders: np.ndarray, pitch: np.ndarray, compactness: float, in_colour: bool
) -> WardRegions:
    """From the host's tallies of the basins. `pitch` is a pixel's extent along z, y and x, and 0 on a flat axis."""
    geometry, intensities = tallies.geometry[1:], tallies.sums[1:]
    contrast, sums = mean_weight(borders), np.empty((len(intensities), INTENSITIES + intensities.shape[1]))
    # A basin's roughness is the harmonic mean of its borders' weights, which one strong edge hardly raises.
    lengths, weights = borders.T
    outline, ease = (
        np.bincount(pairs.ravel() - 1, column.repeat(2), len(sums))
        for column in (lengths, lengths**2 / (weights + 0.1 * contrast * lengths))
    )
    sums[:, SIZE], sums[:, INTENSITIES:] = geometry[:, AREA], intensities
    sums[:, ROUGHNESS] = sums[:, SIZE] * outline / np.where(outline, ease, 1) / contrast
    sums[:, PLACE:INTENSITIES] = geometry[:, COORDINATE_SUMS : COORDINATE_SUMS + 3] * pitch
    chosen = WEIGHTS._replace(
        distance=WEIGHTS.distance * compactness**2,
        least_edge=WEIGHTS.least_edge * max(compactness, 1),
        least_roughness=WEIGHTS.least_roughness * max(compactness, 1),
    )
    traits = np.empty((len(sums), sums.shape[1] + 1))
    return WardRegions(sums, traits, borders, chosen, contrast, in_colour, bool(pitch.all()))


def agglomerate(regions: WardRegions, pairs: np.ndarray, fewest: int = 1) -> Merges:
    """Merge until no two regions touch, or `fewest` are left. Uses up `regions`."""
    count = len(regions.sums)
    queue, merges = bucket_queue.new_lists(256 * STEPS, len(pairs)), adjacency.new_merges(max(count - fewest, 0))
    done = _agglomerate(regions, adjacency.new_graph(pairs, count), queue, merges)
    return Merges(*(column[:done] for column in merges))


@jit
def _agglomerate(regions: WardRegions, graph: Graph, queue: Chains, merges: Merges) -> int:
    sums, borders = regions.sums, regions.borders
    moved, heirs, priced_sizes = np.empty(len(sums), np.int32), np.empty(len(sums), np.int32), sums[:, SIZE].copy()
    for region in range(len(sums)):
        _derive_traits(regions, region)
    for edge in range(len(borders)):
        _price(regions, graph, queue, edge)

    count = lowest = 0
    while count < len(merges.costs) and lowest < len(queue.heads):
        edge = wide(bucket_queue.first(queue, lowest))
        if edge == NONE:
            lowest += 1
            continue
        _prepare(regions, graph, queue, wide(max(bucket_queue.following(queue, edge), 0)))
        cost = _cost(regions, graph, edge)
        if _step(cost) > lowest:
            bucket_queue.put(queue, edge, _step(cost))
            continue

        bucket_queue.discard(queue, edge)
        kept, gone, changed = adjacency.contract(graph, edge, merges.pairs[count], moved, heirs)
        merges.costs[count] = cost
        count += 1
        for column in range(sums.shape[1]):
            sums[kept, column] += sums[gone, column]
        _derive_traits(regions, wide(kept))
        grown = sums[kept, SIZE] >= GROWTH * priced_sizes[kept]
        for position in range(changed):
            old, heir = wide(moved[position]), wide(heirs[position])
            if old != heir:
                bucket_queue.discard(queue, old)
                borders[heir, LENGTH] += borders[old, LENGTH]
                borders[heir, WEIGHT] += borders[old, WEIGHT]
                if not grown:
                    lowest = min(lowest, _price(regions, graph, queue, heir))
        if grown:
            priced_sizes[kept] = sums[kept, SIZE]
            degree = adjacency.half_edges(graph, kept, moved)
            for position in range(degree):
                _prepare(regions, graph, queue, wide(moved[position] >> 1))
            for position in range(degree):
                lowest = min(lowest, _price(regions, graph, queue, wide(moved[position] >> 1)))
    return count


@inline
def _prepare(regions: WardRegions, graph: Graph, queue: Chains, edge: int) -> None:
    """Start loading what pricing the edge will read. A large picture's tables outgrow the caches."""
    prefetch(regions.borders, 2 * edge)
    prefetch(queue.links, 3 * edge)
    for half in range(2 * edge, 2 * edge + 2):
        region = wide(graph.ends[half])
        prefetch(regions.sums, region * regions.sums.shape[1])
        prefetch(regions.traits, region * regions.traits.shape[1])
        prefetch(regions.traits, (region + 1) * regions.traits.shape[1] - 1)
        prefetch(graph.first, region)


@inline
def _derive_traits(regions: WardRegions, region: int) -> None:
    sums, traits, weights = regions.sums[np.uint64(region)], regions.traits[np.uint64(region)], regions.weights
    per_pixel, per_intensity = 1 / sums[SIZE], 1 / regions.contrast
    traits[SIDE] = sums[SIZE] ** (1 / 3) if regions.volume else math.sqrt(sums[SIZE])
    for column in range(ROUGHNESS, INTENSITIES):
        traits[column] = sums[column] * per_pixel
    traits[-1] = weights.roughness * math.sqrt(traits[ROUGHNESS])
    if regions.in_colour:
        red, green, blue = (
            sums[INTENSITIES] * per_pixel,
            sums[INTENSITIES + 1] * per_pixel,
            sums[INTENSITIES + 2] * per_pixel,
        )
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        # The eye tells dark greys apart best, and chroma over luma changes little where only the light does.
        per_light = weights.chroma * per_intensity / (luma + weights.dark)
        traits[LOOKS] = 23 * math.sqrt(luma + 5) * per_intensity
        traits[LOOKS + 1], traits[LOOKS + 2] = 0.564 * (blue - luma) * per_light, 0.713 * (red - luma) * per_light
    else:
        # Between the sum over the bands, which suits one that differs, and their mean, which suits all.
        scale = per_pixel * per_intensity / math.sqrt(math.sqrt(len(sums) - INTENSITIES))
        for column in range(INTENSITIES, len(sums)):
            traits[column] = sums[column] * scale


@inline
def _cost(regions: WardRegions, graph: Graph, edge: int) -> float:
    one, other = np.uint32(graph.ends[np.uint64(2 * edge)]), np.uint32(graph.ends[np.uint64(2 * edge + 1)])
    sums, traits, weights = regions.sums, regions.traits, regions.weights
    apart = unlike = 0.0
    for column in range(PLACE, INTENSITIES):
        apart += (traits[one, column] - traits[other, column]) ** 2
    for column in range(LOOKS, traits.shape[1]):
        unlike += (traits[one, np.uint64(column)] - traits[other, np.uint64(column)]) ** 2
    sides, size = traits[one, SIDE] + traits[other, SIDE], sums[one, SIZE] + sums[other, SIZE]
    difference = (math.sqrt(unlike) + weights.least_difference) * sides + weights.distance * math.sqrt(apart)

    length, weight = regions.borders[np.uint64(edge), LENGTH], regions.borders[np.uint64(edge), WEIGHT]
    strength = weight + weights.least_edge * regions.contrast * length
    roughness = sums[one, ROUGHNESS] + sums[other, ROUGHNESS] + weights.least_roughness * size
    face = min(traits[one, SIDE], traits[other, SIDE])
    looseness = math.sqrt((face * face if regions.volume else face) / length)
    balance = sums[one, SIZE] * sums[other, SIZE]  # over `size`, by which `roughness` is too large
    return balance * difference * strength * looseness / (sides * length * regions.contrast * roughness)


@inline
def _step(cost: float) -> int:
    """A positive float's exponent and first bits rise with it."""
    return wide(np.float32(cost).view(np.int32)) >> 23 - STEP_BITS


@inline
def _price(regions: WardRegions, graph: Graph, queue: Chains, edge: int) -> int:
    step = _step(_cost(regions, graph, edge))
    bucket_queue.put(queue, edge, step)
    return step
