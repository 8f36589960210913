"""Agglomeration by the contour criterion: the odds that people would draw a boundary between two regions.

Nearly all merges are made in rounds, which threads share. In a round, each region whose cheapest border has log odds
below a limit, and leads to a larger region, joins that one. The limit rises whenever a round merges few. The last
regions are merged one at a time, the cheapest first.

Two liberties keep the work of each of those constant, on average. Borders are ordered by log odds in steps of
1 / `STEPS`, the latest evaluated first. And all of a region's borders are evaluated again only once it has grown by
`GROWTH`; until then, only those that a merge brings to it.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.contour import cues, networks, temporal_prior
from gpuseg.methods.hierarchy.contour.networks import UNUSED, Networks, evaluate
from gpuseg.methods.hierarchy.contour.regions import (
    SIZE,
    Regions,
    absorb,
    coarsen,
    erase_border,
    new_regions,
    prefetch_region,
)
from gpuseg.methods.hierarchy.contour.temporal_prior import NO_PRIOR, TemporalPrior
from gpuseg.methods.hierarchy.graph import adjacency, bucket_queue
from gpuseg.methods.hierarchy.graph.adjacency import Graph, Merges
from gpuseg.methods.hierarchy.graph.borders import Borders, sorted_by_first, unsigned
from gpuseg.methods.hierarchy.graph.bucket_queue import NONE, Chains
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import Allocate, shaped
from gpuseg.runtime.jit import inline, jit, prefetch, tight, wide
from gpuseg.runtime.jit.simd import lower_to

AUTOMATIC_LEVEL = 0.5  # even odds
GROWTH = 1.5
STEPS = 64
LONGEST_ODDS = 32  # log odds beyond this, either way, share a step
ALL_STEPS = 2 * LONGEST_ODDS * STEPS + 1

FIRST_LIMIT = -1.5  # log odds
LEAST_RISE = 0.25  # of the limit; past even odds it rises by half of itself too, which bounds the rounds
LEAST_ROUND = 1 / 8  # the limit rises after a round that merges a smaller share of the regions
FEW_REGIONS = 2048  # so few need no rounds
PIXELS_PER_EVALUATION = 64  # as much work, to `threads`
PIXELS_PER_OFFER = 4

# Below the smallest size that the networks see, the log odds go on falling, or the slivers that large pictures have
# along their edges would outlast real regions.
SLIVER_SLOPE = 0.8
LEAST_DAMPING = 0.05


class Record(NamedTuple):
    """The merges as they are made. A merge's height is the greatest step of its own and of those that it builds on."""

    rows: np.ndarray  # int32 by merge: its height, its number, and the region that is gone
    partners: np.ndarray  # by merge: the region that this one joined
    log_odds: np.ndarray  # by merge
    heights: np.ndarray  # by region


def agglomerate(
    tallies: BasinTallies,
    weights: Networks | None = None,
    prior: TemporalPrior = NO_PRIOR,
    allocate: Allocate = np.empty,
) -> Merges:
    """Merge until no two regions touch. The costs are the odds. The `prior` is used up.

    `allocate` gives the large tables, which may then lie on the disk.
    """
    picture, features, edges = weights or networks.fitted()
    weights = Networks(picture, features if tallies.features.size else UNUSED, edges if tallies.mapped else UNUSED)
    regions, borders = new_regions(tallies, prior, allocate)
    count = len(tallies.colours)
    rows = shaped(allocate, np.int32, count, 3)
    record = Record(rows, allocate(count, np.int32), allocate(count, np.float64), np.zeros(count, np.int32))
    done = 0
    limit = FIRST_LIMIT
    log_odds = _all_log_odds(regions, weights, borders, allocate)
    while count - done > FEW_REGIONS and limit < LONGEST_ODDS:
        cheapest = _cheapest_borders(borders, log_odds, count)
        gone, owners = _choose(regions, borders.pairs, log_odds, cheapest, limit, record, done)
        if len(gone) < LEAST_ROUND * (count - done):
            limit += LEAST_RISE + max(limit, 0) / 2
        if len(gone):
            done += len(gone)
            borders = coarsen(regions, borders, gone, owners, allocate)
            log_odds = _all_log_odds(regions, weights, borders, allocate)

    graph = adjacency.new_graph(borders.pairs + 1, count)
    queue = bucket_queue.new_lists(ALL_STEPS, len(log_odds))
    done = _merge_one_by_one(regions, weights, graph, borders.sums.copy(), log_odds, queue, GROWTH, record, done)
    merges = adjacency.new_merges(done)
    _write_merges(sorted_by_first(record.rows[:done], 0, ALL_STEPS), record, merges)
    return merges


