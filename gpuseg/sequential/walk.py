"""Finish the merge order from a contraction.

The host walks the edges between atoms, and adds each piece to its region when its time comes. Every piece is
tested, so a back end may guess. A piece that fails becomes an atom of its own, and the edges around it, which the
back end dropped, are restored. No node is repaired twice, so one pass is always enough.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuseg.runtime import threads
from gpuseg.runtime.arrays import Allocate, aligned, enlarged
from gpuseg.runtime.jit import inline, inner, prefetch, tight, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import add_held, fields_for, lowest_bit, nothing_held, vector_length
from gpuseg.runtime.stages import stage
from gpuseg.sequential import repairs, unions
from gpuseg.sequential.contraction import SECOND_END, WEIGHTS, Contraction, Lists, Maps, Walked
from gpuseg.sequential.packing import NOT_PACKED, Packed
from gpuseg.sequential.repairs import MOVES, NO_EDGE, Restored, Slab
from gpuseg.sequential.rule import Rule, add_totals, passes, rough_bound, within
from gpuseg.sequential.unions import ATOMS, NUMBERS, Unions, try_merge

# The places in a cursor. APART has a bit for each edge from BATCH_START on that the screen kept, and is not yet done.
WEIGHT, LAST_WEIGHT, UNSCREENED, PIECE, BATCH_START, APART = range(6)
FINISHED, WANTS_MAPS, WANTS_ATOMS, WANTS_REGIONS, WANTS_RECORDS = range(5)  # why a walk stops
BATCH = 64  # edges screened at once
EDGES_AHEAD = 512  # how far ahead the lists are fetched
PIECES_AHEAD = 256
PIXELS_AN_ATOM = 4  # admitting one takes as long as the work on so many
NO_BITS = np.uint64(0)  # unsigned, since the compiler assumes that signed sums never wrap
NO_MAPS = Maps(np.empty(0, np.uint16), np.empty(0, np.int32), np.empty(0, np.uint32))
WHOLE_PICTURE = Slab()


def walk(contraction: Contraction, rule: Rule) -> Walked:
    """Walk a picture that is one slab."""
    steps, cores, lists, fetch_maps, _ = contraction
    if not len(lists.edge_ids) + len(lists.piece_ids):
        return Walked(np.arange(len(cores), dtype=np.uint32), np.empty((0, 2), np.uint32))
    with stage("host"):
        capacity = len(cores) + len(lists.piece_ids) // 16 + 1
        walker = Walker(rule, steps, len(cores), capacity, capacity)
        walker.admit_all(cores)
        walker.walk(WHOLE_PICTURE, lists, range(WEIGHTS), lambda: (fetch_maps(), NOT_PACKED))
    return walker.walked()


class Walker:
    """The state of a walk over `atoms` atoms, whose tables start with these capacities and grow as needed."""

    def __init__(
        self,
        rule: Rule,
        steps: tuple[int, ...],
        atoms: int,
        atom_capacity: int,
        region_capacity: int,
        slabs: int = 1,
        index: DTypeLike = np.uint32,
        allocate: Allocate = aligned,
    ) -> None:
        self._rule = rule
        self._allocate = allocate
        self._width = rule.channels + 1
        self._steps = np.array(steps)  # as a tuple, pictures and volumes would each be compiled
        self._fields = fields_for(rule.channels)
        self._restored = repairs.nothing_restored(slabs, np.dtype(index))
        self.unions = Unions(
            regions=allocate(atom_capacity, index),
            following=allocate(atom_capacity, index),
            members=allocate(2 * region_capacity, index).reshape(-1, 2),
            totals=allocate(region_capacity * self._width, np.float64),
            counts=np.array([atoms, 0, 0, 0]),
        )

    def admit(self, slab: Slab, atoms: np.ndarray, totals: np.ndarray) -> None:
        """Make a region of each of the slab's `atoms`, before any edge or piece names it."""
        while not unions.admit(self.unions, slab.first_atom, atoms, totals, self._width):
            self._add_regions()

    def admit_all(self, cores: np.ndarray) -> None:
        """Make each atom the region of its own number. Threads share this, as it is the first use of the memory."""
        regions, following, members, totals, counts = self.unions

        def admit(start: int, stop: int) -> None:
            from_start = Unions(regions, following, members, totals, np.array([0, start, 0, 0]))
            unions.admit(from_start, 0, np.arange(start, stop, dtype=np.uint32), cores[start:stop].ravel(), self._width)

        threads.split(admit, len(cores), PIXELS_AN_ATOM * len(cores))
        counts[NUMBERS] = len(cores)

    def has_restored(self, slab: Slab, weight: int) -> bool:
        """Whether restored edges wait in this bucket, which must then be walked even if its lists are empty."""
        return bool(self._restored.heads[slab.number * WEIGHTS + weight])

    def walk(self, slab: Slab, lists: Lists, weights: range, fetch_maps: Callable[[], tuple[Maps, Packed]]) -> None:
        """Walk the slab's edges and pieces of these weights, which `lists` start with."""
        cursor = np.array([weights[0], weights[-1], 0, 0, 0, 0])
        maps = NO_MAPS
        packed = NOT_PACKED
        while stop := _walk_from(
            self._rule, slab, lists, maps, packed, self._steps, self.unions, self._restored, cursor, self._fields
        ):
            if stop == WANTS_MAPS:
                maps, packed = fetch_maps()
            elif stop == WANTS_ATOMS:
                regions, following = (self._longer(table, 1.25) for table in self.unions[:2])
                self.unions = self.unions._replace(regions=regions, following=following)
            elif stop == WANTS_REGIONS:
                self._add_regions()
            else:
                self._restored = repairs.with_capacity(self._restored, self._allocate)

    def walked(self) -> Walked:
        moves = self._restored.moves[: self._restored.counts[MOVES]]
        return Walked(self.unions.regions[: self.unions.counts[ATOMS]], moves)

    def _add_regions(self) -> None:
        members = self._longer(self.unions.members, 2)
        totals = enlarged(self.unions.totals, len(members) * self._width, self._allocate)
        self.unions = self.unions._replace(members=members, totals=totals)

    def _longer(self, table: np.ndarray, factor: float) -> np.ndarray:
        return enlarged(table, int(len(table) * factor) + 1, self._allocate)


