"""Finish the merge order from a contraction.

The host walks the edges between atoms, and adds each piece to its region when its time comes. Every piece is
tested, so a back end may guess. A piece that fails becomes an atom of its own, and the edges around it, which the
back end dropped, are restored. No node is repaired twice, so one pass is always enough.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, inner, jit, tight, wide
from gpuseg.runtime.simd import lanes_for
from gpuseg.runtime.stages import stage
from gpuseg.sequential import repairs
from gpuseg.sequential.contraction import SECOND_END, WEIGHTS, Contraction, Lists, Maps, Walked
from gpuseg.sequential.repairs import NO_EDGE, Restored
from gpuseg.sequential.rule import Rule, add_totals, passes, rough_bound, scaled_gap

WEIGHT, EDGE, PIECE, ATOMS = range(4)  # the places in a cursor
FINISHED, WANTS_MAPS, WANTS_ATOMS, WANTS_RECORDS = range(4)  # why a walk stops
BATCH = 128  # edges screened at once
NO_MAPS = Maps(np.empty(0, np.uint16), np.empty(0, np.int32), np.empty(0, np.uint32))


class Unions(NamedTuple):
    """A union-find whose roots are always one look-up away."""

    roots: np.ndarray
    rings: np.ndarray  # the next atom of the same region, then how many it has, for each atom
    totals: np.ndarray  # int64, flat rows


def walk(contraction: Contraction, rule: Rule) -> Walked:
    steps, cores, lists, fetch_maps, _ = contraction
    atoms, width = cores.shape
    if not len(lists.edge_ids) + len(lists.piece_ids):
        return Walked(np.arange(atoms, dtype=np.uint32), repairs.NOTHING_RESTORED.moves)
    cursor, maps, lanes = np.array([0, 0, 0, atoms]), NO_MAPS, lanes_for(width - 1)
    directions = np.array(steps)  # as a tuple, pictures and volumes would each be compiled
    with stage("host"):
        room = atoms + len(lists.piece_ids) // 16 + 1
        regions = Unions(*_start(cores.ravel(), atoms, width, room))
        restored = repairs.NOTHING_RESTORED
        apart = np.empty(BATCH, np.uint32)
        while stop := _walk_from(rule, lists, maps, directions, regions, restored, cursor, apart, lanes):
            if stop == WANTS_MAPS:
                maps = fetch_maps()
            elif stop == WANTS_ATOMS:
                regions = Unions(*(np.concatenate([part, np.empty_like(part)]) for part in regions))
            else:
                restored = repairs.enlarged(restored)
    return Walked(regions.roots[: cursor[ATOMS]], restored.moves[: cursor[ATOMS] - atoms])


@jit
def _start(cores: np.ndarray, atoms: int, width: int, room: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    totals = np.empty(room * width, np.int64)  # Numba aligns it for vectors
    for i in range(len(cores)):
        totals[i] = cores[i]
    regions = Unions(np.empty(room, np.uint32), np.empty(2 * room, np.uint32), totals)
    _isolate(regions, wide(0), atoms)
    return regions.roots, regions.rings, totals


@inner
def _isolate(regions: Unions, start: int, stop: int) -> None:
    for atom in range(start, stop):
        regions.roots[atom] = regions.rings[2 * atom] = atom
        regions.rings[2 * atom + 1] = 1


@inline
def _try_merge(rule: Rule, regions: Unions, first: int, second: int, lanes: Any) -> None:
    roots, rings, totals = regions
    a, b, width = wide(roots[first]), wide(roots[second]), len(lanes)
    if a == b or not passes(rule, totals, a * width, totals, b * width, lanes):
        return
    kept, lost = (a, b) if rings[2 * a + 1] >= rings[2 * b + 1] else (b, a)
    add_totals(totals, kept * width, totals, lost * width, lanes)
    atom = lost
    for _ in range(rings[2 * lost + 1]):
        roots[atom] = kept
        atom = wide(rings[2 * atom])
    rings[2 * kept], rings[2 * lost] = rings[2 * lost], rings[2 * kept]
    rings[2 * kept + 1] += rings[2 * lost + 1]


@inline
def _add_pieces(rule: Rule, lists: Lists, regions: Unions, piece: int, stop: int, before: int, lanes: Any) -> int:
    """Add pieces with ids below `before`, and return the first that is later or fails."""
    totals, own, width = regions.totals, lists.piece_totals, len(lanes)
    while piece < stop and lists.piece_ids[np.uint64(piece)] < before:
        row = wide(regions.roots[lists.piece_atoms[np.uint64(piece)] & (SECOND_END - 1)]) * width
        size = own[np.uint64(piece * width)]
        if size > rule.always:
            near = width > 1 and (
                scaled_gap(totals, row, own, piece * width, lanes) < rough_bound(rule, size) * size * totals[row]
            )
            if not (near or passes(rule, totals, row, own, piece * width, lanes)):
                break
        add_totals(totals, row, own, piece * width, lanes)
        piece += 1
    return piece


@inline
def _screen(roots: np.ndarray, ends: np.ndarray, start: int, stop: int, apart: np.ndarray) -> int:
    """List the edges whose ends have not merged. It has no branches, which would often be mispredicted."""
    count = 0
    for edge in range(start, stop):
        apart[np.uint64(count)] = edge
        count += roots[ends[np.uint64(2 * edge)]] != roots[ends[np.uint64(2 * edge + 1)]]
    return count


@inline
def _join_one_pair(roots: np.ndarray, ends: np.ndarray, start: int, stop: int) -> bool:
    """Whether edges whose ends have not merged all lie between the same two regions, as along a drawing's lines."""
    a, b, end = roots[ends[2 * start]], roots[ends[2 * start + 1]], 2 * start
    while end < 2 * stop and (roots[ends[np.uint64(end)]] == a) | (roots[ends[np.uint64(end)]] == b):
        end += 1
    return end == 2 * stop


