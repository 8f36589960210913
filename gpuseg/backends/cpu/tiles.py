"""Contract the picture tile by tile, on as many threads as there are cores."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu import tile, tile_edges
from gpuseg.backends.cpu.tile import CAPACITY, NO_HOOK, UNLISTED, Scratch
from gpuseg.backends.cpu.tile_edges import Place, fetch_ahead, line_start
from gpuseg.data.intensities import Intensities
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import fetch_add, flat, flat_mask, inline, inner, jit, wide
from gpuseg.runtime.jit.signatures import Fields, Steps
from gpuseg.runtime.jit.simd import fields_for
from gpuseg.sequential.contraction import BETWEEN_ATOMS, HOOK, HOOK_FROM_SECOND, Halo, cut_up, own_pixels, steps_of
from gpuseg.sequential.rule import Rule, copy_totals

TILE_PIXELS = CAPACITY
NEXT_TILE, NODES, ATOMS = range(3)  # the counters that the threads share


class NodeTables(NamedTuple):
    """What the tiles append to."""

    node_atoms: np.ndarray
    node_firsts: np.ndarray  # each node's first pixel
    node_totals: np.ndarray  # uint16, which holds those of the pieces
    cores: np.ndarray


def contract_tiles(
    intensities: Intensities, edges: np.ndarray, rule: Rule, zero_merges: bool, halo: Halo
) -> tuple[np.ndarray, NodeTables]:
    """Find each pixel's node, and mark the hooks and the edges between atoms in `edges`.

    `zero_merges` says that an edge of weight 0 joins equal pixels. Those all merge, in whatever order.
    """
    shape = intensities.values.shape[:3]
    corner, end, sides, grid = _tiling(shape, halo, TILE_PIXELS)
    pixels = math.prod(shape)
    keep = flat_mask(intensities.mask)
    workers = threads.available(pixels)
    width = rule.channels + 1
    nodes = aligned(pixels, np.int32)
    counters = np.zeros(3, np.int64)
    spare = workers * math.prod(sides)  # what the tiles in progress may add
    source = flat(intensities.values), keep, edges, steps_of(shape), corner, end, sides, grid
    merging = rule, zero_merges, is_one_tile(shape, halo), fields_for(rule.channels)
    ghosts = _number_ghosts(keep, own_pixels(shape, halo), nodes) if any(halo) else 0
    tables = _allocate(pixels // 3 + ghosts + spare, pixels // 12 + ghosts + spare, width)
    if ghosts:
        tables.node_atoms[:ghosts] = np.arange(ghosts)
        counters[NODES] = ghosts
        counters[ATOMS] = ghosts
    while True:
        threads.each(partial(_contract, *source, *merging, spare, counters, nodes), [tables] * workers)
        taken, used, atoms = counters.tolist()
        node_atoms, node_firsts, node_totals, cores = tables
        filled = NodeTables(node_atoms[:used], node_firsts[:used], node_totals[:used], cores[:atoms])
        if taken >= math.prod(grid):
            return nodes, filled
        tables = _allocate(min(3 * used, pixels) + spare, min(3 * atoms, pixels) + spare, width)
        for part, old in zip(tables, filled, strict=True):
            part[: len(old)] = old


def is_one_tile(shape: tuple[int, ...], halo: Halo) -> bool:
    return _tiling(shape, halo, TILE_PIXELS)[2] == shape


@lru_cache(maxsize=64)
def _tiling(shape: tuple[int, ...], halo: Halo, capacity: int) -> tuple[tuple[int, ...], ...]:
    """The first and the last corner of the pixels that are not in a halo, the sides of a tile, and the grid."""
    corner = [0, 0, 0]
    end = list(shape)
    axis = 0 if shape[0] > 1 else 1
    corner[axis] = halo.before
    end[axis] = shape[axis] - halo.after
    return tuple(corner), tuple(end), *cut_up(tuple(b - a for a, b in zip(corner, end, strict=True)), capacity)


def _number_ghosts(keep: np.ndarray, own: range, nodes: np.ndarray) -> int:
    """Give the first nodes to the halos' pixels, and count them."""
    pixels = np.r_[: own.start, own.stop : len(nodes)]
    nodes[pixels] = -1
    pixels = pixels[keep[pixels]] if len(keep) else pixels
    nodes[pixels] = np.arange(len(pixels))
    return len(pixels)


