"""A slab's maps in about five bytes a pixel, in blocks that can be unpacked one by one.

A repair then reads one or two pages of the disk. A block holds the number of its nodes; a byte for each pixel, to
choose among them; a byte for each edge's weight; and each node's number and atom. A block that is all masked is empty.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import flat, inline, inner, prefetch, tight, wide
from gpuseg.sequential.contraction import MISSING, Maps, cut_up, steps_of
from gpuseg.sequential.numbering import NO_PIXEL

BLOCK_PIXELS = 256
MASKED = 0xFFFFFFFF  # a node of -1


class Packed(NamedTuple):
    words: np.ndarray  # uint32
    octets: np.ndarray  # the same memory, as bytes
    starts: np.ndarray  # uint32: each block's first word, and the end
    unpacked: np.ndarray  # bool, by block
    shape: tuple
    sides: tuple  # of a block
    grid: tuple


def packed_view(words: np.ndarray, shape: tuple[int, ...]) -> Packed:
    """`words` are what `pack` gave."""
    sides, grid = cut_up(shape, BLOCK_PIXELS)
    blocks = grid[0] * grid[1] * grid[2]
    starts, body = flat(words[: blocks + 1]), flat(words[blocks + 1 :])
    return Packed(body, body.view(np.uint8), starts, np.zeros(blocks, bool), shape, sides, grid)


NOT_PACKED = packed_view(np.zeros(2, np.uint32), (1, 1, 1))._replace(unpacked=np.zeros(0, bool))


def pack(maps: Maps, shape: tuple[int, ...]) -> np.ndarray:
    sides, grid = cut_up(shape, BLOCK_PIXELS)
    dims = len(steps_of(shape))
    blocks = grid[0] * grid[1] * grid[2]
    words = np.empty(4 * blocks + 3 + 3 * len(maps.nodes), np.uint32)  # only the pages that get written take memory
    starts, body = words[: blocks + 1], words[blocks + 1 :]
    work = (
        np.empty(len(maps.node_atoms) + 1, np.uint8),
        np.empty(BLOCK_PIXELS, np.int32),
        np.empty(BLOCK_PIXELS, np.uint8),
    )
    _pack(maps, shape, sides, grid, (0,) * dims, starts, body, body.view(np.uint8), *work)
    return words[: blocks + 1 + starts[-1]]


@inline
def _box(shape: tuple, sides: tuple, grid: tuple, block: int) -> tuple[int, int, int, int, int, int]:
    """A block's corner and its sides."""
    z, y, x = block // (grid[1] * grid[2]) * sides[0], block // grid[2] % grid[1] * sides[1], block % grid[2] * sides[2]
    return z, y, x, min(sides[0], shape[0] - z), min(sides[1], shape[1] - y), min(sides[2], shape[2] - x)


