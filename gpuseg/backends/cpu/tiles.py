"""Contract the picture tile by tile, each small enough to stay in a core's cache.

A tile runs the sequential algorithm on its own edges. That is exact for a region until an edge from outside, or
from an atom, reaches it. It then becomes a piece of that atom if it is likely to merge, and else a new atom.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg import threads
from gpuseg.jit import fetch_add, flat, inline, jit
from gpuseg.levels import Levels
from gpuseg.sequential.contraction import BETWEEN_ATOMS, HOOK, HOOK_FROM_SECOND, LARGEST_PIECE, MISSING, WEIGHTS
from gpuseg.sequential.rule import Rule, add_totals, lanes_for, passes, rough_bound, scaled_gap

TILE_PIXELS = 1 << 14  # so that a pixel and a direction fit 16 bits
BOLDNESS = 0.5  # guess that a piece merges if the atom's mean lies within this share of its bound
LEAVES = 3  # the direction of an edge to another tile
NEXT_TILE, NODES, ATOMS = range(3)  # the counters that the threads share


class Tables(NamedTuple):
    """What the tiles append to."""

    node_atoms: np.ndarray
    node_firsts: np.ndarray  # each node's first pixel
    node_totals: np.ndarray  # uint16, which holds those of the pieces
    cores: np.ndarray


class Tiling(NamedTuple):
    nodes: np.ndarray  # by pixel
    tables: Tables
    slab_pixels: int  # a slab is a layer of tiles, which is one run of pixels
    slab_counts: np.ndarray  # (slabs, 2, WEIGHTS): the edges between atoms, and the hooks


def tile_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """As near a cube as the picture allows."""
    sides, room = [1, 1, 1], TILE_PIXELS
    for rank, axis in enumerate(sorted(range(3), key=lambda axis: shape[axis])):
        sides[axis] = min(shape[axis], int(room ** (1 / (3 - rank)) + 1e-6))
        room //= sides[axis]
    return sides[0], sides[1], sides[2]


def contract_tiles(levels: Levels, edges: np.ndarray, rule: Rule, channels: int, zero_merges: bool) -> Tiling:
    """Find the nodes, and mark the hooks and the edges between atoms in `edges`.

    `zero_merges` says that an edge of weight 0 joins equal pixels. Those all merge, in whatever order.
    """
    shape = levels.values.shape[:3]
    tile, pixels, width = tile_shape(shape), math.prod(shape), channels + 1
    grid = tuple(-(-size // side) for size, side in zip(shape, tile, strict=True))
    tiles, workers = math.prod(grid), threads.available(pixels)
    nodes, counters = np.empty(pixels, np.int32), np.zeros(3, np.int64)
    counts = np.zeros((tiles, 2, WEIGHTS), np.uint16)
    keep = flat(np.empty(0, bool) if levels.mask is None else levels.mask)
    source = flat(levels.values), keep, edges, shape, tile, grid, rule, zero_merges, lanes_for(channels)

    spare = workers * math.prod(tile)  # what the tiles in progress may add
    tables = _allocate(pixels // 3 + spare, pixels // 16 + spare, width)
    while True:
        threads.each(lambda now: _contract(*source, spare, counters, now, nodes, counts), [tables] * workers)
        filled = Tables(*(part[: counters[NODES]] for part in tables[:3]), tables.cores[: counters[ATOMS]])
        if counters[NEXT_TILE] >= tiles:
            break
        tables = _allocate(*(min(3 * used, pixels) + spare for used in counters[NODES:]), width)
        for part, old in zip(tables, filled, strict=True):
            part[: len(old)] = old

    axis = 0 if shape[0] > 1 else 1
    slab_counts = counts.reshape(grid[axis], -1, 2, WEIGHTS).sum(1, dtype=np.int64)
    return Tiling(nodes, filled, tile[axis] * math.prod(shape[axis + 1 :]), slab_counts)


def _allocate(nodes: int, atoms: int, width: int) -> Tables:
    numbers = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    return Tables(*numbers, np.empty((nodes, width), np.uint16), np.empty((atoms, width), np.uint32))


@jit
def _contract(
    values: np.ndarray,
    keep: np.ndarray,
    edges: np.ndarray,
    shape: tuple,
    tile: tuple,
    grid: tuple,
    rule: Rule,
    zero_merges: bool,
    lanes: Any,
    spare: int,
    counters: np.ndarray,
    tables: Tables,
    nodes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Take tiles until none is left, or the tables are nearly full.

    A tile's pixels are numbered from 0, and its atoms from `room`. An entry is a pixel times 4 plus a direction.
    """
    room, width = tile[0] * tile[1] * tile[2], len(lanes)
    dims = len(edges) // len(nodes)
    entries, buckets, order = (
        np.empty(6 * room, np.uint16),
        np.empty(6 * room, np.uint16),
        np.empty(6 * room, np.uint16),
    )
    parents, totals = np.empty(2 * room + 1, np.uint16), np.empty((2 * room + 1) * width, np.uint32)
    joins, between = np.empty(4 * room + 4, np.uint16), np.empty(3 * room + 1, np.uint16)
    places, numbers = np.empty(room, np.uint32), np.empty(2 * room, np.int32)
    while counters[NODES] + spare <= len(tables.node_atoms) and counters[ATOMS] + spare <= len(tables.cores):
        index = fetch_add(counters, NEXT_TILE, 1)
        if index >= len(counts):
            return
        corner = index // (grid[1] * grid[2]) * tile[0], index // grid[2] % grid[1] * tile[1], index % grid[2] * tile[2]
        size = (
            min(tile[0], shape[0] - corner[0]),
            min(tile[1], shape[1] - corner[1]),
            min(tile[2], shape[2] - corner[2]),
        )
        pixels, steps = size[0] * size[1] * size[2], (1, size[2], size[1] * size[2], 0)

        _load(values, shape, corner, size, places, parents, totals, lanes)
        count = _gather(edges, dims, shape, corner, size, zero_merges, entries, buckets, counts[index, 0])
        count = _sort(entries[:count], buckets, order)
        joined, listed, atoms = _merge(rule, order[:count], steps, room, parents, totals, joins, between, lanes)
        for i in range(listed):
            _mark(edges, places[between[i] >> 2] * dims + (between[i] & 3), BETWEEN_ATOMS, counts[index, 0])
        for pixel in range(pixels):  # a region that nothing else ever reaches is an atom too
            if parents[pixel] == pixel and (len(keep) == 0 or keep[places[pixel]]):
                joined, atoms = _found_atom(pixel, room, joined, atoms, parents, totals, joins, lanes)
        _store(
            edges,
            dims,
            room,
            joins[: 4 * joined],
            atoms,
            totals,
            places[:pixels],
            numbers,
            counters,
            tables,
            nodes,
            counts[index, 1],
            lanes,
        )