@inline
def _hook(lists: Lists, piece: int, stop: int) -> int:
    return wide(lists.piece_ids[np.uint64(piece)]) if piece < stop else NO_EDGE


@inline
def _add_pieces(
    rule: Rule,
    lists: Lists,
    regions: np.ndarray,
    totals: np.ndarray,
    piece: int,
    stop: int,
    before: int,
    fields: Fields,
) -> int:
    """Add pieces with ids below `before`, and return the first that is later or fails."""
    own = lists.piece_totals
    width = len(fields)
    held = nothing_held(fields)  # most pieces join the same region as the last
    held_row = -1
    while _hook(lists, piece, stop) < before:
        prefetch(lists.piece_ids, piece + PIECES_AHEAD)
        prefetch(lists.piece_atoms, piece + PIECES_AHEAD)
        prefetch(own, (piece + PIECES_AHEAD) * width)
        row = wide(regions[lists.piece_atoms[np.uint64(piece)] & (SECOND_END - 1)]) * width
        size = own[np.uint64(piece * width)]
        if size > rule.always:
            near = width > 1 and within(rough_bound(rule, size) ** 2, totals, row, own, piece * width, fields)
            if not (near or passes(rule, totals, row, own, piece * width, fields)):
                break
        if vector_length(fields) == width:
            held = add_held(totals, row, own, piece * width, held, row == held_row)
            held_row = row
        else:
            add_totals(totals, row, own, piece * width, fields)
        piece += 1
    return piece


@inline
def _screen(lists: Lists, regions: np.ndarray, totals: np.ndarray, start: int, stop: int, width: int) -> Any:
    """A bit for each edge whose ends have not merged. It starts loading their regions.

    It has no branches, which would often be mispredicted, and no stores, which later loads would wait for.
    """
    ends = lists.edge_atoms
    apart = NO_BITS
    for edge in range(stop - 1, start - 1, -1):
        a, b = wide(regions[ends[np.uint64(2 * edge)]]), wide(regions[ends[np.uint64(2 * edge + 1)]])
        apart = apart + apart + np.uint64(a != b)
        prefetch(totals, a * width)
        prefetch(totals, b * width)
    for ahead in range(start + EDGES_AHEAD, stop + EDGES_AHEAD, 16):
        prefetch(lists.edge_ids, ahead)
        prefetch(ends, 2 * ahead)
        prefetch(ends, 2 * ahead + 16)
    return apart


@inline
def _past_repeats(lists: Lists, regions: np.ndarray, start: int, stop: int, before: int) -> int:
    """Pass whole batches of ids below `before` that lie in the first edge's two regions, as along a drawing's lines."""
    first, second = lists.edge_atoms[2 * start], lists.edge_atoms[2 * start + 1]
    while start + BATCH <= stop and lists.edge_ids[start + BATCH - 1] < before:
        ends = lists.edge_atoms[2 * start :]
        others = np.uint32(0)
        for i in range(2 * BATCH):  # in vectors
            others = np.uint32(others | min(np.uint32(ends[i] ^ first), np.uint32(ends[i] ^ second)))
        for i in range(2 * BATCH if others else 0):
            if (regions[ends[i]] != regions[first]) & (regions[ends[i]] != regions[second]):
                return start
        start += BATCH
    return start


