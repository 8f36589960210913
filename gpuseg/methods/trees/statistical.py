"""Agglomeration by the criteria of Calderero and Marques, exactly in the order of the definition.

Pricing all of a region's edges after each merge is quadratic when it has thousands. So a *hub*, a region with many
neighbours, queues lower bounds instead: halfway between an edge's cost and the last merge's. A bound stands until
the hub has drifted far enough to break it, or until it comes first and is replaced by the cost. No bound separates
neighbours that are exact copies, so those wait in line, outside the queue, behind the one with the lowest label.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.trees import divergences, graphs, heaps, watches
from gpuseg.methods.trees.divergences import Models
from gpuseg.methods.trees.graphs import NONE, Graph, Merges
from gpuseg.methods.trees.heaps import Heap
from gpuseg.methods.trees.watches import ANY_CHANGE, NEW_LABEL, Watches
from gpuseg.runtime.jit import inline, jit, wide

STEPS = 2.0**24  # costs are compared in whole steps, this many to 1
HUB_DEGREE = 32
PATIENCE = 4  # a hub looks for copies each time it has priced its edges so many times over
BOUND_TIE = -1  # a bound comes before every cost that equals it


class State(NamedTuple):
    graph: Graph
    models: Models
    cheapest: Heap  # of edges
    smallest: Heap  # of the regions that have a neighbour, in the scale order only
    order: Heap  # for sorting a hub's neighbours
    watches: Watches
    exact: np.ndarray  # by edge: its key is its cost now
    ahead: np.ndarray  # by a hub's half-edge: its neighbours in a line of copies
    behind: np.ndarray
    stale: np.ndarray  # the count of edges to price again, then those edges
    is_stale: np.ndarray
    effort: np.ndarray  # by region: edges priced since it last looked for copies
    hub_degree: int


def agglomerate(models: Models, pairs: np.ndarray, alpha: float) -> tuple[Merges, int]:
    """Merge until no two regions touch. Gives the merges, and how many costs were computed. Uses up `models`."""
    regions, edges = len(models.sizes), len(pairs)
    state = State(
        graph=graphs.new_graph(pairs, regions),
        models=models,
        cheapest=heaps.new_heap(edges),
        smallest=heaps.new_heap(regions),
        order=heaps.new_heap(regions),
        watches=watches.new_watches(2 * edges, regions),
        exact=np.zeros(edges, np.bool_),
        ahead=np.full(2 * edges, NONE, np.int32),
        behind=np.full(2 * edges, NONE, np.int32),
        stale=np.zeros(edges + 1, np.int32),
        is_stale=np.zeros(edges, np.bool_),
        effort=np.zeros(regions, np.int64),
        hub_degree=HUB_DEGREE,
    )
    merges = graphs.new_merges(regions)
    count, priced = _agglomerate(state, 0.0 if models.weighted else alpha * int(models.sizes.sum()), merges)
    return Merges(*(column[:count] for column in merges)), priced


@jit
def _agglomerate(state: State, scale: float, merges: Merges) -> tuple[int, int]:
    graph, models, cheapest, smallest = state.graph, state.models, state.cheapest, state.smallest
    regions = len(models.sizes)
    found, heirs = np.empty(regions, np.int32), np.empty(regions, np.int32)
    gained = np.empty((models.counts.shape[1] * models.counts.shape[2], 2), np.int32)
    for edge in range(len(state.exact)):
        _mark(state, edge)
    for region in range(regions if scale > 0 else 0):
        _rank_by_size(state, region)

    count, priced, floor, kept = 0, 0, np.inf, wide(0)
    while True:
        for position in range(1, state.stale[0] + 1):
            edge = wide(state.stale[position])
            state.is_stale[edge] = False
            if graph.ends[2 * edge] != NONE:
                _price(state, edge, floor)
                priced += 1
        state.stale[0] = 0
        if cheapest.length[0] == 0:
            return count, priced
        if state.effort[kept] > PATIENCE * graph.degrees[kept] > PATIENCE * state.hub_degree:
            state.effort[kept] = 0
            _line_up_copies(state, kept, found)
            continue

        edge, key = wide(cheapest.items[0]), cheapest.keys[0]
        if scale > 0 and smallest.keys[0] < scale / (regions - count):
            edge, key = _cheapest_of(state, wide(smallest.items[0]), found)
            merges.forced[count], floor = True, 0.0
        elif state.exact[edge]:
            floor = key
        else:
            _mark(state, edge)
            floor = np.inf
            continue
        merges.costs[count] = key / STEPS
        kept, gone = _merge(state, edge, merges.pairs[count], found, heirs, gained)
        if scale > 0:
            heaps.discard(smallest, gone)
            _rank_by_size(state, kept)
        count += 1


@inline
def _key(state: State, edge: int) -> float:
    cost = divergences.cost(state.models, state.graph.ends[2 * edge], state.graph.ends[2 * edge + 1])
    return max(np.rint(cost * STEPS), 0.0)


@inline
def _tie(graph: Graph, edge: int) -> int:
    one, other = graph.labels[graph.ends[2 * edge]], graph.labels[graph.ends[2 * edge + 1]]
    return wide(min(one, other)) << 32 | max(one, other)


@inline
def _larger_half(state: State, edge: int) -> int:
    ends, sizes = state.graph.ends, state.models.sizes
    return 2 * edge + (sizes[ends[2 * edge + 1]] > sizes[ends[2 * edge]])


@inline
def _price(state: State, edge: int, floor: float) -> None:
    """Queue the edge at its cost or, if it is a hub's and costs more than `floor`, at a bound that will last."""
    half = _larger_half(state, edge)
    large, small = state.graph.ends[half], state.graph.ends[half ^ 1]
    key, tie, rung = _key(state, edge), _tie(state.graph, edge), wide(ANY_CHANGE)
    if state.graph.degrees[large] > state.hub_degree and floor < np.inf:
        if key == 0:
            rung = NEW_LABEL  # nothing costs less, so only the tie can make it come earlier
        elif key > floor:
            slack = np.floor((key - floor) / 2)
            rung = watches.rung_for(divergences.tolerance(state.models, large, small, (slack - 1) / STEPS))
            if rung != ANY_CHANGE:
                key, tie = key - slack, BOUND_TIE
    state.exact[edge] = rung == ANY_CHANGE
    state.effort[large] += 1
    heaps.put(state.cheapest, edge, key, tie)
    watches.watch(state.watches, half, large, rung)
    watches.watch(state.watches, half ^ 1, small, wide(ANY_CHANGE))


