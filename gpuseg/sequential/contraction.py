"""What a back end's parallel merging leaves for the host to finish, and the words for its parts.

The *merge order* visits the edges between pixels by weight, and then by id. A back end *contracts* the picture: it
makes all the merges that it can in parallel, and lists what is left.

- A *node* is a small region of the sequential algorithm, as it stands when the first edge from outside it matters.
- A *piece* is a node that is expected to merge across that edge, and the edge is its *hook*.
- A *core* is any other node.
- An *atom* is a core with all the pieces whose hooks lead to it. Edges inside an atom are dropped.
- A region's *totals* are its size, and its sum in each channel.

A *slab* is a run of rows, or of a volume's slices. It comes with a *halo*: the row before it and the row after it,
where the picture has them. A *ghost* is a pixel of a halo. It is an atom of its own, which nothing hooks onto.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

WEIGHTS = 256
LARGEST_PIECE = 256  # pixels, so that a piece's sums fit 16 bits
SECOND_END = 1 << 31  # set in a piece's atom if the piece lies at its edge's second end

# The edge map holds each edge's weight at its id, or this:
MISSING = 1 << 8  # past the border, or masked
# `contract` adds these marks in place, and the map is then called `marked`. The weights stay in the low bits.
BETWEEN_ATOMS = 1 << 9
HOOK = 1 << 10  # the edge across which a piece merges
HOOK_FROM_SECOND = 1 << 11


class Lists(NamedTuple):
    """The pieces and the edges between atoms, in merge order. All are uint32 unless noted."""

    starts: np.ndarray  # int64 (2, WEIGHTS + 1): where each weight starts among the edges, and among the pieces
    edge_ids: np.ndarray
    edge_atoms: np.ndarray  # two for each edge
    piece_ids: np.ndarray  # of their hooks
    piece_atoms: np.ndarray
    piece_totals: np.ndarray  # uint16, flat rows


NO_LISTS = Lists._make([np.zeros((2, WEIGHTS + 1), np.int64), *np.empty((4, 0), np.uint32), np.empty(0, np.uint16)])


class Maps(NamedTuple):
    """The picture itself, which the host needs only when a piece does not merge after all."""

    marked: np.ndarray  # uint16, by edge id
    nodes: np.ndarray  # int32, by pixel; -1 if masked
    node_atoms: np.ndarray  # uint32


class Halo(NamedTuple):
    """How many of the first and of the last rows are not the slab's own: 0 or 1."""

    before: int = 0
    after: int = 0


NO_HALO = Halo()


class Contraction(NamedTuple):
    steps: tuple[int, ...]  # from a pixel to its neighbour in each direction
    cores: np.ndarray  # (atoms, 1 + channels): their totals
    lists: Lists
    fetch_maps: Callable[[], Maps]
    canvas: Any  # the back end's own record of each pixel's node, which its `paint` uses up


class Walked(NamedTuple):
    """What the host made of a contraction."""

    regions: np.ndarray  # by atom; their numbers are below the count of atoms
    moves: np.ndarray  # (node, atom) for each node that a repair made an atom


def own_pixels(shape: tuple[int, ...], halo: Halo) -> range:
    row = steps_of(shape)[-1]
    return range(halo.before * row, math.prod(shape[:3]) - halo.after * row)


@lru_cache(maxsize=64)
def cut_up(shape: tuple[int, ...], capacity: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The sides of a box of at most `capacity` pixels, as near a cube as `shape` allows, and the grid of them."""
    sides = [1, 1, 1]
    for rank, axis in enumerate(sorted(range(3), key=lambda axis: shape[axis])):
        sides[axis] = min(shape[axis], int(capacity ** (1 / (3 - rank)) + 1e-6))
        capacity //= sides[axis]
    return tuple(sides), tuple(-(-size // side) for size, side in zip(shape, sides, strict=True))


def steps_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    depth, height, width = shape[:3]
    return (1, width) if depth == 1 else (1, width, width * height)
