"""Finish the merge order from a contraction.

The host walks the edges between atoms, and adds each piece to its region when its time comes. Every piece is
tested, so a back end may guess. A piece that fails becomes an atom of its own, and the edges around it, which the
back end dropped, come back through a heap. No node is repaired twice, so one pass is always enough.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.jit import inline, jit
from gpuseg.sequential.contraction import LARGEST_PIECE, MISSING, SECOND_END, WEIGHTS, Contraction, Lists, Maps
from gpuseg.sequential.rule import Rule, add_totals, lanes_for, passes, rough_bound, scaled_gap
from gpuseg.stages import stage

NEVER = 1 << 62
LAST_ID = (1 << 32) - 1  # no edge has it
WEIGHT, EDGE, PIECE, ATOMS, WAITING = range(5)  # the places in a cursor
NO_MAPS = Maps(np.empty(0, np.uint16), np.empty(0, np.int32), np.empty(0, np.uint32))
MOST_EDGES_AROUND = 6 * LARGEST_PIECE


class Regions(NamedTuple):
    """A union-find whose roots are always one look-up away."""

    roots: np.ndarray
    rings: np.ndarray  # the next atom of the same region, then how many it has, for each atom
    totals: np.ndarray  # flat rows of whole numbers, which float64 holds exactly


class Outcome(NamedTuple):
    roots: np.ndarray  # each atom's region, named by one of its atoms
    node_atoms: np.ndarray | None  # if repairs changed them


def replay(contraction: Contraction, rule: Rule) -> Outcome:
    steps, cores, lists, fetch_maps = contraction
    atoms, width = cores.shape
    cursor = np.array([0, 0, 0, atoms, 0])
    maps, heap, lanes = NO_MAPS, np.empty(0, np.int64), lanes_for(width - 1)
    with stage("host"):
        room = atoms + len(lists.piece_ids) // 64 + 1
        regions = Regions(np.empty(room, np.uint32), np.empty(2 * room, np.uint32), np.empty(room * width))
        regions.totals[: cores.size] = cores.ravel()
        _isolate(regions, 0, atoms)
        while not _walk(rule, lists, maps, steps, regions, heap, cursor, lanes):
            if maps is NO_MAPS:
                maps = fetch_maps()
            if cursor[ATOMS] == len(regions.roots):
                regions = Regions(*(np.concatenate([part, np.empty_like(part)]) for part in regions))
            if cursor[WAITING] + MOST_EDGES_AROUND > len(heap):
                heap = np.concatenate([heap, np.empty(len(heap) + 16 * MOST_EDGES_AROUND, np.int64)])
    return Outcome(regions.roots[: cursor[ATOMS]], None if maps is NO_MAPS else maps.node_atoms)


@jit
def _isolate(regions: Regions, start: int, stop: int) -> None:
    for atom in range(start, stop):
        regions.roots[atom] = regions.rings[2 * atom] = atom
        regions.rings[2 * atom + 1] = 1


@inline
def _try_merge(rule: Rule, regions: Regions, first: int, second: int, lanes: Any) -> None:
    roots, rings, totals = regions
    a, b, width = np.int64(roots[first]), np.int64(roots[second]), len(lanes)
    if a == b or not passes(rule, totals, a * width, totals, b * width, lanes):
        return
    kept, lost = (a, b) if rings[2 * a + 1] >= rings[2 * b + 1] else (b, a)
    add_totals(totals, kept * width, totals, lost * width, lanes)
    atom = lost
    for _ in range(rings[2 * lost + 1]):
        roots[atom] = kept
        atom = np.int64(rings[2 * atom])
    rings[2 * kept], rings[2 * lost] = rings[2 * lost], rings[2 * kept]
    rings[2 * kept + 1] += rings[2 * lost + 1]


@inline
def _add_pieces(rule: Rule, lists: Lists, regions: Regions, piece: int, stop: int, before: int, lanes: Any) -> int:
    """Add pieces with ids below `before`, and return the first that is later or fails."""
    totals, own, width = regions.totals, lists.piece_totals, len(lanes)
    while piece < stop and lists.piece_ids[np.uint64(piece)] < before:
        row = regions.roots[lists.piece_atoms[np.uint64(piece)] & (SECOND_END - 1)] * width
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


@jit
def _walk(
    rule: Rule,
    lists: Lists,
    maps: Maps,
    steps: np.ndarray,
    regions: Regions,
    heap: np.ndarray,
    cursor: np.ndarray,
    lanes: Any,
) -> bool:
    """Go on from `cursor`. Return False to ask for the maps, or for more room."""
    edge, piece, atoms, waiting = cursor[EDGE], cursor[PIECE], cursor[ATOMS], cursor[WAITING]
    roots, ends, width = regions.roots, lists.edge_atoms, len(lanes)
    flooded = np.empty(LARGEST_PIECE, np.int64)
    for weight in range(cursor[WEIGHT], WEIGHTS):
        edge_stop, piece_stop, base = lists.starts[0, weight + 1], lists.starts[1, weight + 1], weight << 32
        while True:
            while edge < edge_stop and roots[ends[np.uint64(2 * edge)]] == roots[ends[np.uint64(2 * edge + 1)]]:
                edge += 1
            listed = np.int64(lists.edge_ids[np.uint64(edge)]) if edge < edge_stop else LAST_ID
            restored = heap[0] - base if waiting else NEVER
            now = min(listed, restored)
            piece = _add_pieces(rule, lists, regions, piece, piece_stop, now, lanes)
            hook = np.int64(lists.piece_ids[np.uint64(piece)]) if piece < piece_stop else NEVER

            if hook > now and restored > now:
                if now == LAST_ID:
                    break
                _try_merge(rule, regions, ends[np.uint64(2 * edge)], ends[np.uint64(2 * edge + 1)], lanes)
                edge += 1
                continue

            if atoms == len(roots) or waiting + MOST_EDGES_AROUND > len(heap):
                cursor[WEIGHT], cursor[EDGE], cursor[PIECE] = weight, edge, piece
                cursor[ATOMS], cursor[WAITING] = atoms, waiting
                return False
            now = min(now, hook)
            while waiting and heap[0] == base + now:
                waiting = _pop(heap, waiting)
            if listed == now:  # the list names the atoms as they were before the repair
                edge += 1
            near = now // len(steps)
            far = near + steps[now % len(steps)]
            if hook == now:
                if lists.piece_atoms[piece] & SECOND_END:
                    near, far = far, near
                home = roots[lists.piece_atoms[piece] & (SECOND_END - 1)]
                joins = hook == restored and home == roots[maps.node_atoms[maps.nodes[far]]]
                if joins and _add_pieces(rule, lists, regions, piece, piece + 1, NEVER, lanes) > piece:
                    piece += 1
                    continue
                _isolate(regions, atoms, atoms + 1)
                for lane in range(width):
                    regions.totals[atoms * width + lane] = lists.piece_totals[piece * width + lane]
                maps.node_atoms[maps.nodes[near]] = atoms
                waiting = _restore_edges(maps, steps, near, base + now, heap, waiting, flooded)
                atoms += 1
                piece += 1
            _try_merge(rule, regions, maps.node_atoms[maps.nodes[near]], maps.node_atoms[maps.nodes[far]], lanes)
    cursor[ATOMS] = atoms
    return True


@jit
def _restore_edges(
    maps: Maps, steps: np.ndarray, seed: int, after: int, heap: np.ndarray, waiting: int, flooded: np.ndarray
) -> int:
    """Flood the node at `seed`, and put the edges that leave it later than `after` on the heap."""
    nodes, node, visiting = maps.nodes, maps.nodes[seed], -2
    flooded[0], nodes[seed] = seed, visiting
    done, found = 0, 1
    while done < found:
        pixel = flooded[done]
        done += 1
        for direction in range(len(steps)):
            for other in (pixel + steps[direction], pixel - steps[direction]):
                edge = min(pixel, other) * len(steps) + direction
                if other < 0 or maps.edges[edge] & MISSING or nodes[other] == visiting:
                    continue
                time = (np.int64(maps.edges[edge]) % WEIGHTS << 32) + edge
                if nodes[other] == node:
                    flooded[found], nodes[other] = other, visiting
                    found += 1
                elif time > after:
                    waiting = _push(heap, waiting, time)
    for i in range(found):
        nodes[flooded[i]] = node
    return waiting


@inline
def _push(heap: np.ndarray, count: int, time: int) -> int:
    place = count
    while place and heap[(place - 1) >> 1] > time:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = time
    return count + 1


@inline
def _pop(heap: np.ndarray, count: int) -> int:
    """Sink the hole to a leaf without branching on the keys, then put the last entry there."""
    count -= 1
    place = 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += heap[np.uint64(child + 1)] < heap[np.uint64(child)]
        heap[np.uint64(place)] = heap[np.uint64(child)]
        place = child
    _push(heap, place, heap[count])
    return count