def _all_log_odds(regions: Regions, weights: Networks, borders: Borders, allocate: Allocate) -> np.ndarray:
    count = len(borders.pairs)
    log_odds = allocate(count, np.float64)
    edges = np.arange(count, dtype=np.int32)
    arguments = regions, weights, borders.pairs.reshape(-1), borders.sums, log_odds
    work = PIXELS_PER_EVALUATION * count
    threads.split(lambda start, stop: _evaluate_borders(*arguments, edges[start:stop]), count, work)
    return log_odds


@tight
def _evaluate_borders(
    regions: Regions, weights: Networks, ends: np.ndarray, sums: np.ndarray, log_odds: np.ndarray, edges: np.ndarray
) -> None:
    """Write the `log_odds` of these `edges`: the picture's network first, and then each correction."""
    for position in range(len(edges)):
        edge = np.uint64(edges[position])
        small, large = cues.in_order(regions, ends[edge + edge], ends[edge + edge + np.uint64(1)])
        measured = cues.of_picture(regions, small, large, sums[edge])
        undamped = evaluate(weights.picture, measured)
        if len(weights.features):
            of_features = cues.of_features(regions, small, large, sums[edge], (undamped, *measured[:4]))
            undamped += evaluate(weights.features, of_features)
        if len(weights.edges):
            undamped += evaluate(weights.edges, cues.of_edges(sums[edge], (undamped, *measured[:4])))
        undamped += temporal_prior.log_odds(regions.prior, small, large)
        log_odds[edge] = _for_size(undamped, cues.size_of(regions, small, large))


@inline
def _for_size(undamped: float, size: float) -> float:
    """Past even odds, those of small regions are damped, so that a cut at a few regions spends none on a speck."""
    undamped += SLIVER_SLOPE * min(size - cues.SMALLEST_SIZE, 0.0)
    damping = min(max(size + 1, 0.0) ** 2 / 25, 1.0)  # 1 from about an eighth of the window
    return min(undamped, undamped * max(damping, LEAST_DAMPING))


@inline
def _step(log_odds: float) -> int:
    return int((min(max(log_odds, -LONGEST_ODDS), LONGEST_ODDS) + LONGEST_ODDS) * STEPS)


@inline
def _record_merge(record: Record, merge: int, gone: int, partner: int, log_odds: float) -> None:
    height = max(_step(log_odds), record.heights[gone], record.heights[partner])
    record.rows[merge, 0] = height
    record.rows[merge, 1] = merge
    record.rows[merge, 2] = gone
    record.partners[merge] = partner
    record.log_odds[merge] = log_odds


