"""The priority queue of edges for the statistical criteria. An edge's *key* is its cost, or a lower bound on it.

Evaluating all of a region's edges after each merge is quadratic when it has thousands. So a *hub*, a region with many
neighbours, queues bounds instead: halfway between an edge's cost and the last merge's. A bound stands until the hub
has drifted far enough to break it, or until it comes first and is replaced by the cost.

An edge whose key may be too high is *stale*. All stale edges are evaluated again before the queue is read.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import priority_queue
from gpuseg.methods.hierarchy.graph.adjacency import NONE, Graph
from gpuseg.methods.hierarchy.graph.priority_queue import Heap
from gpuseg.methods.hierarchy.statistical import divergences, invalidation
from gpuseg.methods.hierarchy.statistical.divergences import Models
from gpuseg.methods.hierarchy.statistical.invalidation import ANY_CHANGE, NEW_LABEL, Buckets
from gpuseg.runtime.jit import inline, wide

STEPS = 2.0**24  # costs are compared in whole steps, this many to 1
BOUND_TIE = -1  # a bound comes before every cost that equals it
NO_BOUNDS = np.inf  # as a floor


class Stale(NamedTuple):
    """A set of edges, in the order in which they came."""

    edges: np.ndarray
    length: np.ndarray  # one element
    holds: np.ndarray  # by edge


class EdgeQueue(NamedTuple):
    heap: Heap
    exact: np.ndarray  # by edge: its key is its cost
    buckets: Buckets  # the change in its regions that makes each key stale
    stale: Stale
    effort: np.ndarray  # by region: how often it was the larger end of an evaluated edge; `line_up` resets it
    hub_degree: int  # a hub has more neighbours than this


def new_edge_queue(edges: int, regions: int, hub_degree: int) -> EdgeQueue:
    """Every edge starts stale."""
    stale = Stale(np.arange(edges, dtype=np.int32), np.array([edges], np.int64), np.ones(edges, np.bool_))
    buckets = invalidation.new_buckets(2 * edges, regions)
    exact = np.zeros(edges, np.bool_)
    return EdgeQueue(priority_queue.new_heap(edges), exact, buckets, stale, np.zeros(regions, np.int64), hub_degree)


@inline
def mark_stale(queue: EdgeQueue, edge: int) -> None:
    stale = queue.stale
    if not stale.holds[edge]:
        stale.holds[edge] = True
        stale.edges[stale.length[0]] = edge
        stale.length[0] += 1


@inline
def refresh(queue: EdgeQueue, graph: Graph, models: Models, floor: float) -> int:
    """Evaluate the stale edges that still exist, and count them. Only a cost above `floor` may get a bound."""
    stale = queue.stale
    evaluations = 0
    for position in range(stale.length[0]):
        edge = wide(stale.edges[position])
        stale.holds[edge] = False
        if graph.ends[2 * edge] != NONE:
            _evaluate(queue, graph, models, edge, floor)
            evaluations += 1
    stale.length[0] = 0
    return evaluations


@inline
def cost_of(queue: EdgeQueue, graph: Graph, models: Models, edge: int) -> float:
    """In steps, whatever its key is."""
    return queue.heap.keys[queue.heap.places[edge]] if queue.exact[edge] else _steps(graph, models, edge)


@inline
def tie_of(graph: Graph, edge: int) -> int:
    """Of equal costs, the lowest pair of labels comes first."""
    one, other = graph.labels[graph.ends[2 * edge]], graph.labels[graph.ends[2 * edge + 1]]
    return wide(min(one, other)) << 32 | max(one, other)


@inline
def _steps(graph: Graph, models: Models, edge: int) -> float:
    return max(np.rint(divergences.cost(models, graph.ends[2 * edge], graph.ends[2 * edge + 1]) * STEPS), 0.0)


@inline
def _evaluate(queue: EdgeQueue, graph: Graph, models: Models, edge: int, floor: float) -> None:
    """Queue the edge under its cost or, at a hub, under a bound. Then note which changes make that key stale."""
    larger_half = 2 * edge + (models.sizes[graph.ends[2 * edge + 1]] > models.sizes[graph.ends[2 * edge]])
    large, small = graph.ends[larger_half], graph.ends[larger_half ^ 1]
    key = _steps(graph, models, edge)
    tie = tie_of(graph, edge)
    bucket = wide(ANY_CHANGE)
    if graph.degrees[large] > queue.hub_degree and floor < NO_BOUNDS:
        if key == 0:
            bucket = NEW_LABEL  # nothing costs less, so only the tie can make it come earlier
        elif key > floor:
            slack = np.floor((key - floor) / 2)
            bucket = invalidation.bucket_for(divergences.tolerance(models, large, small, (slack - 1) / STEPS))
            if bucket != ANY_CHANGE:
                key -= slack
                tie = BOUND_TIE
    queue.exact[edge] = bucket == ANY_CHANGE
    queue.effort[large] += 1
    priority_queue.put(queue.heap, edge, key, tie)
    invalidation.put(queue.buckets, larger_half, large, bucket)
    invalidation.put(queue.buckets, larger_half ^ 1, small, wide(ANY_CHANGE))
