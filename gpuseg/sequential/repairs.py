"""Restore the edges around a piece that did not merge, and hand them back in merge order.

A restored edge waits in a *bucket*, one for each weight and slab. When the walk reaches the bucket, the edges whose
ends have not merged meanwhile go into a priority queue by id.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpuseg.runtime.arrays import Allocate, enlarged
from gpuseg.runtime.jit import inline, inner, prefetch, tight, wide
from gpuseg.sequential.contraction import LARGEST_PIECE, MISSING, WEIGHTS, Maps
from gpuseg.sequential.packing import Packed, unpack_at

NO_EDGE = (1 << 32) - 1  # later than any id
MOST_EDGES_AROUND = 6 * LARGEST_PIECE
MOST_MOVES = 1 + 2 * LARGEST_PIECE  # in one repair: the node, and the ghosts of its pixels
MOST_RECORDS = 1 << 31
# A record: the edge; the repaired node's atom; the node across, and its first atom; and twice the next record of the
# bucket, plus 1 if the lists have this edge too, with the atoms that it had before the repair.
ID, NEAR, FAR_NODE, FAR, LINK = range(5)
RECORDS, WAITING, MOVES = range(3)  # the counts
SPREAD = 0x9E3779B97F4A7C15
FLOODED = -2  # in place of a pixel's node, while a repair floods that node


class Slab(NamedTuple):
    """Where a slab stands in the picture. Its lists and maps count from its own first pixel, atom and node."""

    number: int = 0
    first_atom: int = 0
    first_node: int = 0
    own_start: int = 0  # the pixels between its halos
    own_stop: int = 1 << 32
    id_before: int = 0  # added to an edge's id, it gives the edge's id in the slab before
    ghosts_before: int = 0  # the node, in the slab before, that stands for the first pixel of this slab's first row
    ghosts_after: int = 0  # likewise for its last row


class Restored(NamedTuple):
    records: np.ndarray
    heads: np.ndarray  # each bucket's last record; record 0 ends a list
    heap: np.ndarray  # id << 32 | record
    moves: np.ndarray  # a repaired node, and its new atom
    moved: np.ndarray  # a hash table from a node to 1 + its place in `moves`
    counts: np.ndarray
    flooded: np.ndarray


@lru_cache(maxsize=1)
def nothing_restored(slabs: int, index: DTypeLike) -> Restored:
    """Its tables are empty, so nothing writes to it. `index` holds any atom or node."""
    return Restored(
        records=np.empty((0, 5), index),
        heads=np.zeros(slabs * WEIGHTS, np.uint32),
        heap=np.empty(0, np.uint64),
        moves=np.empty((0, 2), index),
        moved=np.zeros(1, np.uint32),
        counts=np.array([1, 0, 0]),
        flooded=np.empty(0, np.int64),
    )


def with_capacity(restored: Restored, allocate: Allocate) -> Restored:
    """With tables that are large enough for another repair."""
    records, heads, heap, moves, moved, counts, flooded = restored
    if not len(records):
        heads = heads.copy()
        counts = counts.copy()
        flooded = np.empty(LARGEST_PIECE, np.int64)
    if counts[RECORDS] + MOST_EDGES_AROUND > len(records):
        if len(records) == MOST_RECORDS:
            raise MemoryError(f"the repairs have restored {MOST_RECORDS:,} edges, which is the limit; use a lower q")
        records = enlarged(records, min(max(2 * len(records), 1 << 17), MOST_RECORDS), allocate)
        waiting = heap[: counts[WAITING]]
        heap = allocate(len(records), np.uint64)  # little of it is ever touched
        heap[: len(waiting)] = waiting
    if counts[MOVES] + MOST_MOVES > len(moves):
        moves = enlarged(moves, max(2 * len(moves), 1 << 13), allocate)
        moved = allocate(2 * len(moves), np.uint32)
        moved.fill(0)
        _index_moves(moves, moved, counts[MOVES])
    return Restored(records, heads, heap, moves, moved, counts, flooded)


@inline
def has_capacity(restored: Restored) -> bool:
    counts = restored.counts
    records_fit = counts[RECORDS] + MOST_EDGES_AROUND <= len(restored.records)
    return records_fit and counts[MOVES] + MOST_MOVES <= len(restored.moves)


@inline
def _slot(moves: np.ndarray, moved: np.ndarray, node: int) -> np.uint64:
    """Where `moved` has the node, or would."""
    last = np.uint64(len(moved) - 1)
    slot = np.uint64(node) * np.uint64(SPREAD) >> np.uint64(32) & last
    while moved[slot] and moves[np.uint64(moved[slot] - 1), 0] != node:
        slot = (slot + np.uint64(1)) & last
    return slot


@tight
def _index_moves(moves: np.ndarray, moved: np.ndarray, count: int) -> None:
    for place in range(count):
        moved[_slot(moves, moved, wide(moves[place, 0]))] = place + 1


@inline
def _move(restored: Restored, node: int, atom: int) -> None:
    place = restored.counts[MOVES]
    restored.moves[place, 0], restored.moves[place, 1] = node, atom
    restored.moved[_slot(restored.moves, restored.moved, node)] = restored.counts[MOVES] = place + 1


@inline
def _sift_up(heap: np.ndarray, place: int, entry: np.uint64) -> None:
    while place and heap[np.uint64((place - 1) >> 1)] > entry:
        heap[np.uint64(place)] = heap[np.uint64((place - 1) >> 1)]
        place = (place - 1) >> 1
    heap[np.uint64(place)] = entry


@inline
def _push(restored: Restored, record: int) -> None:
    entry = np.uint64(restored.records[record, ID]) << np.uint64(32) | np.uint64(record)
    _sift_up(restored.heap, restored.counts[WAITING], entry)
    restored.counts[WAITING] += 1


@inline
def _pop(restored: Restored) -> None:
    """Sink the hole to a leaf without branching on the keys, then put the last entry there."""
    restored.counts[WAITING] -= 1
    heap = restored.heap
    count = restored.counts[WAITING]
    place = 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += heap[np.uint64(child + 1)] < heap[np.uint64(child)]
        heap[np.uint64(place)] = heap[np.uint64(child)]
        place = child
    _sift_up(heap, place, heap[count])


@inline
def _atoms(restored: Restored, record: int) -> tuple[int, int]:
    """The atoms at the ends of a restored edge, as they are now."""
    row = restored.records[record]
    place = restored.moved[_slot(restored.moves, restored.moved, wide(row[FAR_NODE]))]
    return wide(row[NEAR]), wide(restored.moves[place - 1, 1] if place else row[FAR])


@inner
def open_bucket(restored: Restored, bucket: int, regions: np.ndarray) -> None:
    record = wide(restored.heads[bucket])
    restored.heads[bucket] = 0
    while record:
        near, far = _atoms(restored, record)
        link = wide(restored.records[record, LINK])
        if link & 1 or regions[near] != regions[far]:
            _push(restored, record)
        record = link >> 1


@inline
def next_due(restored: Restored) -> int:
    """The id of the open bucket's earliest restored edge."""
    return wide(restored.heap[0] >> np.uint64(32)) if restored.counts[WAITING] else NO_EDGE


