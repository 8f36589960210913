"""Agglomeration by the criteria of Calderero and Marques, exactly in the order of the definition.

The `graph` says which regions touch, and the `models` what they hold. `edge_queue` orders the edges so that the first
is the cheapest whenever its key is exact, and `identical_neighbours` keeps out of it the edges that can only tie.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import adjacency, priority_queue
from gpuseg.methods.hierarchy.graph.adjacency import Graph, Merges
from gpuseg.methods.hierarchy.graph.priority_queue import Heap
from gpuseg.methods.hierarchy.statistical import divergences, identical_neighbours, invalidation
from gpuseg.methods.hierarchy.statistical.divergences import Models
from gpuseg.methods.hierarchy.statistical.edge_queue import (
    NO_BOUNDS,
    STEPS,
    EdgeQueue,
    cost_of,
    mark_stale,
    new_edge_queue,
    refresh,
    tie_of,
)
from gpuseg.methods.hierarchy.statistical.identical_neighbours import Lines
from gpuseg.runtime.jit import inline, jit, wide

HUB_DEGREE = 32


class ScaleOrder(NamedTuple):
    """The smallest region merges first while it has fewer pixels than `pixels` over the number of regions."""

    pixels: float  # α times the picture's; 0 turns the order off
    smallest: Heap  # of the regions that have a neighbour


class StepLists(NamedTuple):
    """Scratch memory for one merge."""

    found: np.ndarray  # edges or half-edges
    heirs: np.ndarray
    gained: np.ndarray  # (channel, cell)


def agglomerate(models: Models, pairs: np.ndarray, alpha: float) -> tuple[Merges, int]:
    """Merge until no two regions touch. Gives the merges, and how many costs were computed. Uses up `models`."""
    regions, channels, cells = models.counts.shape
    edges = len(pairs)
    graph = adjacency.new_graph(pairs, regions)
    merges = adjacency.new_merges(regions)
    queue = new_edge_queue(edges, regions, HUB_DEGREE)
    lines = identical_neighbours.new_lines(edges, regions)
    order = ScaleOrder(0.0 if models.weighted else alpha * int(models.sizes.sum()), priority_queue.new_heap(regions))
    scratch = StepLists(*(np.empty(shape, np.int32) for shape in (regions, regions, (channels * cells, 2))))
    count, evaluations = _agglomerate(graph, models, queue, lines, order, scratch, merges)
    return Merges(*(column[:count] for column in merges)), evaluations


@jit
def _agglomerate(
    graph: Graph, models: Models, queue: EdgeQueue, lines: Lines, order: ScaleOrder, scratch: StepLists, merges: Merges
) -> tuple[int, int]:
    regions = len(models.sizes)
    heap = queue.heap
    by_scale = order.pixels > 0
    for region in range(regions if by_scale else 0):
        _rank_by_size(order, graph, models, region)

    count = 0
    evaluations = 0
    floor = NO_BOUNDS
    kept = wide(0)
    while True:
        evaluations += refresh(queue, graph, models, floor)
        if heap.length[0] == 0:
            return count, evaluations
        if identical_neighbours.worth_seeking(queue, graph, kept):
            identical_neighbours.line_up(lines, queue, graph, models, kept, scratch.found)
            continue

        edge = wide(heap.items[0])
        cost = heap.keys[0]
        if by_scale and order.smallest.keys[0] < order.pixels / (regions - count):
            edge, cost = _cheapest_of(queue, graph, models, wide(order.smallest.items[0]), scratch.found)
            merges.forced[count] = True
            floor = 0.0
        elif queue.exact[edge]:
            floor = cost
        else:  # a bound came first, so put the cost in its place
            mark_stale(queue, edge)
            floor = NO_BOUNDS
            continue
        merges.costs[count] = cost / STEPS
        kept, gone = _merge(graph, models, queue, lines, scratch, edge, merges.pairs[count])
        if by_scale:
            priority_queue.discard(order.smallest, gone)
            _rank_by_size(order, graph, models, kept)
        count += 1


@inline
def _cheapest_of(queue: EdgeQueue, graph: Graph, models: Models, region: int, found: np.ndarray) -> tuple[int, float]:
    best = (np.inf, wide(0), wide(0))
    for position in range(adjacency.half_edges(graph, region, found)):
        edge = wide(found[position] >> 1)
        offer = cost_of(queue, graph, models, edge), tie_of(graph, edge), edge
        if offer < best:
            best = offer
    return best[2], best[0]


@inline
def _rank_by_size(order: ScaleOrder, graph: Graph, models: Models, region: int) -> None:
    if graph.degrees[region] > 0:
        priority_queue.put(order.smallest, region, float(models.sizes[region]), wide(graph.labels[region]))
    else:
        priority_queue.discard(order.smallest, region)


@inline
def _merge(
    graph: Graph, models: Models, queue: EdgeQueue, lines: Lines, scratch: StepLists, edge: int, pair: np.ndarray
) -> tuple[int, int]:
    """Merge the ends of `edge`, and mark the edges whose keys may now be too high. Gives the regions kept and gone."""
    found = scratch.found
    gained = scratch.gained
    one = graph.ends[2 * edge]
    label = graph.labels[graph.ends[2 * edge]]
    kept, gone, moved = adjacency.contract(graph, edge, pair, found, scratch.heirs)
    relabelled = (label == pair[0]) != (kept == one)  # the region kept had the higher label

    # The edges of the region that is gone.
    _forget(queue, lines, edge)
    for position in range(moved):
        _forget(queue, lines, wide(found[position]))
        mark_stale(queue, wide(found[position]))

    # Those of the region that is kept, if they do not tolerate its drift.
    has_bounds = queue.buckets.has_bounds[kept]
    drift, new_cells = divergences.drift(models, kept, gone, gained) if has_bounds else (0.0, 0)
    divergences.absorb(models, kept, gone)
    for position in range(invalidation.due(queue.buckets, kept, drift, relabelled, found)):
        identical_neighbours.leave(lines, queue, wide(found[position] ^ 1))
        mark_stale(queue, wide(found[position] >> 1))

    # Those to a neighbour that has a cell which the region has just gained, since no bound allows for that.
    for position in range(adjacency.half_edges(graph, kept, found) if new_cells else 0):
        half = wide(found[position])
        for cell in range(0 if identical_neighbours.is_waiting(lines, half) else new_cells):
            if models.counts[graph.ends[half ^ 1], gained[cell, 0], gained[cell, 1]]:
                mark_stale(queue, half >> 1)
                break
    return wide(kept), wide(gone)


@inline
def _forget(queue: EdgeQueue, lines: Lines, edge: int) -> None:
    priority_queue.discard(queue.heap, edge)
    for half in (2 * edge, 2 * edge + 1):
        invalidation.discard(queue.buckets, half)
        identical_neighbours.leave(lines, queue, half)