@inline
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@tight
def _pack(
    maps: Maps,
    shape: tuple,
    sides: tuple,
    grid: tuple,
    directions: tuple,
    starts: np.ndarray,
    words: np.ndarray,
    octets: np.ndarray,
    places: np.ndarray,
    own: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """`places` has an entry for each node and for -1, and `own` and `ranks` for each pixel of a block."""
    at = 0
    dims = len(directions)
    for block in range(len(starts) - 1):
        starts[block] = at
        z, y, x, depth, height, length = _box(shape, sides, grid, block)
        pixels = depth * height * length
        count = 0
        line = 0
        choices = octets[4 * (at + 1) :]
        weights = choices[pixels:]
        table = words[at + 1 + (pixels * (1 + dims) + 3) // 4 :]
        for plane in range(z, z + depth):
            for row in range(y, y + height):
                first = (plane * shape[1] + row) * shape[2] + x
                prefetch(maps.nodes, first + 2 * length)
                prefetch(maps.marked, (first + 2 * length) * dims)
                _copy(maps.nodes[first:], own[line:], length)
                _copy(maps.marked[first * dims :], weights[line * dims :], length * dims)
                line += length
        # A node's last pixel stands for it. In three loops, no step waits for the one before.
        for i in range(pixels):
            places[np.uint32(own[i] + 1)] = i
        for i in range(pixels):
            table[np.uint64(2 * count)] = own[i]
            ranks[i] = count
            count += places[np.uint32(own[i] + 1)] == i
        for i in range(pixels):
            choices[i] = ranks[places[np.uint32(own[i] + 1)]]
        if count > 1 or table[0] != MASKED:
            for place in range(count):
                node = table[2 * place]
                table[2 * place + 1] = 0 if node == MASKED else maps.node_atoms[node]
            words[at] = count
            at += 1 + (pixels * (1 + dims) + 3) // 4 + 2 * count
    starts[-1] = at


@inner
def _unpack(packed: Packed, maps: Maps, block: int) -> None:
    """Fill the block's part of `maps`. An edge to a masked pixel is not MISSING, and no edge is marked."""
    shape = packed.shape
    at = wide(packed.starts[block])
    z, y, x, depth, height, length = _box(shape, packed.sides, packed.grid, block)
    pixels = depth * height * length
    dims = 2 if shape[0] == 1 else 3
    count = packed.words[at] if at < packed.starts[block + 1] else 0
    choices = packed.octets[4 * (at + 1) :]
    weights = choices[pixels:]
    table = packed.words[at + 1 + (pixels * (1 + dims) + 3) // 4 :]
    for place in range(count):
        if table[2 * place] != MASKED:
            maps.node_atoms[table[2 * place]] = table[2 * place + 1]
    line = 0
    for plane in range(z, z + depth):
        for row in range(y, y + height):
            first = (plane * shape[1] + row) * shape[2] + x
            for i in range(length):
                maps.nodes[np.uint64(first + i)] = (
                    table[np.uint64(2 * choices[np.uint64(line + i)])] if count else MASKED
                )
            edges = maps.marked[first * dims :]
            for i in range(length * dims):
                edges[i] = weights[np.uint64(line * dims + i)] if count else MISSING
            if x + length == shape[2]:
                edges[(length - 1) * dims] = MISSING
            for i in range(length if row + 1 == shape[1] else 0):
                edges[i * dims + 1] = MISSING
            for i in range(length if dims == 3 and plane + 1 == shape[0] else 0):
                edges[i * dims + 2] = MISSING
            line += length
    packed.unpacked[block] = True


@inline
def unpack_at(packed: Packed, maps: Maps, pixel: int) -> None:
    """Unpack the block of this pixel into `maps`, unless they already hold it."""
    if len(packed.unpacked):
        _, height, width = packed.shape
        sides = packed.sides
        grid = packed.grid
        row, x = divmod(np.uint32(pixel), np.uint32(width))
        z, y = divmod(row, np.uint32(height))
        block_row = wide(z // np.uint32(sides[0])) * grid[1] + y // np.uint32(sides[1])
        block = block_row * grid[2] + x // np.uint32(sides[2])
        if not packed.unpacked[block]:
            _unpack(packed, maps, block)


@tight
def unpack_all(packed: Packed, maps: Maps) -> None:
    for block in range(len(packed.unpacked)):
        _unpack(packed, maps, block)


class Repaired(NamedTuple):
    """Each repaired node is one more atom, after the slab's own. Masked pixels count as one after those."""

    nodes: np.ndarray  # rising
    is_one: np.ndarray  # bool, by node
    first_atom: int


@inline
def _atoms_in(packed: Packed, block: int, repaired: Repaired, atoms: np.ndarray) -> int:
    """Fill in the atom of each of the block's choices, and count them. An empty block has none."""
    _, _, _, depth, height, length = _box(packed.shape, packed.sides, packed.grid, block)
    at = wide(packed.starts[block])
    dims = 2 if packed.shape[0] == 1 else 3
    count = wide(packed.words[at]) if at < packed.starts[block + 1] else 0
    table = packed.words[at + 1 + (depth * height * length * (1 + dims) + 3) // 4 :]
    for place in range(count):
        node = table[2 * place]
        atoms[place] = table[2 * place + 1]
        if node == MASKED or repaired.is_one[node]:
            low, high = 0, len(repaired.nodes)
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if repaired.nodes[middle] < node else (low, middle)
            atoms[place] = repaired.first_atom + low
    return count


@tight
def paint(packed: Packed, repaired: Repaired, atom_labels: np.ndarray, spare: np.ndarray, labels: np.ndarray) -> None:
    """`spare` is as long as a block."""
    shape = packed.shape
    for block in range(len(packed.unpacked)):
        z, y, x, depth, height, length = _box(shape, packed.sides, packed.grid, block)
        count = _atoms_in(packed, block, repaired, spare)
        choices = packed.octets[4 * (wide(packed.starts[block]) + 1) :]
        for place in range(count):
            spare[place] = atom_labels[spare[place]]
        for line in range(depth * height):
            first = ((z + line // height) * shape[1] + y + line % height) * shape[2] + x
            prefetch(labels, first + 2 * length)
            row = labels[first:]
            chosen = choices[line * length :]
            for i in range(length):
                row[i] = spare[chosen[i]] if count else 0


@tight
def first_pixels(
    packed: Packed, repaired: Repaired, start: int, stop: int, spare: np.ndarray, firsts: np.ndarray
) -> None:
    """Lower each atom's entry to its first pixel from `start` to `stop`. `spare` is two blocks long."""
    shape = packed.shape
    atoms = spare[:BLOCK_PIXELS]
    earliest = spare[BLOCK_PIXELS:]
    for block in range(len(packed.unpacked)):
        z, y, x, depth, height, length = _box(shape, packed.sides, packed.grid, block)
        count = _atoms_in(packed, block, repaired, atoms)
        choices = packed.octets[4 * (wide(packed.starts[block]) + 1) :]
        for place in range(count):
            earliest[place] = NO_PIXEL
        for line in range(depth * height - 1 if count else -1, -1, -1):
            first = ((z + line // height) * shape[1] + y + line % height) * shape[2] + x
            for i in range(length - 1 if start <= first < stop else -1, -1, -1):
                earliest[choices[np.uint64(line * length + i)]] = first + i
        for place in range(count):
            firsts[atoms[place]] = min(firsts[atoms[place]], earliest[place])