@inline
def _cheapest_of(state: State, region: int, found: np.ndarray) -> tuple[int, float]:
    best = (np.inf, wide(0), wide(0))
    for position in range(graphs.half_edges(state.graph, region, found)):
        edge = wide(found[position] >> 1)
        key = state.cheapest.keys[state.cheapest.places[edge]] if state.exact[edge] else _key(state, edge)
        if (key, _tie(state.graph, edge), edge) < best:
            best = (key, _tie(state.graph, edge), edge)
    return best[2], best[0]


@inline
def _rank_by_size(state: State, region: int) -> None:
    if state.graph.degrees[region] > 0:
        heaps.put(state.smallest, region, float(state.models.sizes[region]), wide(state.graph.labels[region]))
    else:
        heaps.discard(state.smallest, region)


@inline
def _merge(
    state: State, edge: int, pair: np.ndarray, found: np.ndarray, heirs: np.ndarray, gained: np.ndarray
) -> tuple[int, int]:
    """Merge the ends of `edge`, and mark the edges whose keys may now be too high."""
    graph, models = state.graph, state.models
    one, label = graph.ends[2 * edge], graph.labels[graph.ends[2 * edge]]
    kept, gone, moved = graphs.contract(graph, edge, pair, found, heirs)
    relabelled = (label == pair[0]) != (kept == one)
    _forget(state, edge)
    for position in range(moved):
        _forget(state, wide(found[position]))
        _mark(state, wide(found[position]))

    drift, new_cells = divergences.drift(models, kept, gone, gained) if state.watches.patient[kept] else (0.0, 0)
    divergences.absorb(models, kept, gone)
    for position in range(watches.due(state.watches, kept, drift, relabelled, found)):
        _leave_line(state, wide(found[position] ^ 1))
        _mark(state, wide(found[position] >> 1))
    for position in range(graphs.half_edges(graph, kept, found) if new_cells else 0):
        half = found[position]
        for cell in range(new_cells if state.ahead[half] == NONE else 0):
            if models.counts[graph.ends[half ^ 1], gained[cell, 0], gained[cell, 1]]:
                _mark(state, wide(half >> 1))
                break
    return wide(kept), wide(gone)


@inline
def _mark(state: State, edge: int) -> None:
    if not state.is_stale[edge]:
        state.is_stale[edge] = True
        state.stale[0] += 1
        state.stale[state.stale[0]] = edge


@inline
def _forget(state: State, edge: int) -> None:
    heaps.discard(state.cheapest, edge)
    for half in (2 * edge, 2 * edge + 1):
        watches.unwatch(state.watches, half)
        _leave_line(state, half)


@inline
def _line_up_copies(state: State, hub: int, found: np.ndarray) -> None:
    """Of each set of interchangeable neighbours, leave only the one with the lowest label in the queue."""
    graph, order = state.graph, state.order
    for position in range(graphs.half_edges(graph, hub, found)):
        other = graph.ends[found[position] ^ 1]
        if state.models.sizes[other] < state.models.sizes[hub]:
            heaps.put(order, position, divergences.fingerprint(state.models, other), wide(graph.labels[other]))
    last, last_print = NONE, -1.0
    while order.length[0] > 0:
        half, fingerprint = wide(found[order.items[0]]), order.keys[0]
        heaps.discard(order, wide(order.items[0]))
        other, was_waiting = graph.ends[half ^ 1], state.ahead[half] != NONE
        state.ahead[half] = state.behind[half] = NONE
        if fingerprint == last_print and divergences.interchangeable(state.models, graph.ends[last ^ 1], other):
            heaps.discard(state.cheapest, half >> 1)
            watches.unwatch(state.watches, half)
            state.exact[half >> 1], state.behind[last], state.ahead[half] = False, half, last
        elif was_waiting:
            _mark(state, half >> 1)
        last, last_print = half, fingerprint


@inline
def _leave_line(state: State, half: int) -> None:
    ahead, behind = state.ahead[half], state.behind[half]
    state.ahead[half] = state.behind[half] = NONE
    if ahead != NONE:
        state.behind[ahead] = behind
    if behind != NONE:
        state.ahead[behind] = ahead
        if ahead == NONE:
            _mark(state, wide(behind >> 1))
