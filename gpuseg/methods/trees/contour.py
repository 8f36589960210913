"""Agglomeration by the contour criterion: the odds that people would draw a boundary between two regions.

The log odds are a weighted sum of `cues`. Two liberties keep each merge's work constant, on average. Edges are
ordered by log odds in steps of 1 / `STEPS`, the latest priced first. And all of a region's edges are priced again
only once it has grown by `GROWTH`; until then, only those that a merge brings to it.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.trees import cues, graphs, lists
from gpuseg.methods.trees.cues import LANES, ROWS, SIZE, Regions
from gpuseg.methods.trees.graphs import Graph, Merges
from gpuseg.methods.trees.lists import NONE, Chains
from gpuseg.methods.trees.tallies import BasinTallies
from gpuseg.runtime.jit import dot, inline, jit, wide

# Each cue's weight for colour pictures, and for any other. bench/fit_contour.py prints this table.
WEIGHTS = {
    "constant": (-1.133, -0.400),
    "size": (0.385, 0.493),
    "size ratio": (0.184, 0.297),
    "colour": (0.507, 0.331),
    "texture": (0.537, 0.546),
    "direction": (0.184, 0.118),
    "colour × texture": (-0.206, -0.207),
    "fine edge": (2.539, 2.532),
    "coarse edge": (0.673, 0.657),
    "the picture's edges": (-0.829, -1.610),
    "share of the smaller outline": (-1.013, -1.180),
    "share of the larger outline": (-0.099, -0.013),
    "shading": (-0.250, -0.204),
    "variance": (-0.257, -0.371),
    "brightness": (-0.702, -0.660),
    "brightness²": (-1.103, -0.203),
    "colour × brightness": (0.245, 0.099),
    "hue": (0.388, 0.000),
    "saturation": (-0.263, 0.000),
    "thinness": (-0.367, -0.850),
    "thinness × colour": (0.329, 0.370),
    "thinness × texture": (-0.670, -0.722),
    "thinness × fine edge": (-1.229, -0.405),
    "borrowed edge": (-0.357, -0.612),
}
AUTOMATIC_LEVEL = 0.5  # even odds
GROWTH = 1.5
STEPS = 64
LONGEST_ODDS = 32  # log odds beyond this, either way, share a step


class Criterion(NamedTuple):
    weights: tuple[float, ...]  # in the order of the cues
    least_damping: float = 0.05  # 1 turns it off


class Prices(NamedTuple):
    queue: Chains  # of edges, by step
    log_odds: np.ndarray  # by edge
    table: np.ndarray  # a batch of cues' inputs, and a last row for its log odds


def fitted(in_colour: bool) -> Criterion:
    return Criterion(tuple(WEIGHTS[name][0 if in_colour else 1] for name in cues.NAMES))


def agglomerate(tallies: BasinTallies, criterion: Criterion) -> Merges:
    """Merge until no two regions touch. The costs are the odds."""
    count, pairs = len(tallies.colours), tallies.borders.pairs
    queue, merges = lists.new_lists(2 * LONGEST_ODDS * STEPS + 1, len(pairs)), graphs.new_merges(count)
    prices = Prices(queue, np.empty(len(pairs)), np.ones((ROWS + 1) * LANES))
    done = _agglomerate(cues.new_regions(tallies), graphs.new_graph(pairs, count), criterion, GROWTH, prices, merges)
    return Merges(*(column[:done] for column in merges))


@inline
def log_odds(criterion: Criterion, measured: tuple[float, ...]) -> float:
    """Past even odds, those of small regions are damped, so that a cut at a few regions spends none on a speck."""
    plain, size = dot(criterion.weights, measured), measured[1]
    damping = min(max(size + 1, 0.0) ** 2 / 25, 1.0)  # 1 from about an eighth of the picture
    return min(plain, plain * max(damping, criterion.least_damping))


@jit
def _agglomerate(
    regions: Regions, graph: Graph, criterion: Criterion, growth: float, prices: Prices, merges: Merges
) -> int:
    queue, priced_sizes = prices.queue, regions.sums[:, SIZE].copy()
    moved, stale = np.empty(len(regions.sums), np.int32), np.arange(len(regions.borders), dtype=np.int32)
    count, waiting, lowest = 0, len(stale), 0
    while True:
        lowest = min(lowest, _price(regions, graph, criterion, prices, stale, waiting))
        while lists.first(queue, lowest) == NONE:
            lowest += 1
            if lowest == len(queue.heads):
                return count

        edge = lists.first(queue, lowest)
        merges.costs[count] = math.exp(prices.log_odds[edge])
        lists.discard(queue, edge)
        kept, gone, waiting = graphs.contract(graph, edge, merges.pairs[count], moved, stale)
        cues.absorb(regions, kept, gone, edge)
        for position in range(waiting):
            if moved[position] != stale[position]:
                lists.discard(queue, wide(moved[position]))
                cues.join_borders(regions, stale[position], moved[position])
        if regions.sums[kept, SIZE] >= growth * priced_sizes[kept]:
            priced_sizes[kept], waiting = regions.sums[kept, SIZE], graphs.half_edges(graph, kept, stale)
            for position in range(waiting):
                cues.prepare(regions, graph.ends[stale[position] ^ 1], stale[position] >> 1)
                stale[position] >>= 1
        count += 1


@inline
def _price(regions: Regions, graph: Graph, criterion: Criterion, prices: Prices, edges: np.ndarray, count: int) -> int:
    """Queue the first `count` of `edges` by their log odds, and give the lowest step among them."""
    lowest, ends, table = len(prices.queue.heads), graph.ends, prices.table
    for start in range(0, count, LANES):
        batch = edges[start : min(start + LANES, count)]
        for lane, edge in enumerate(batch):
            cues.gather(regions, ends[np.uint64(2 * edge)], ends[np.uint64(2 * edge + 1)], edge, table, lane)
        for lane in range(len(batch) + 3 & ~3):  # whole vectors
            table[np.uint64(ROWS * LANES + lane)] = log_odds(criterion, cues.measure(regions, table, lane))
        for lane, edge in enumerate(batch):
            price = prices.log_odds[edge] = table[ROWS * LANES + lane]
            step = int((min(max(price, -LONGEST_ODDS), LONGEST_ODDS) + LONGEST_ODDS) * STEPS)
            lists.put(prices.queue, wide(edge), step)
            lowest = min(lowest, step)
    return lowest