@inline
def take(restored: Restored) -> tuple[int, int]:
    """Remove the earliest edge, which is there twice if both its ends were repaired, and return its atoms."""
    edge = next_due(restored)
    record = wide(np.uint32(restored.heap[0]))
    while next_due(restored) == edge:
        _pop(restored)
    return _atoms(restored, record)


@inline
def _fetch_around(maps: Maps, steps: np.ndarray, pixel: int) -> None:
    for row in range(-2, 3):
        prefetch(maps.nodes, pixel + row * steps[1])
        prefetch(maps.marked, (pixel + row * steps[1]) * len(steps))


@inner
def restore_around(
    restored: Restored,
    slab: Slab,
    maps: Maps,
    packed: Packed,
    steps: np.ndarray,
    seed: int,
    atom: int,
    weight: int,
    hook: int,
) -> None:
    """Give the node at `seed` to `atom`, and restore the edges that leave it after its hook."""
    records = restored.records
    heads = restored.heads
    counts = restored.counts
    flooded = restored.flooded
    unpack_at(packed, maps, seed)
    _fetch_around(maps, steps, seed)
    nodes = maps.nodes
    node = maps.nodes[seed]
    dims = len(steps)
    home = maps.node_atoms[node]
    _move(restored, slab.first_node + node, atom)

    # Flood the node's pixels. Each edge that leaves them later than the hook gets a record.
    flooded[0] = seed
    nodes[seed] = FLOODED
    done = 0
    found = 1
    while done < found:
        pixel = flooded[done]
        done += 1
        for side in range(2 * dims):
            other = pixel - steps[side >> 1] if side & 1 else pixel + steps[side >> 1]
            if not 0 <= other < len(nodes):
                continue
            unpack_at(packed, maps, other)
            edge = min(pixel, other) * dims + (side >> 1)
            across = nodes[np.uint64(other)]
            if across < 0 or maps.marked[np.uint64(edge)] & MISSING:
                continue
            if across == node:
                flooded[found] = other
                nodes[other] = FLOODED
                found += 1
                _fetch_around(maps, steps, other)
                continue
            its_weight = maps.marked[np.uint64(edge)] & (WEIGHTS - 1)
            before = other < slab.own_start
            if before or other >= slab.own_stop:
                ghost = slab.ghosts_before + other if before else slab.ghosts_after + other - slab.own_stop
                _move(restored, ghost, atom)
            if its_weight > weight or (its_weight == weight and edge > hook):
                record = counts[RECORDS]
                far = maps.node_atoms[across]
                bucket = (slab.number - before) * WEIGHTS + its_weight
                counts[RECORDS] += 1
                row = records[record]
                row[ID], row[NEAR] = edge + before * slab.id_before, atom
                row[FAR_NODE], row[FAR] = slab.first_node + across, slab.first_atom + far
                if its_weight == weight:
                    _push(restored, record)
                else:
                    row[LINK] = 2 * heads[bucket] + (far != home)
                    heads[bucket] = record
    for i in range(found):
        nodes[flooded[i]] = node