def _allocate(nodes: int, atoms: int, width: int) -> NodeTables:
    numbers = aligned(nodes, np.uint32), aligned(nodes, np.uint32)
    return NodeTables(
        *numbers,
        aligned(nodes * width, np.uint16).reshape(-1, width),
        aligned(atoms * width, np.uint32).reshape(-1, width),
    )


@jit
def _contract(
    values: np.ndarray,
    keep: np.ndarray,
    edges: np.ndarray,
    steps: Steps,
    corner: tuple,
    end: tuple,
    sides: tuple,
    grid: tuple,
    rule: Rule,
    zero_merges: bool,
    alone: bool,
    fields: Fields,
    spare: int,
    counters: np.ndarray,
    nodes: np.ndarray,
    tables: NodeTables,
) -> None:
    """Take tiles until none is left, or the tables are nearly full."""
    capacity = sides[0] * sides[1] * sides[2]
    scratch = tile.scratch_for(capacity, len(fields))
    order = tile_edges.order_for(capacity)
    tile.tabulate_allowances(scratch, rule)
    while counters[NODES] + spare <= len(tables.node_atoms) and counters[ATOMS] + spare <= len(tables.cores):
        index = fetch_add(counters, NEXT_TILE, 1)
        if index >= grid[0] * grid[1] * grid[2]:
            return
        z, y, x = (
            corner[0] + index // (grid[1] * grid[2]) * sides[0],
            corner[1] + index // grid[2] % grid[1] * sides[1],
            index % grid[2] * sides[2],
        )
        size = min(sides[0], end[0] - z), min(sides[1], end[1] - y), min(sides[2], end[2] - x)
        place = Place(z * steps[-1] + y * steps[1] + x, (z, y, x), size, steps)
        pixels = size[0] * size[1] * size[2]

        tile.load(scratch, values, edges, place, zero_merges, fields)
        count = tile_edges.arrange(order, edges, place, zero_merges, alone)
        atoms, listed = tile.merge(scratch, rule, order.entries[:count], alone, fields)
        count, atoms = tile.find_nodes(scratch, keep, pixels, atoms, fields)
        first_node, first_atom = fetch_add(counters, NODES, count), fetch_add(counters, ATOMS, atoms)
        _store_pixels(scratch, place, first_node, nodes)
        if len(fields) == 1:  # by size: mark only these edges, and those that leave the tile
            for i in range(listed):
                edges[_edge_of(scratch, wide(order.entries[i]), len(steps))] |= BETWEEN_ATOMS
            for i in range(pixels):
                scratch.pixel_atoms[i] = 0
        if not alone:
            tile_edges.mark_between(edges, place, scratch.pixel_atoms)
        _store_nodes(scratch, edges, len(steps), count, first_node, first_atom, tables, fields)


@inline
def _edge_of(scratch: Scratch, entry: int, dims: int) -> np.uint64:
    return np.uint64(scratch.places[np.uint64(entry >> 2)] * dims + (entry & 3))


@inner
def _store_pixels(scratch: Scratch, place: Place, first_node: int, nodes: np.ndarray) -> None:
    depth, height, length = place.size
    for line in range(depth * height):
        fetch_ahead(nodes, place, line, wide(1))
        owners = scratch.owners[line * length :]
        atoms = scratch.pixel_atoms[line * length :]
        row = nodes[line_start(place, line) :]
        for x in range(length):
            row[x], atoms[x] = first_node + (owners[x] >> 16) - 1 if owners[x] else -1, owners[x]


@inner
def _store_nodes(
    scratch: Scratch,
    edges: np.ndarray,
    dims: int,
    count: int,
    first_node: int,
    first_atom: int,
    tables: NodeTables,
    fields: Fields,
) -> None:
    """Append the tile's nodes to the tables, and mark the pieces' hooks."""
    places = scratch.places
    totals = scratch.totals
    width = len(fields)
    for k in range(count):
        first = scratch.firsts[np.uint64(k + 1)]
        node = np.uint64(first_node + k)
        atom = first_atom + scratch.links[first] - CAPACITY
        entry = scratch.hooks[first] >> 1
        second = scratch.hooks[first] & 1
        tables.node_atoms[node], tables.node_firsts[node] = atom, places[first]
        if entry == NO_HOOK:
            copy_totals(tables.cores, atom * width, totals, first * width, fields)
        elif entry != UNLISTED:
            edges[_edge_of(scratch, entry, dims)] |= HOOK + HOOK_FROM_SECOND * second
            copy_totals(tables.node_totals, (first_node + k) * width, totals, first * width, fields)