@inner
def _walk_lists(
    rule: Rule,
    lists: Lists,
    regions: Unions,
    weight: int,
    edge: int,
    piece: int,
    until: int,
    apart: np.ndarray,
    lanes: Any,
) -> tuple[int, int]:
    """Walk one weight's edges and pieces, up to the id `until` or a piece that fails."""
    edge_stop, piece_stop, ends = lists.starts[0, weight + 1], lists.starts[1, weight + 1], lists.edge_atoms
    batch = 4  # it grows, so that little is screened in vain when `until` is near
    while edge < edge_stop and lists.edge_ids[np.uint64(edge)] < until:
        stop = min(edge + batch, edge_stop)
        batch = min(2 * batch, len(apart))
        count = _screen(regions.roots, ends, edge, stop, apart)
        if count == BATCH:
            quiet_until = min(wide(lists.piece_ids[piece]), until) if piece < piece_stop else until
            if lists.edge_ids[stop - 1] < quiet_until and _join_one_pair(regions.roots, ends, edge, stop):
                count = 1  # nothing changes between these tests, so the first answers them all
        for i in range(count):
            at = apart[np.uint64(i)]
            now = min(wide(lists.edge_ids[at]), until)
            piece = _add_pieces(rule, lists, regions, piece, piece_stop, now, lanes)
            if now == until or (piece < piece_stop and lists.piece_ids[np.uint64(piece)] < now):
                return wide(at), piece
            _try_merge(rule, regions, wide(ends[2 * at]), wide(ends[2 * at + 1]), lanes)
        edge = stop
    return edge, _add_pieces(rule, lists, regions, piece, piece_stop, until, lanes)


@tight
def _walk_from(
    rule: Rule,
    lists: Lists,
    maps: Maps,
    steps: np.ndarray,
    regions: Unions,
    restored: Restored,
    cursor: np.ndarray,
    apart: np.ndarray,
    lanes: Any,
) -> int:
    """Go on from `cursor`, to the end or until a repair wants something, and say which."""
    edge, piece, atoms = cursor[EDGE], cursor[PIECE], cursor[ATOMS]
    roots, width = regions.roots, len(lanes)
    for weight in range(cursor[WEIGHT], WEIGHTS):
        edge_stop, piece_stop = lists.starts[0, weight + 1], lists.starts[1, weight + 1]
        repairs.open_weight(restored, weight, maps.node_atoms, roots)
        while True:
            due = repairs.next_due(restored)
            edge, piece = _walk_lists(rule, lists, regions, weight, edge, piece, due, apart, lanes)
            hook = wide(lists.piece_ids[piece]) if piece < piece_stop else NO_EDGE
            now = min(due, hook)
            if now == NO_EDGE:
                break
            if hook == now and not (len(maps.nodes) and atoms < len(roots) and repairs.has_room(restored)):
                cursor[WEIGHT], cursor[EDGE], cursor[PIECE], cursor[ATOMS] = weight, edge, piece, atoms
                return WANTS_MAPS if not len(maps.nodes) else WANTS_ATOMS if atoms == len(roots) else WANTS_RECORDS

            near = far = wide(0)
            if due == now:
                near, far = repairs.take(restored, maps.node_atoms)
                # If the list has this edge too, it names the atoms as they were before the repair.
                edge += edge < edge_stop and lists.edge_ids[edge] == now
            if hook == now:
                # Either the piece failed, or it hooks onto a repaired node, and `near` is that node's atom.
                home = wide(lists.piece_atoms[piece] & (SECOND_END - 1))
                fits = due == now and roots[near] == roots[home]
                if not fits or _add_pieces(rule, lists, regions, piece, piece + 1, now + 1, lanes) == piece:
                    _isolate(regions, atoms, atoms + 1)
                    for lane in range(width):
                        regions.totals[atoms * width + lane] = lists.piece_totals[piece * width + lane]
                    seed = now // len(steps) + (steps[now % len(steps)] if lists.piece_atoms[piece] & SECOND_END else 0)
                    repairs.restore_around(restored, maps, steps, seed, atoms, weight, now)
                    near, far = near if due == now else home, atoms
                    atoms += 1
                piece += 1
            _try_merge(rule, regions, near, far, lanes)
    cursor[ATOMS] = atoms
    return FINISHED