@inline
def _root(parents: np.ndarray, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = wide(parents[region])
    return region


def _cheapest_borders(borders: Borders, log_odds: np.ndarray, count: int) -> np.ndarray:
    """For each region, its cheapest border's step · 2³² + that border's number. So the first border wins a tie."""
    cheapest = np.full(count, ALL_STEPS << 32, np.uint64)
    offer = partial(_offer, borders.pairs, log_odds, cheapest)
    threads.split(offer, len(log_odds), PIXELS_PER_OFFER * len(log_odds))
    return cheapest.view(np.int64)


@tight
def _offer(pairs: np.ndarray, log_odds: np.ndarray, cheapest: np.ndarray, start: int, stop: int) -> None:
    for edge in range(start, stop):
        key = np.uint64(_step(log_odds[edge]) << 32 | edge)
        for side in range(2):
            region = unsigned(pairs[edge, side])
            if key < cheapest[region]:
                lower_to(cheapest, region, key)


@jit
def _choose(
    regions: Regions,
    pairs: np.ndarray,
    log_odds: np.ndarray,
    cheapest: np.ndarray,
    limit: float,
    record: Record,
    done: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Record one round's merges. Gives the regions that go, and each region's owner."""
    count = len(regions.traits)
    owners = np.arange(count, dtype=np.int32)
    merge = done
    for region in range(count):
        if cheapest[region] >> 32 < _step(limit):
            edge = unsigned(cheapest[region])
            small, large = cues.in_order(regions, pairs[edge, 0], pairs[edge, 1])
            if small == region:
                owners[region] = large
                _record_merge(record, merge, region, wide(large), log_odds[edge])
                merge += 1
    gone = record.rows[done:merge, 2].copy()
    for position, region in enumerate(gone):
        owner = owners[region] = _root(owners, wide(region))
        record.heights[owner] = max(record.heights[owner], record.rows[done + position, 0])
    return gone, owners


@jit
def _merge_one_by_one(
    regions: Regions,
    weights: Networks,
    graph: Graph,
    sums: np.ndarray,
    log_odds: np.ndarray,
    queue: Chains,
    growth: float,
    record: Record,
    done: int,
) -> int:
    """Merge the regions that the rounds left, the cheapest pair first. Gives the number of all merges."""
    evaluated_sizes = regions.traits[:, SIZE].copy()
    moved = np.empty(len(regions.traits), np.int32)
    stale = np.arange(len(sums), dtype=np.int32)
    pair = np.empty(2, np.int32)
    waiting = len(stale)
    lowest = 0
    while True:
        # Queue the borders that have new log odds, and find the cheapest.
        for edge in stale[:waiting]:
            bucket_queue.put(queue, wide(edge), _step(log_odds[edge]))
            lowest = min(lowest, _step(log_odds[edge]))
        while bucket_queue.first(queue, lowest) == NONE:
            lowest += 1
            if lowest == ALL_STEPS:
                return done

        # Merge across it. Where both regions had a border with one neighbour, the two add up.
        edge = bucket_queue.first(queue, lowest)
        bucket_queue.discard(queue, edge)
        kept, gone, waiting = adjacency.contract(graph, edge, pair, moved, stale)
        _record_merge(record, done, wide(gone), wide(kept), log_odds[edge])
        record.heights[kept] = record.rows[done, 0]
        done += 1
        absorb(regions, unsigned(kept), unsigned(gone))
        erase_border(regions, unsigned(kept), sums[edge])
        for position in range(waiting):
            if moved[position] != stale[position]:
                bucket_queue.discard(queue, wide(moved[position]))
                for column in range(sums.shape[1]):
                    sums[stale[position], column] += sums[moved[position], column]

        # Evaluate the borders that moved or, if the region has grown enough, all that it has.
        if regions.traits[kept, SIZE] >= growth * evaluated_sizes[kept]:
            evaluated_sizes[kept] = regions.traits[kept, SIZE]
            waiting = adjacency.half_edges(graph, kept, stale)
            for position in range(waiting):
                prefetch_region(regions, graph.ends[stale[position] ^ 1])
                stale[position] >>= 1
                prefetch(sums, stale[position] * sums.shape[1])
        _evaluate_borders(regions, weights, graph.ends, sums, log_odds, stale[:waiting])


@jit
def _write_merges(by_height: np.ndarray, record: Record, merges: Merges) -> None:
    """Write the merges in order of height, each as the lowest labels of its two sides."""
    lowest = np.arange(len(record.heights), dtype=np.int32)
    for place in range(len(by_height)):
        merge = by_height[place, 0]
        one, other = _root(lowest, wide(by_height[place, 1])), _root(lowest, wide(record.partners[merge]))
        lowest[max(one, other)] = min(one, other)
        merges.pairs[place, 0], merges.pairs[place, 1] = min(one, other) + 1, max(one, other) + 1
        merges.costs[place] = math.exp(record.log_odds[merge])
