"""The sequential algorithm on one tile, which is small enough to stay in a core's cache.

It is exact for a region until an edge from outside the tile, or from an atom, reaches that region. The region then
becomes a piece of the atom if it is likely to merge, and else a new atom. Regions that fail a test become atoms too.

A tile's pixels are numbered from 0 and its atoms from ROOM.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends.cpu.tile_edges import LEAVES, Place, line_start
from gpuseg.runtime.jit import choose, inline, inner, jit, wide
from gpuseg.sequential.contraction import HOOK, HOOK_FROM_SECOND, LARGEST_PIECE
from gpuseg.sequential.rule import BY_SIZE, CELL_SLACK, Rule, add_totals, passes, rough_bound, scaled_gap

ROOM = 1 << 14  # pixels, so that an entry fits 16 bits
BOLDNESS = 0.6  # guess that a piece merges if the atom's mean lies within this share of its bound
TRUST = 1.0  # a large piece costs more to repair, so its share is at most this over the root of its size


class Scratch(NamedTuple):
    places: np.ndarray  # each pixel's index in the picture
    runs: np.ndarray  # the first of the equal pixels in its row that each pixel belongs with
    parents: np.ndarray
    totals: np.ndarray  # flat rows; an atom's are only what the tile knows of it, to guess by
    joins: np.ndarray  # the region that joined, what it joined, the entry, the entry's marks
    allowances: np.ndarray
    offsets: np.ndarray  # from a pixel to the other end of an entry
    run_lengths: np.ndarray  # by pixel of one line
    node_joins: np.ndarray  # by node: the join that made it one
    node_firsts: np.ndarray  # by 1 + node, as is the next
    node_atoms: np.ndarray
    pixel_atoms: np.ndarray  # with room for a neighbour past the last pixel


@jit
def scratch_for(pixels: int, width: int) -> Scratch:
    return Scratch(
        places=np.empty(pixels, np.uint32),
        runs=np.empty(pixels, np.uint16),
        parents=np.empty(ROOM + pixels, np.uint16),
        totals=np.empty((ROOM + pixels) * width, np.int32),
        joins=np.empty(4 * pixels, np.uint16),
        allowances=np.empty(2 * (LARGEST_PIECE + 2)),
        offsets=np.empty(4, np.uint16),
        run_lengths=np.empty(pixels, np.uint16),
        node_joins=np.empty(pixels + 1, np.uint16),
        node_firsts=np.empty(pixels + 1, np.uint16),
        node_atoms=np.empty(pixels + 2, np.uint16),
        pixel_atoms=np.empty(2 * pixels + 1, np.uint16),
    )


@inner
def load(scratch: Scratch, values: np.ndarray, edges: np.ndarray, place: Place, zero_merges: bool, lanes: Any) -> None:
    """Start each pixel as a region or, if `zero_merges`, each run of equal pixels."""
    depth, height, length = place.size
    width, channels, dims, sizes, offsets = (
        len(lanes),
        len(lanes) - 1,
        len(place.steps),
        scratch.run_lengths,
        scratch.offsets,
    )
    offsets[0], offsets[1], offsets[2], offsets[LEAVES] = 1, length, height * length, 0
    for line in range(depth * height):
        start, first = line_start(place, line), line * length
        places, runs, parents = scratch.places[first:], scratch.runs[first:], scratch.parents[first:]
        row, source, totals = edges[start * dims :], values[start * channels :], scratch.totals[first * width :]
        for x in range(length):
            places[x], runs[x], sizes[x] = start + x, first + x, 1
        if zero_merges:
            since = 0
            for x in range(1, length):
                since = max(since, x * (row[np.uint64((x - 1) * dims)] != 0))
                runs[x], sizes[np.uint64(since)] = first + since, x - since + 1
        for x in range(length):
            parents[x] = runs[x]
        for x in range(length):
            totals[x * width] = sizes[x]
            for channel in range(channels):
                totals[x * width + 1 + channel] = np.int32(source[x * channels + channel]) * np.int32(sizes[x])


@inline
def _find(parents: np.ndarray, start: int) -> int:
    root = parents[parents[start]]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[start] = root
    return wide(root)


@inline
def _log_join(joins: np.ndarray, joined: int, lost: int, kept: int, entry: int, marks: int) -> None:
    joins[np.uint64(4 * joined)], joins[np.uint64(4 * joined + 1)] = lost, kept
    joins[np.uint64(4 * joined + 2)], joins[np.uint64(4 * joined + 3)] = entry, marks


@inline
def _found_atom(scratch: Scratch, core: int, joined: int, atoms: int, lanes: Any) -> tuple[int, int]:
    atom, width = ROOM + atoms, len(lanes)
    scratch.parents[core] = scratch.parents[atom] = atom
    for lane in range(width):
        scratch.totals[atom * width + lane] = scratch.totals[core * width + lane]
    _log_join(scratch.joins, joined, core, atom, 0, 0)
    return joined + 1, atoms + 1


@inner
def merge(scratch: Scratch, rule: Rule, entries: np.ndarray, lanes: Any) -> tuple[int, int]:
    """Run the merge order. Return how many joins and atoms there are."""
    parents, totals, width = scratch.parents, scratch.totals, len(lanes)
    joined = atoms = wide(0)
    for i in range(len(entries)):
        entry = wide(entries[i])
        a, b = _find(parents, entry >> 2), _find(parents, (entry >> 2) + scratch.offsets[entry & 3])
        if (a == b) | (a & b >= ROOM):  # one region already, or both atoms, which have the bit ROOM
            if (entry & 3 == LEAVES) & (a < ROOM):
                joined, atoms = _found_atom(scratch, a, joined, atoms, lanes)
            continue
        # An atom stays, or else the lower number. Choosing by size would make each edge wait for the last one's sums.
        second = a ^ ROOM < b ^ ROOM  # flipping that bit ranks atoms before pixels
        lost = choose(second, b, a)
        kept = a ^ b ^ lost  # the other
        # The size that the test goes by. An atom's is not known here, so adding ROOM keeps it from being the lesser.
        size = min(totals[np.uint64(lost * width)], totals[np.uint64(kept * width)] + (kept & ROOM))
        unsure = size > rule.always and not _likely(scratch, lost, kept, size, lanes)
        if unsure and (kept >= ROOM or not passes(rule, totals, lost * width, totals, kept * width, lanes)):
            joined, atoms = _found_atom(scratch, lost, joined, atoms, lanes)
            if kept < ROOM:
                joined, atoms = _found_atom(scratch, kept, joined, atoms, lanes)
            continue
        parents[np.uint64(lost)] = kept
        add_totals(totals, kept * width, totals, lost * width, lanes)
        _log_join(scratch.joins, joined, lost, kept, entry, HOOK + HOOK_FROM_SECOND * second)
        joined += 1
    return joined, atoms


@inner
def tabulate_allowances(scratch: Scratch, rule: Rule) -> None:
    """For each size, the gap that lets a region join another for certain, or an atom as a guess."""
    scratch.allowances[:] = 0
    for size in range(1, LARGEST_PIECE + 1 if rule.kind != BY_SIZE else 0):
        certain = rough_bound(rule, size) * CELL_SLACK
        scratch.allowances[2 * size] = certain
        scratch.allowances[2 * size + 1] = certain * min(BOLDNESS, TRUST / math.sqrt(size))


@inline
def _likely(scratch: Scratch, lost: int, kept: int, size: int, lanes: Any) -> bool:
    totals, i, j = scratch.totals, lost * len(lanes), kept * len(lanes)
    allowance = scratch.allowances[np.uint64(2 * min(size, LARGEST_PIECE + 1) + (kept >= ROOM))]
    return scaled_gap(totals, i, totals, j, lanes) < allowance * totals[np.uint64(i)] * totals[np.uint64(j)]


@inner
def found_islands(
    scratch: Scratch, keep: np.ndarray, pixels: int, joined: int, atoms: int, lanes: Any
) -> tuple[int, int]:
    """A region that nothing else ever reaches is an atom too."""
    for pixel in range(pixels):
        if scratch.parents[pixel] == pixel and (len(keep) == 0 or keep[scratch.places[pixel]]):
            joined, atoms = _found_atom(scratch, pixel, joined, atoms, lanes)
    return joined, atoms
