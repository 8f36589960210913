"""The region adjacency graph. A merge takes time only for the edges of the region with fewer neighbours.

Edge e is the two half-edges 2e and 2e + 1, one in the list of each region that it joins.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, jit, wide

NONE = -1


class Graph(NamedTuple):
    ends: np.ndarray  # by half-edge: its region, or NONE once the edge is gone
    following: np.ndarray  # by half-edge: the next of its region
    first: np.ndarray  # by region
    degrees: np.ndarray  # by region
    labels: np.ndarray  # by region: the lowest label in it, which need not be that of the region kept in a merge
    buckets: np.ndarray  # a hash table from two regions to their edge
    chained: np.ndarray  # by edge: the next in its bucket


class Merges(NamedTuple):
    """What an agglomeration did, in order."""

    pairs: np.ndarray  # int32 (merges, 2): the lower label, which the union keeps, and the higher
    costs: np.ndarray
    forced: np.ndarray


def new_graph(pairs: np.ndarray, regions: int) -> Graph:
    """The graph of regions 0..regions - 1, whose labels are one higher, from distinct `pairs` of labels."""
    lengths = (pairs.size, regions, 1 << len(pairs).bit_length(), len(pairs))
    following, first, buckets, chained = (np.full(length, NONE, np.int32) for length in lengths)
    ends = (pairs.ravel() - 1).astype(np.int32)
    labels = np.arange(1, regions + 1, dtype=np.int32)
    graph = Graph(ends, following, first, np.zeros(regions, np.int32), labels, buckets, chained)
    _connect(graph)
    return graph


def new_merges(regions: int) -> Merges:
    """Empty arrays that are long enough for every merge."""
    return Merges(np.empty((regions, 2), np.int32), np.empty(regions), np.zeros(regions, np.bool_))


@jit
def _connect(graph: Graph) -> None:
    for half in range(len(graph.ends)):
        _attach(graph, half, graph.ends[half])
        if half & 1:
            _index(graph, half >> 1)


@inline
def half_edges(graph: Graph, region: int, found: np.ndarray) -> int:
    """Put the region's half-edges in `found`, and count them. Those that are gone leave its list on the way."""
    count = 0
    half = graph.first[region]
    graph.first[region] = NONE
    while half != NONE:
        following = graph.following[half]
        if graph.ends[half] != NONE:
            graph.following[half] = graph.first[region]
            graph.first[region] = half
            found[count] = half
            count += 1
        half = following
    return count


@inline
def contract(graph: Graph, edge: int, pair: np.ndarray, moved: np.ndarray, heirs: np.ndarray) -> tuple[int, int, int]:
    """Merge the ends of `edge`, and write their labels to `pair`. Gives the region kept, the one gone, and a count.

    The other edges of the one gone, so many, are listed in `moved`. Each has its heir: itself, or the edge that
    already joined the kept region to the same neighbour.
    """
    kept, gone = graph.ends[2 * edge], graph.ends[2 * edge + 1]
    if graph.degrees[kept] < graph.degrees[gone]:
        kept, gone = gone, kept
    pair[0], pair[1] = min(graph.labels[kept], graph.labels[gone]), max(graph.labels[kept], graph.labels[gone])
    graph.labels[kept] = pair[0]
    _unindex(graph, edge)
    _drop(graph, edge)

    count = half_edges(graph, gone, moved)
    for position in range(count):
        half = wide(moved[position])
        _unindex(graph, half >> 1)
        heir = _find(graph, kept, graph.ends[half ^ 1])
        if heir == NONE:
            heir = half >> 1
            _attach(graph, half, kept)
            _index(graph, heir)
        else:
            _drop(graph, half >> 1)
        moved[position] = half >> 1
        heirs[position] = heir
    return kept, gone, count


@inline
def _attach(graph: Graph, half: int, region: int) -> None:
    graph.ends[half] = region
    graph.following[half] = graph.first[region]
    graph.first[region] = half
    graph.degrees[region] += 1


@inline
def _drop(graph: Graph, edge: int) -> None:
    for half in (2 * edge, 2 * edge + 1):
        graph.degrees[graph.ends[half]] -= 1
        graph.ends[half] = NONE


@inline
def _bucket(graph: Graph, one: int, other: int) -> int:
    mixed = np.uint64(wide(min(one, other)) << 32 | max(one, other)) * np.uint64(0x2545F4914F6CDD1D)  # which may wrap
    return wide(mixed >> np.uint64(32)) & (len(graph.buckets) - 1)


@inline
def _find(graph: Graph, one: int, other: int) -> int:
    edge = graph.buckets[_bucket(graph, one, other)]
    while edge != NONE:
        first, second = graph.ends[2 * edge], graph.ends[2 * edge + 1]
        if (first == one and second == other) or (first == other and second == one):
            break
        edge = graph.chained[edge]
    return edge


@inline
def _index(graph: Graph, edge: int) -> None:
    bucket = _bucket(graph, graph.ends[2 * edge], graph.ends[2 * edge + 1])
    graph.chained[edge] = graph.buckets[bucket]
    graph.buckets[bucket] = edge


@inline
def _unindex(graph: Graph, edge: int) -> None:
    bucket = _bucket(graph, graph.ends[2 * edge], graph.ends[2 * edge + 1])
    before = graph.buckets[bucket]
    if before == edge:
        graph.buckets[bucket] = graph.chained[edge]
        return
    while graph.chained[before] != edge:
        before = graph.chained[before]
    graph.chained[before] = graph.chained[edge]
