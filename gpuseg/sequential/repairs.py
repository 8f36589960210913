"""Restore the edges around a piece that did not merge, and hand them back in merge order.

A restored edge waits in a list for its weight. When that weight comes, the edges whose ends have not merged
meanwhile go onto a heap by id.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, inner, prefetch, wide
from gpuseg.sequential.contraction import BETWEEN_ATOMS, LARGEST_PIECE, MISSING, WEIGHTS, Maps

NO_EDGE = (1 << 32) - 1  # later than any id
MOST_EDGES_AROUND = 6 * LARGEST_PIECE
ID, NEAR, FAR, NEXT = range(4)  # a record: the edge, the repaired node's atom, the node across, the next of its weight
LISTED = 1 << 31  # set in FAR if the lists have the edge too, with the atoms that it had before the repair
RECORDS, WAITING, MOVES = range(3)  # the counts


class Restored(NamedTuple):
    records: np.ndarray
    heads: np.ndarray  # each weight's last record; record 0 ends a list
    heap: np.ndarray  # id << 32 | record
    moves: np.ndarray
    counts: np.ndarray
    flooded: np.ndarray


def _allocate(room: int) -> Restored:
    return Restored(
        np.empty((room, 4), np.uint32),
        np.zeros(WEIGHTS, np.uint32),
        np.empty(room, np.uint64),
        np.empty((room, 2), np.uint32),
        np.array([1, 0, 0]),
        np.empty(LARGEST_PIECE, np.int64),
    )


NOTHING_RESTORED = _allocate(0)  # having no room, it is never written to


def enlarged(restored: Restored) -> Restored:
    larger = _allocate(4 * len(restored.records) + 128 * MOST_EDGES_AROUND)
    for new, old in zip(larger, restored, strict=True):
        new[: len(old)] = old
    return larger


@inline
def has_room(restored: Restored) -> bool:
    return max(restored.counts[RECORDS], restored.counts[MOVES]) + MOST_EDGES_AROUND <= len(restored.records)


@inline
def _sift_up(heap: np.ndarray, place: int, entry: np.uint64) -> None:
    while place and heap[np.uint64((place - 1) >> 1)] > entry:
        heap[np.uint64(place)] = heap[np.uint64((place - 1) >> 1)]
        place = (place - 1) >> 1
    heap[np.uint64(place)] = entry


@inline
def _push(restored: Restored, record: int) -> None:
    _sift_up(
        restored.heap,
        restored.counts[WAITING],
        np.uint64(restored.records[record, ID]) << np.uint64(32) | np.uint64(record),
    )
    restored.counts[WAITING] += 1


@inline
def _pop(restored: Restored) -> None:
    """Sink the hole to a leaf without branching on the keys, then put the last entry there."""
    restored.counts[WAITING] -= 1
    heap, count, place = restored.heap, restored.counts[WAITING], 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += heap[np.uint64(child + 1)] < heap[np.uint64(child)]
        heap[np.uint64(place)] = heap[np.uint64(child)]
        place = child
    _sift_up(heap, place, heap[count])


@inline
def _atoms(restored: Restored, record: int, node_atoms: np.ndarray) -> tuple[int, int]:
    return wide(restored.records[record, NEAR]), wide(node_atoms[restored.records[record, FAR] & (LISTED - 1)])


@inner
def open_weight(restored: Restored, weight: int, node_atoms: np.ndarray, roots: np.ndarray) -> None:
    record = wide(restored.heads[weight])
    if record:
        restored.heads[weight] = 0
    while record:
        near, far = _atoms(restored, record, node_atoms)
        if roots[near] != roots[far] or restored.records[record, FAR] & LISTED:
            _push(restored, record)
        record = wide(restored.records[record, NEXT])


@inline
def next_due(restored: Restored) -> int:
    """The id of the open weight's earliest restored edge."""
    return wide(restored.heap[0] >> np.uint64(32)) if restored.counts[WAITING] else NO_EDGE


@inline
def take(restored: Restored, node_atoms: np.ndarray) -> tuple[int, int]:
    """Remove the earliest edge, which is there twice if both its ends were repaired, and return its atoms."""
    edge, record = next_due(restored), wide(np.uint32(restored.heap[0]))
    while next_due(restored) == edge:
        _pop(restored)
    return _atoms(restored, record, node_atoms)


@inner
def restore_around(
    restored: Restored, maps: Maps, steps: np.ndarray, seed: int, atom: int, weight: int, hook: int
) -> None:
    """Give the node at `seed` to `atom`, and restore the edges that leave it after its hook."""
    records, heads, counts, flooded = restored.records, restored.heads, restored.counts, restored.flooded
    nodes, node, visiting, dims = maps.nodes, maps.nodes[seed], -2, len(steps)
    maps.node_atoms[node] = restored.moves[counts[MOVES], 1] = atom
    restored.moves[counts[MOVES], 0] = node
    counts[MOVES] += 1

    flooded[0], nodes[seed] = seed, visiting
    done, found = 0, 1
    while done < found:
        pixel = flooded[done]
        done += 1
        for direction in range(dims):
            for other in (pixel + steps[direction], pixel - steps[direction]):
                edge = min(pixel, other) * dims + direction
                if other < 0 or maps.marked[np.uint64(edge)] & MISSING or nodes[np.uint64(other)] == visiting:
                    continue
                across, its_weight = nodes[np.uint64(other)], maps.marked[np.uint64(edge)] & (WEIGHTS - 1)
                if across == node:
                    flooded[found], nodes[other] = other, visiting
                    found += 1
                    for ahead in (other + steps[1], other - steps[1]):
                        prefetch(nodes, ahead)
                        prefetch(maps.marked, ahead * dims)
                elif its_weight > weight or (its_weight == weight and edge > hook):
                    record, listed = counts[RECORDS], LISTED if maps.marked[edge] & BETWEEN_ATOMS else 0
                    counts[RECORDS] += 1
                    records[record, ID], records[record, NEAR], records[record, FAR] = edge, atom, across + listed
                    prefetch(maps.node_atoms, across)
                    if its_weight == weight:
                        _push(restored, record)
                    else:
                        records[record, NEXT], heads[its_weight] = heads[its_weight], record
    for i in range(found):
        nodes[flooded[i]] = node
