"""Contract the picture tile by tile, on as many threads as there are cores."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuseg import threads
from gpuseg.backends.cpu import tile
from gpuseg.backends.cpu.tile import ROOM, Scratch
from gpuseg.jit import fetch_add, flat, inner, jit
from gpuseg.levels import Levels
from gpuseg.sequential.contraction import BETWEEN_ATOMS, WEIGHTS, steps_of
from gpuseg.sequential.rule import Rule
from gpuseg.sequential.simd import lanes_for

TILE_PIXELS = ROOM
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
    slab_counts: np.ndarray  # (slabs, tiles in each, 2, WEIGHTS): the edges between atoms, and the hooks


@lru_cache(maxsize=64)
def _cut_up(shape: tuple[int, ...], room: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A tile's sides, as near a cube's as the picture allows, and how many tiles lie along each axis."""
    sides = [1, 1, 1]
    for rank, axis in enumerate(sorted(range(3), key=lambda axis: shape[axis])):
        sides[axis] = min(shape[axis], int(room ** (1 / (3 - rank)) + 1e-6))
        room //= sides[axis]
    return tuple(sides), tuple(-(-size // side) for size, side in zip(shape, sides, strict=True))


def contract_tiles(levels: Levels, edges: np.ndarray, rule: Rule, channels: int, zero_merges: bool) -> Tiling:
    """Find the nodes, and mark the hooks and the edges between atoms in `edges`.

    `zero_merges` says that an edge of weight 0 joins equal pixels. Those all merge, in whatever order.
    """
    shape = levels.values.shape[:3]
    (sides, grid), pixels, width = _cut_up(shape, TILE_PIXELS), math.prod(shape), channels + 1
    tiles, workers = math.prod(grid), threads.available(pixels)
    nodes, counters = np.empty(pixels, np.int32), np.zeros(3, np.int64)
    counts = np.zeros((tiles, 2, WEIGHTS), np.uint16)
    keep = flat(np.empty(0, bool) if levels.mask is None else levels.mask)
    source = (
        flat(levels.values),
        keep,
        edges,
        steps_of(shape),
        shape,
        sides,
        grid,
        rule,
        zero_merges,
        lanes_for(channels),
    )
    spare = workers * math.prod(sides)  # what the tiles in progress may add

    def work(tables: Tables) -> None:
        _contract(*source, spare, counters, tables, nodes, counts)

    tables = _allocate(pixels // 3 + spare, pixels // 16 + spare, width)
    while True:
        threads.each(work, [tables] * workers)
        taken, used, atoms = counters.tolist()
        filled = Tables._make([*(part[:used] for part in tables[:3]), tables.cores[:atoms]])
        if taken >= tiles:
            break
        tables = _allocate(min(3 * used, pixels) + spare, min(3 * atoms, pixels) + spare, width)
        for part, old in zip(tables, filled, strict=True):
            part[: len(old)] = old

    axis = 0 if shape[0] > 1 else 1
    slab_counts = counts.reshape(grid[axis], -1, 2, WEIGHTS)
    return Tiling(nodes, filled, sides[axis] * math.prod(shape[axis + 1 :]), slab_counts)


def _allocate(nodes: int, atoms: int, width: int) -> Tables:
    numbers = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    return Tables(*numbers, np.empty((nodes, width), np.uint16), np.empty((atoms, width), np.uint32))


@jit
def _contract(
    values: np.ndarray,
    keep: np.ndarray,
    edges: np.ndarray,
    steps: tuple,
    shape: tuple,
    sides: tuple,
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
    """Take tiles until none is left, or the tables are nearly full."""
    scratch = tile.scratch_for(sides[0] * sides[1] * sides[2], len(lanes))
    tile.tabulate_allowances(scratch, rule)
    while counters[NODES] + spare <= len(tables.node_atoms) and counters[ATOMS] + spare <= len(tables.cores):
        index = fetch_add(counters, NEXT_TILE, 1)
        if index >= len(counts):
            return
        z, y, x = (
            index // (grid[1] * grid[2]) * sides[0],
            index // grid[2] % grid[1] * sides[1],
            index % grid[2] * sides[2],
        )
        size = min(sides[0], shape[0] - z), min(sides[1], shape[1] - y), min(sides[2], shape[2] - x)
        origin, pixels, offsets = (z * shape[1] + y) * shape[2] + x, size[0] * size[1] * size[2], scratch.offsets
        offsets[0], offsets[1], offsets[2], offsets[tile.LEAVES] = 1, size[2], size[1] * size[2], 0

        tile.load(scratch, values, edges, steps, origin, size, zero_merges, lanes)
        count = tile.gather(scratch, edges, steps, origin, (z, y, x), size, zero_merges, counts[index, 0])
        joined, listed, atoms = tile.merge(scratch, rule, tile.sort(scratch, count), lanes)
        joined, atoms = tile.found_islands(scratch, keep, pixels, joined, atoms, lanes)
        for entry in scratch.between[:listed]:
            tile.mark(edges, scratch.places[entry >> 2] * len(steps) + (entry & 3), BETWEEN_ATOMS, counts[index, 0])
        _store(scratch, edges, len(steps), pixels, joined, atoms, counters, tables, nodes, counts[index, 1], lanes)


@inner
def _store(
    scratch: Scratch,
    edges: np.ndarray,
    dims: int,
    pixels: int,
    joined: int,
    atoms: int,
    counters: np.ndarray,
    tables: Tables,
    nodes: np.ndarray,
    counts: np.ndarray,
    lanes: Any,
) -> None:
    """Append the tile's nodes to the tables. Each region that joined an atom is one."""
    joins, places, totals, width = scratch.joins, scratch.places, scratch.totals, len(lanes)
    numbers, chosen, firsts = scratch.parents, scratch.order, scratch.entries  # their first jobs are done
    # Last to first, so that each region learns its node before those that joined it. Masked pixels keep node 0.
    numbers[:pixels] = 0
    count = 0
    for i in range(joined - 1, -1, -1):
        small, large = joins[np.uint64(4 * i)], joins[np.uint64(4 * i + 1)]
        chosen[np.uint64(count)] = i
        count += large >= ROOM
        numbers[small] = numbers[large] ^ ((numbers[large] ^ count) & -np.int64(large >= ROOM))
    first_node, first_atom = fetch_add(counters, NODES, count), fetch_add(counters, ATOMS, atoms)

    for pixel in range(pixels - 1, -1, -1):
        number = numbers[scratch.runs[np.uint64(pixel)]]
        nodes[places[np.uint64(pixel)]] = first_node + number - 1 if number else -1
        firsts[number] = pixel

    for k in range(count):
        at, node = 4 * chosen[k], np.uint64(first_node + k)
        root, atom, entry, marks = joins[at], first_atom + joins[at + 1] - ROOM, joins[at + 2], joins[at + 3]
        tables.node_atoms[node], tables.node_firsts[node] = atom, places[firsts[k + 1]]
        if marks:
            tile.mark(edges, places[entry >> 2] * dims + (entry & 3), marks, counts)
            for lane in range(width):
                tables.node_totals[node, lane] = totals[root * width + lane]
        else:
            for lane in range(width):
                tables.cores[atom, lane] = totals[root * width + lane]
