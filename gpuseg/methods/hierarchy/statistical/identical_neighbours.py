"""Lines of a hub's neighbours that are exact copies of each other.

No bound separates such neighbours, so the hub would price them all again and again. Instead only the one with the
lowest label, which would win every tie, has its edge in the queue. The others wait in line behind it.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import adjacency, priority_queue
from gpuseg.methods.hierarchy.graph.adjacency import NONE, Graph
from gpuseg.methods.hierarchy.graph.priority_queue import Heap
from gpuseg.methods.hierarchy.statistical import divergences, invalidation
from gpuseg.methods.hierarchy.statistical.divergences import Models
from gpuseg.methods.hierarchy.statistical.edge_queue import Prices, mark_stale
from gpuseg.runtime.jit import inline, wide

PATIENCE = 4  # a hub looks for copies each time it has priced its edges so many times over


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
def worth_seeking(prices: Prices, graph: Graph, region: int) -> bool:
    return graph.degrees[region] > prices.hub_degree and prices.effort[region] > PATIENCE * graph.degrees[region]


@inline
def line_up(lines: Lines, prices: Prices, graph: Graph, models: Models, hub: int, found: np.ndarray) -> None:
    """Sort the hub's smaller neighbours by fingerprint and label, and form its lines anew."""
    prices.effort[hub], sorter = 0, lines.sorter
    for position in range(adjacency.half_edges(graph, hub, found)):
        other = graph.ends[found[position] ^ 1]
        if models.sizes[other] < models.sizes[hub]:
            priority_queue.put(sorter, position, divergences.fingerprint(models, other), wide(graph.labels[other]))
    last, last_print = NONE, -1.0
    while sorter.length[0] > 0:
        half, fingerprint = wide(found[sorter.items[0]]), sorter.keys[0]
        priority_queue.discard(sorter, wide(sorter.items[0]))
        other, was_waiting = graph.ends[half ^ 1], is_waiting(lines, half)
        lines.ahead[half] = lines.behind[half] = NONE
        if fingerprint == last_print and divergences.interchangeable(models, graph.ends[last ^ 1], other):
            priority_queue.discard(prices.queue, half >> 1)
            invalidation.unwatch(prices.watches, half)  # the neighbour still watches, and leaves the line if it changes
            prices.exact[half >> 1], lines.behind[last], lines.ahead[half] = False, half, last
        elif was_waiting:
            mark_stale(prices, half >> 1)
        last, last_print = half, fingerprint


@inline
def leave(lines: Lines, prices: Prices, half: int) -> None:
    """If it was first in its line, the next takes its place in the queue."""
    ahead, behind = lines.ahead[half], lines.behind[half]
    lines.ahead[half] = lines.behind[half] = NONE
    if ahead != NONE:
        lines.behind[ahead] = behind
    if behind != NONE:
        lines.ahead[behind] = ahead
        if ahead == NONE:
            mark_stale(prices, wide(behind >> 1))