@inner
def _walk_lists(
    rule: Rule, lists: Lists, regions: np.ndarray, state: Unions, cursor: np.ndarray, until: int, fields: Fields
) -> int:
    """Walk one weight's edges and pieces, up to the id `until` or a piece that fails. Return the next piece's hook.

    `regions` are the slab's.
    """
    edge_stop, piece_stop = lists.starts[0, cursor[WEIGHT] + 1], lists.starts[1, cursor[WEIGHT] + 1]
    piece = cursor[PIECE]
    start = cursor[BATCH_START]
    apart = np.uint64(cursor[APART])
    hook = _hook(lists, piece, piece_stop)
    while True:
        while not apart and cursor[UNSCREENED] < edge_stop:
            # Nothing changes between repeats of a test, so the first answers them all.
            start = cursor[UNSCREENED]
            past = _past_repeats(lists, regions, start, edge_stop, min(hook, until))
            stop = start + 1 if past > start else min(start + BATCH, edge_stop)
            apart = _screen(lists, regions, state.totals, start, stop, len(fields))
            cursor[UNSCREENED] = max(past, stop)
        edge = start + lowest_bit(apart)
        now = min(wide(lists.edge_ids[np.uint64(edge)]), until) if apart else until
        if hook < now:
            piece = _add_pieces(rule, lists, regions, state.totals, piece, piece_stop, now, fields)
            hook = _hook(lists, piece, piece_stop)
        if (hook < now) | (now == until):
            listed = apart != NO_BITS and hook >= now and lists.edge_ids[edge] == until
            # A restored edge that the list has too is left to the caller, as the list names its atoms as they were.
            cursor[PIECE] = piece
            cursor[BATCH_START] = start
            cursor[APART] = wide(apart & apart - np.uint64(listed))
            return hook
        a, b = lists.edge_atoms[np.uint64(2 * edge)], lists.edge_atoms[np.uint64(2 * edge + 1)]
        try_merge(rule, state, wide(regions[a]), wide(regions[b]), fields)
        apart &= apart - np.uint64(1)


@inline
def _wanted(maps: Maps, state: Unions, restored: Restored) -> int:
    """What a repair would lack, or 0."""
    if not len(maps.nodes):
        return WANTS_MAPS
    if state.counts[ATOMS] == len(state.regions):
        return WANTS_ATOMS
    if not unions.spare_capacity(state):
        return WANTS_REGIONS
    return 0 if repairs.has_capacity(restored) else WANTS_RECORDS


@tight
def _walk_from(
    rule: Rule,
    slab: Slab,
    lists: Lists,
    maps: Maps,
    packed: Packed,
    steps: np.ndarray,
    state: Unions,
    restored: Restored,
    cursor: np.ndarray,
    fields: Fields,
) -> int:
    """Go on from `cursor`, to the end or until a repair wants something, and say which."""
    regions = state.regions
    own_regions = state.regions[slab.first_atom :]
    for weight in range(cursor[WEIGHT], cursor[LAST_WEIGHT] + 1):
        cursor[WEIGHT] = weight
        bucket = slab.number * WEIGHTS + weight
        if restored.heads[bucket]:
            repairs.open_bucket(restored, bucket, regions)
        elif cursor[UNSCREENED] == lists.starts[0, weight + 1] and cursor[PIECE] == lists.starts[1, weight + 1]:
            continue
        while True:
            due = repairs.next_due(restored)
            hook = _walk_lists(rule, lists, own_regions, state, cursor, due, fields)
            now = min(due, hook)
            piece = cursor[PIECE]
            if now == NO_EDGE:
                break
            if hook == now and _wanted(maps, state, restored):
                return _wanted(maps, state, restored)

            near = far = wide(0)
            if due == now:
                near, far = repairs.take(restored)
            if hook == now:
                # Either the piece failed, or it hooks onto a repaired node, and `near` is that node's atom.
                home = slab.first_atom + wide(lists.piece_atoms[piece] & (SECOND_END - 1))
                joined = due == now and regions[near] == regions[home]
                if joined:  # the repaired node is back in the piece's region, so the piece is tested as usual
                    past = _add_pieces(rule, lists, own_regions, state.totals, piece, piece + 1, now + 1, fields)
                    joined = past != piece
                if not joined:  # repair the piece: make it an atom, and restore the edges around it
                    atom = state.counts[ATOMS]
                    state.counts[ATOMS] += 1
                    unions.new_region(state, atom, lists.piece_totals, piece, len(fields))
                    seed = now // len(steps) + (steps[now % len(steps)] if lists.piece_atoms[piece] & SECOND_END else 0)
                    repairs.restore_around(restored, slab, maps, packed, steps, seed, atom, weight, now)
                    near, far = near if due == now else home, atom
                cursor[PIECE] += 1
            if far != near:
                try_merge(rule, state, wide(regions[near]), wide(regions[far]), fields)
    return FINISHED
