"""Queue only one of a region's neighbours that are exact copies of each other, as in a drawing of many equal dots.

No bound separates such neighbours, so a hub would evaluate them all again and again. Instead only the one with the
lowest label, which would win every tie, has its edge in the queue. The others wait in a *line* behind it.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import adjacency, priority_queue
from gpuseg.methods.hierarchy.graph.adjacency import NONE, Graph
from gpuseg.methods.hierarchy.graph.priority_queue import Heap
from gpuseg.methods.hierarchy.statistical import divergences, invalidation
from gpuseg.methods.hierarchy.statistical.divergences import Models
from gpuseg.methods.hierarchy.statistical.edge_queue import EdgeQueue, mark_stale
from gpuseg.runtime.jit import inline, wide

EVALUATIONS_A_SEARCH = 4  # a hub looks for copies each time it has evaluated its edges so many times over


class Lines(NamedTuple):
    ahead: np.ndarray  # by a hub's half-edge: the one before it in its line, or NONE
    behind: np.ndarray
    sorter: Heap  # empty between calls


def new_lines(edges: int, regions: int) -> Lines:
    return Lines(
        np.full(2 * edges, NONE, np.int32), np.full(2 * edges, NONE, np.int32), priority_queue.new_heap(regions)
    )


@inline
def is_waiting(lines: Lines, half: int) -> bool:
    return lines.ahead[half] != NONE


@inline
def worth_seeking(queue: EdgeQueue, graph: Graph, region: int) -> bool:
    degree = graph.degrees[region]
    return degree > queue.hub_degree and queue.effort[region] > EVALUATIONS_A_SEARCH * degree


@inline
def line_up(lines: Lines, queue: EdgeQueue, graph: Graph, models: Models, hub: int, found: np.ndarray) -> None:
    """Sort the hub's smaller neighbours by fingerprint and label, and form its lines anew."""
    queue.effort[hub] = 0
    sorter = lines.sorter
    for position in range(adjacency.half_edges(graph, hub, found)):
        other = graph.ends[found[position] ^ 1]
        if models.sizes[other] < models.sizes[hub]:
            priority_queue.put(sorter, position, divergences.fingerprint(models, other), wide(graph.labels[other]))
    last = NONE
    last_fingerprint = -1.0
    while sorter.length[0] > 0:
        half = wide(found[sorter.items[0]])
        fingerprint = sorter.keys[0]
        priority_queue.discard(sorter, wide(sorter.items[0]))
        other = graph.ends[half ^ 1]
        was_waiting = is_waiting(lines, half)
        lines.ahead[half] = lines.behind[half] = NONE
        if fingerprint == last_fingerprint and divergences.interchangeable(models, graph.ends[last ^ 1], other):
            priority_queue.discard(queue.heap, half >> 1)
            # The neighbour's half stays in its bucket, so it leaves the line if it changes.
            invalidation.discard(queue.buckets, half)
            queue.exact[half >> 1] = False
            lines.behind[last] = half
            lines.ahead[half] = last
        elif was_waiting:
            mark_stale(queue, half >> 1)
        last = half
        last_fingerprint = fingerprint


@inline
def leave(lines: Lines, queue: EdgeQueue, half: int) -> None:
    """If it was first in its line, the next takes its place in the queue."""
    ahead, behind = lines.ahead[half], lines.behind[half]
    lines.ahead[half] = lines.behind[half] = NONE
    if ahead != NONE:
        lines.behind[ahead] = behind
    if behind != NONE:
        lines.ahead[behind] = ahead
        if ahead == NONE:
            mark_stale(queue, wide(behind >> 1))
