"""The sequential algorithm on one tile, which is small enough to stay in a core's cache.

It is exact for a region until an edge from outside the tile, or from an atom, reaches that region. The region then
becomes a piece of the atom if it is likely to merge, and else a new atom.

A tile's pixels are numbered from 0 and its atoms from ROOM. An *entry* is an edge: a pixel times 4, plus a direction.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.jit import inline, inner, jit, wide
from gpuseg.sequential.contraction import BETWEEN_ATOMS, HOOK, HOOK_FROM_SECOND, LARGEST_PIECE, MISSING, WEIGHTS
from gpuseg.sequential.rule import CELL_SLACK, Rule, add_totals, passes, rough_bound, scaled_gap

ROOM = 1 << 14  # pixels, so that an entry fits 16 bits
LEAVES = 3  # the direction of an edge to another tile
BOLDNESS = 0.6  # guess that a piece merges if the atom's mean lies within this share of its bound
TRUST = 1.0  # a large piece costs more to repair, so its share is at most this over the root of its size
BATCH = 64
SORT_LANES = 4
DROPPED = MISSING + 1  # the bucket of edges that need no visit


class Scratch(NamedTuple):
    places: np.ndarray  # each pixel's index in the picture
    runs: np.ndarray  # the first of the equal pixels in its row that each pixel belongs with
    parents: np.ndarray
    totals: np.ndarray  # flat rows; an atom's are only what the tile knows of it, to guess by
    entries: np.ndarray
    buckets: np.ndarray
    cursors: np.ndarray
    order: np.ndarray
    batch: np.ndarray
    joins: np.ndarray  # the region that joined, what it joined, the entry, the entry's marks
    between: np.ndarray  # entries between atoms
    allowances: np.ndarray
    offsets: np.ndarray  # from a pixel to the other end of an entry


@jit
def scratch_for(pixels: int, width: int) -> Scratch:
    return Scratch(
        places=np.empty(pixels, np.uint32),
        runs=np.empty(pixels, np.uint16),
        parents=np.empty(ROOM + pixels, np.uint16),
        totals=np.empty((ROOM + pixels) * width, np.int32),
        entries=np.empty(6 * pixels, np.uint16),
        buckets=np.empty(6 * pixels, np.uint16),
        cursors=np.empty((DROPPED + 1) * SORT_LANES, np.uint32),
        order=np.empty(6 * pixels, np.uint16),
        batch=np.empty(3 * BATCH, np.uint16),
        joins=np.empty(4 * pixels, np.uint16),
        between=np.empty(3 * pixels + 1, np.uint16),
        allowances=np.empty(2 * (LARGEST_PIECE + 2)),
        offsets=np.empty(4, np.uint16),
    )


@inline
def mark(edges: np.ndarray, edge: int, marks: int, counts: np.ndarray) -> None:
    counts[edges[np.uint64(edge)] & (WEIGHTS - 1)] += 1
    edges[np.uint64(edge)] |= marks


@inner
def load(
    scratch: Scratch,
    values: np.ndarray,
    edges: np.ndarray,
    steps: tuple,
    origin: int,
    size: tuple,
    zero_merges: bool,
    lanes: Any,
) -> None:
    """Start each pixel as a region or, if `zero_merges`, each run of equal pixels."""
    _, height, length = size
    width, channels, dims = len(lanes), len(lanes) - 1, len(steps)
    for line in range(size[0] * height):
        start, first = origin + line // height * steps[-1] + line % height * steps[1], line * length
        places, runs, parents = scratch.places[first:], scratch.runs[first:], scratch.parents[first:]
        row, source, totals = edges[start * dims :], values[start * channels :], scratch.totals[first * width :]
        sizes = scratch.buckets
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


@inner
def gather(
    scratch: Scratch,
    edges: np.ndarray,
    steps: tuple,
    origin: int,
    corner: tuple,
    size: tuple,
    zero_merges: bool,
    counts: np.ndarray,
) -> int:
    """List the edges that touch the tile in order of id, with their sort buckets, and mark those that leave it.

    An edge's bucket is its weight plus 1. Those that are sure to merge go first, in bucket 0.
    """
    depth, height, length = size
    entries, buckets, dims, count = scratch.entries, scratch.buckets, len(steps), 0
    for line in range(depth * height):
        z, y = divmod(line, height)
        start, first = origin + z * steps[-1] + y * steps[1], line * length
        from_behind = height * length if line == 0 and corner[0] else 0
        from_above = length if y == 0 and corner[1] else 0
        for direction, arrivals in ((dims - 1, from_behind), (1, from_above), (0, min(corner[2], 1))):
            for i in range(arrivals):
                outside = start + i // length * steps[1] + i % length - steps[direction]
                entries[count] = (first + i) * 4 + LEAVES
                buckets[count] = (edges[outside * dims + direction] & (2 * WEIGHTS - 1)) + 1
                count += 1

        row, entry, bucket = edges[start * dims :], entries[count:], buckets[count:]
        for x in range(length):
            for direction in range(dims):
                entry[x * dims + direction] = (first + x) * 4 + direction
        for i in range(length * dims):
            bucket[i] = row[i] + 1
        if zero_merges:
            # `load` joined the runs. Two runs that lie alongside need one edge between them.
            for direction in range(dims):
                bucket[direction] = bucket[direction] if row[direction] else 0 if direction else DROPPED
            here, following = row[dims:], bucket[dims:]
            for x in range(length - 1):
                for direction in range(dims):
                    repeats = direction == 0 or (row[x * dims] | row[x * dims + direction]) == 0
                    weight = here[x * dims + direction]
                    following[x * dims + direction] = weight + 1 if weight else DROPPED if repeats else 0
        for direction in range(dims):
            leaves = direction == 0 or (y == height - 1 if direction == 1 else z == depth - 1)
            for x in range(length - 1 if direction == 0 else 0, length if leaves else 0):
                i = x * dims + direction
                if row[i] != MISSING:
                    entry[i] |= LEAVES
                    bucket[i] = row[i] + 1
                    mark(row, i, BETWEEN_ATOMS, counts)
        count += length * dims
    return count


@inner
def sort(scratch: Scratch, count: int) -> int:
    """A stable counting sort into `order`, which returns how many edges are left.

    Each quarter of the entries has its own cursors, so that equal keys do not wait for one another.
    """
    entries, buckets, cursors, order = scratch.entries, scratch.buckets, scratch.cursors, scratch.order
    share, last = count // SORT_LANES, SORT_LANES - 1
    cursors[:] = 0
    for i in range(share):
        for lane in range(SORT_LANES):
            cursors[buckets[np.uint64(i + lane * share)] * SORT_LANES + lane] += 1
    for i in range(SORT_LANES * share, count):
        cursors[buckets[i] * SORT_LANES + last] += 1
    total = 0
    for i in range(len(cursors)):
        cursors[i], total = total, total + cursors[i]
    left = cursors[DROPPED * SORT_LANES]
    for i in range(share):
        for lane in range(SORT_LANES):
            _place(entries, buckets, cursors, order, i + lane * share, lane)
    for i in range(SORT_LANES * share, count):
        _place(entries, buckets, cursors, order, i, last)
    return left


@inline
def _place(entries: np.ndarray, buckets: np.ndarray, cursors: np.ndarray, order: np.ndarray, i: int, lane: int) -> None:
    cursor = buckets[np.uint64(i)] * SORT_LANES + lane
    place = cursors[cursor]
    cursors[cursor] = place + 1
    order[place] = entries[np.uint64(i)]


@inline
def _find(parents: np.ndarray, start: int) -> int:
    root = parents[start]
    while parents[root] != root:
        root = parents[root]
    parents[start] = root
    return wide(root)


@inline
def _log_join(joins: np.ndarray, joined: int, small: int, large: int, entry: int, marks: int) -> None:
    joins[np.uint64(4 * joined)], joins[np.uint64(4 * joined + 1)] = small, large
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
def _screen(scratch: Scratch, start: int, stop: int, listed: int) -> tuple[int, int]:
    """Put into `batch` the edges that may still join something. Branches here would be mispredicted."""
    parents, batch, waiting = scratch.parents, scratch.batch, 0
    for i in range(start, stop):
        entry = scratch.order[np.uint64(i)]
        near = entry >> 2
        far = near + scratch.offsets[entry & 3]
        a, b = parents[parents[parents[near]]], parents[parents[parents[far]]]
        settled = (a & b) >= ROOM
        scratch.between[np.uint64(listed)] = entry
        listed += settled & (a != b)
        batch[np.uint64(waiting)], batch[np.uint64(waiting + 1)], batch[np.uint64(waiting + 2)] = entry, a, b
        waiting += 3 * ((not settled) & ((a != b) | (near == far)))
    return waiting, listed


@inner
def merge(scratch: Scratch, rule: Rule, count: int, lanes: Any) -> tuple[int, int, int]:
    """Run the merge order. Return how many joins, edges between atoms, and atoms there are."""
    parents, totals, batch, width = scratch.parents, scratch.totals, scratch.batch, len(lanes)
    joined = listed = atoms = wide(0)
    for start in range(0, count, BATCH):
        waiting, listed = _screen(scratch, start, min(start + BATCH, count), listed)
        for i in range(0, waiting, 3):
            entry = batch[np.uint64(i)]
            a, b = _find(parents, batch[np.uint64(i + 1)]), _find(parents, batch[np.uint64(i + 2)])
            if a == b:
                if entry & 3 == LEAVES and a < ROOM:
                    joined, atoms = _found_atom(scratch, a, joined, atoms, lanes)
                continue
            # An atom outranks any region.
            second = totals[a * width] + (a & ROOM) * 4 >= totals[b * width] + (b & ROOM) * 4
            small = a ^ ((a ^ b) & -wide(second))
            large = a ^ b ^ small
            size = totals[np.uint64(small * width)]
            if small >= ROOM or (size > rule.always and not _likely(scratch, small, large, size, lanes)):
                if large >= ROOM:
                    if small < ROOM:
                        joined, atoms = _found_atom(scratch, small, joined, atoms, lanes)
                    scratch.between[listed] = entry
                    listed += 1
                    continue
                if not passes(rule, totals, small * width, totals, large * width, lanes):
                    continue
            parents[np.uint64(small)] = large
            add_totals(totals, large * width, totals, small * width, lanes)
            _log_join(scratch.joins, joined, small, large, entry, HOOK + HOOK_FROM_SECOND * second)
            joined += 1
    return joined, listed, atoms


@inner
def tabulate_allowances(scratch: Scratch, rule: Rule) -> None:
    """The gap times the size that lets a region join another for certain, or an atom as a guess."""
    scratch.allowances[:] = 0
    for size in range(1, LARGEST_PIECE + 1 if len(rule.bounds) else 0):
        certain = rough_bound(rule, size) * size * CELL_SLACK
        scratch.allowances[2 * size] = certain
        scratch.allowances[2 * size + 1] = certain * min(BOLDNESS, TRUST / math.sqrt(size))


@inline
def _likely(scratch: Scratch, small: int, large: int, size: int, lanes: Any) -> bool:
    totals, width = scratch.totals, len(lanes)
    allowance = scratch.allowances[np.uint64(2 * min(size, LARGEST_PIECE + 1) + (large >= ROOM))]
    return (
        scaled_gap(totals, small * width, totals, large * width, lanes) < allowance * totals[np.uint64(large * width)]
    )


@inner
def found_islands(
    scratch: Scratch, keep: np.ndarray, pixels: int, joined: int, atoms: int, lanes: Any
) -> tuple[int, int]:
    """A region that nothing else ever reaches is an atom too."""
    for pixel in range(pixels):
        if scratch.parents[pixel] == pixel and (len(keep) == 0 or keep[scratch.places[pixel]]):
            joined, atoms = _found_atom(scratch, pixel, joined, atoms, lanes)
    return joined, atoms