@inline
def _mark(edges: np.ndarray, edge: int, marks: int, counts: np.ndarray) -> None:
    counts[edges[np.uint64(edge)] & (WEIGHTS - 1)] += 1
    edges[np.uint64(edge)] |= marks


@inline
def _load(
    values: np.ndarray,
    shape: tuple,
    corner: tuple,
    size: tuple,
    places: np.ndarray,
    parents: np.ndarray,
    totals: np.ndarray,
    lanes: Any,
) -> None:
    width, channels = len(lanes), len(lanes) - 1
    for line in range(size[0] * size[1]):
        start = ((corner[0] + line // size[1]) * shape[1] + corner[1] + line % size[1]) * shape[2] + corner[2]
        first = line * size[2]
        source, out, place, parent = (
            values[start * channels :],
            totals[first * width :],
            places[first:],
            parents[first:],
        )
        for x in range(size[2]):
            place[x], parent[x] = start + x, first + x
        for x in range(size[2]):
            out[x * width] = 1
            for channel in range(channels):
                out[x * width + 1 + channel] = source[x * channels + channel]


@jit
def _gather(
    edges: np.ndarray,
    dims: int,
    shape: tuple,
    corner: tuple,
    size: tuple,
    zero_merges: bool,
    entries: np.ndarray,
    buckets: np.ndarray,
    counts: np.ndarray,
) -> int:
    """List the edges that touch the tile in order of id, with their sort buckets, and mark those that leave it.

    An edge's bucket is its weight plus 1. Those that are sure to merge go first, in bucket 0.
    """
    depth, height, width = size
    steps = 1, shape[2], shape[1] * shape[2]
    origin = corner[0] * steps[2] + corner[1] * steps[1] + corner[2]
    count = 0
    for line in range(depth * height):
        z, y = divmod(line, height)
        start, first = origin + z * steps[2] + y * steps[1], line * width
        for direction, arrivals in (
            (2, height * width if line == 0 and corner[0] else 0),
            (1, width if y == 0 and corner[1] else 0),
            (0, 1 if corner[2] else 0),
        ):
            for i in range(arrivals):
                outside = start + i // width * steps[1] + i % width - steps[direction]
                entries[count] = (first + i) * 4 + LEAVES
                buckets[count] = (edges[outside * dims + direction] & (2 * WEIGHTS - 1)) + 1
                count += 1

        source, entry, bucket = edges[start * dims :], entries[count:], buckets[count:]
        for i in range(width * dims):
            bucket[i] = source[i] + ((source[i] != 0) | (not zero_merges))
        if dims == 2:
            for i in range(width * 2):
                entry[i] = first * 4 + 2 * i - (i & 1)
        else:
            for i in range(width * 3):
                entry[i] = first * 4 + i + i // 3
        for direction, since in (
            (0, width - 1),
            (1, 0 if y == height - 1 else width),
            (2, 0 if z == depth - 1 else width),
        ):
            for i in range(since * dims + direction, width * dims if direction < dims else 0, dims):
                if source[i] != MISSING:
                    entry[i] |= LEAVES
                    bucket[i] = source[i] + 1
                    _mark(source, i, BETWEEN_ATOMS, counts)
        count += width * dims
    return count


@jit
def _sort(entries: np.ndarray, buckets: np.ndarray, order: np.ndarray) -> int:
    """A stable counting sort, which returns how many edges exist. Four lanes keep equal keys from waiting in line."""
    quarter = len(entries) // 4
    places = np.zeros((MISSING + 2, 4), np.uint32)
    for i in range(quarter):
        for lane in range(4):
            places[buckets[np.uint64(i + lane * quarter)], lane] += 1
    for i in range(4 * quarter, len(entries)):
        places[buckets[i], 3] += 1
    total = 0
    for bucket in range(MISSING + 2):
        for lane in range(4):
            places[bucket, lane], total = total, total + places[bucket, lane]
    existing = places[MISSING + 1, 0]
    for i in range(quarter):
        for lane in range(4):
            at = np.uint64(i + lane * quarter)
            place = places[buckets[at], lane]
            places[buckets[at], lane] = place + 1
            order[place] = entries[at]
    for i in range(4 * quarter, len(entries)):
        order[places[buckets[i], 3]] = entries[i]
        places[buckets[i], 3] += 1
    return existing


@inline
def _find(parents: np.ndarray, pixel: int) -> int:
    root = parents[parents[parents[np.uint64(pixel)]]]
    while parents[root] != root:
        root = parents[root]
    parents[np.uint64(pixel)] = root
    return np.int64(root)


@inline
def _log_join(joins: np.ndarray, joined: int, small: int, large: int, entry: int, marks: int) -> None:
    at = np.uint64(4 * joined)
    joins[at], joins[at + np.uint64(1)], joins[at + np.uint64(2)], joins[at + np.uint64(3)] = small, large, entry, marks


@inline
def _found_atom(
    core: int,
    room: int,
    joined: int,
    atoms: int,
    parents: np.ndarray,
    totals: np.ndarray,
    joins: np.ndarray,
    lanes: Any,
) -> tuple[int, int]:
    atom, width = room + atoms, len(lanes)
    parents[core] = parents[atom] = atom
    for lane in range(width):
        totals[atom * width + lane] = totals[core * width + lane]
    _log_join(joins, joined, core, atom, 0, 0)
    return joined + 1, atoms + 1


@jit
def _merge(
    rule: Rule,
    order: np.ndarray,
    steps: tuple,
    room: int,
    parents: np.ndarray,
    totals: np.ndarray,
    joins: np.ndarray,
    between: np.ndarray,
    lanes: Any,
) -> tuple[int, int, int]:
    """Run the merge order. An atom's totals here are only what the tile knows of it, to guess by."""
    width = len(lanes)
    offsets = np.array(steps, np.uint16)
    joined = listed = atoms = 0
    for entry in order:
        pixel, direction = entry >> 2, entry & 3
        a, b = _find(parents, pixel), _find(parents, pixel + offsets[direction])
        if a == b:
            if direction == LEAVES and a < room:
                joined, atoms = _found_atom(a, room, joined, atoms, parents, totals, joins, lanes)
            continue
        if min(a, b) >= room:
            between[np.uint64(listed)] = entry
            listed += 1
            continue
        second = (a >= room) | ((b < room) & (totals[a * width] >= totals[b * width]))
        small = a ^ ((a ^ b) & -np.int64(second))
        large = a ^ b ^ small
        size = totals[np.uint64(small * width)]
        if size > rule.always:
            if (
                width == 1
                or size > LARGEST_PIECE
                or scaled_gap(totals, small * width, totals, large * width, lanes)
                > (BOLDNESS * rough_bound(rule, size) * size * totals[np.uint64(large * width)])
            ):
                if large >= room:
                    joined, atoms = _found_atom(small, room, joined, atoms, parents, totals, joins, lanes)
                    between[listed] = entry
                    listed += 1
                    continue
                if not passes(rule, totals, small * width, totals, large * width, lanes):
                    continue
        parents[np.uint64(small)] = large
        add_totals(totals, large * width, totals, small * width, lanes)
        _log_join(joins, joined, small, large, entry, HOOK + HOOK_FROM_SECOND * second)
        joined += 1
    return joined, listed, atoms


@jit
def _store(
    edges: np.ndarray,
    dims: int,
    room: int,
    joins: np.ndarray,
    atoms: int,
    totals: np.ndarray,
    places: np.ndarray,
    numbers: np.ndarray,
    counters: np.ndarray,
    tables: Tables,
    nodes: np.ndarray,
    counts: np.ndarray,
    lanes: Any,
) -> None:
    """Append the tile's nodes to the tables. Each region that joined an atom is one."""
    width, joined = len(lanes), len(joins) // 4
    chosen = np.empty(joined + 1, np.uint16)
    count = 0
    for i in range(joined):
        chosen[np.uint64(count)] = i
        count += joins[4 * i + 1] >= room
    first_node, first_atom = fetch_add(counters, NODES, count), fetch_add(counters, ATOMS, atoms)

    numbers[: len(places)] = -1
    for k in range(count):
        at, node = 4 * chosen[k], np.uint64(first_node + k)
        root, atom, entry, marks = joins[at], first_atom + joins[at + 1] - room, joins[at + 2], joins[at + 3]
        numbers[root], joins[at + 1], tables.node_atoms[node] = node, root, atom
        if marks:
            _mark(edges, places[entry >> 2] * dims + (entry & 3), marks, counts)
            for lane in range(width):
                tables.node_totals[node, lane] = totals[root * width + lane]
        else:
            for lane in range(width):
                tables.cores[atom, lane] = totals[root * width + lane]
    for i in range(joined - 1, -1, -1):
        numbers[joins[np.uint64(4 * i)]] = numbers[joins[np.uint64(4 * i + 1)]]
    for pixel in range(len(places) - 1, -1, -1):
        node, place = numbers[np.uint64(pixel)], places[np.uint64(pixel)]
        nodes[place] = node
        if node >= 0:
            tables.node_firsts[node] = place
