"""Walk all the slabs' lists once: weight by weight, and within a weight slab by slab, which is the merge order."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gpuseg.methods.srm.slabs.spill import AT_SEAM, NO_ATOM, Spilled, Turn
from gpuseg.runtime.memory import Tables
from gpuseg.runtime.pipeline import ahead
from gpuseg.sequential import unions
from gpuseg.sequential.contraction import NO_LISTS, WEIGHTS, Maps, Walked, steps_of
from gpuseg.sequential.packing import Packed
from gpuseg.sequential.repairs import Slab
from gpuseg.sequential.rule import Rule
from gpuseg.sequential.walk import Walker

MOST_NARROW = 1 << 31  # nodes, which atoms and repairs together cannot outnumber twice
PIECES_A_REPAIR = 32  # more repairs than this allows for make the atoms' tables grow
REGIONS_SHARE = 0.65  # of the memory that the atoms leave; the rest is for repairs
READ_AT_ONCE = 1 << 20  # bytes of short turns, so that handing them over costs little


class Merged(NamedTuple):
    slabs: list[Slab]
    walked: Walked
    totals: np.ndarray  # by region
    regions: int  # how many are left


def buffer_bytes(spills: Sequence[Spilled]) -> int:
    """What a walk takes besides its tables: one slab's maps, packed and not, and the lists that are read ahead."""
    return max(math.prod(slab.shape) * 14 + 4 * slab.nodes + 16 * int(slab.words.sum(1).max()) for slab in spills)


def walk_slabs(spills: Sequence[Spilled], rule: Rule, tables: Tables, advance: Callable[[float], None]) -> Merged:
    slabs, steps = _placed(spills), steps_of(spills[0].shape)
    atoms, nodes = sum(slab.atoms for slab in spills), sum(slab.nodes for slab in spills)
    index = np.dtype(np.uint32 if nodes < MOST_NARROW else np.int64)
    room, width = atoms + sum(slab.pieces for slab in spills) // PIECES_A_REPAIR + 1, rule.channels + 1
    left = tables.spare - min(2, tables.spare // (room * index.itemsize)) * room * index.itemsize
    region_room = min(room, int(REGIONS_SHARE * left) // (2 * index.itemsize + 8 * width) + 1)
    walker = Walker(rule, steps, atoms, room, region_room, len(slabs), index, tables.allocate)
    _join_seams(walker, spills, slabs)

    pixels = max(math.prod(slab.shape) for slab in spills)
    buffers = np.empty(pixels * len(steps), np.uint16), np.empty(pixels, np.int32)
    node_atoms = np.empty(max(slab.nodes for slab in spills), np.uint32)

    def maps_of(slab: Spilled) -> tuple[Maps, Packed]:
        return Maps(buffers[0], buffers[1][: math.prod(slab.shape)], node_atoms), slab.packed()

    # Each turn, with how much of the lists lies before its end.
    turns = [(weight, number) for weight in range(WEIGHTS) for number in range(len(slabs))]
    ends = np.array([np.diff(slab.places)[:WEIGHTS] for slab in spills]).T.cumsum()
    batches = np.split(np.arange(len(ends)), 1 + np.flatnonzero(np.diff(ends // READ_AT_ONCE)))

    def read(batch: np.ndarray) -> list[tuple[int, Turn | None]]:
        found = ((at, spills[turns[at][1]], turns[at][0]) for at in batch.tolist())
        return [(at, slab.turn(weight) if slab.has(weight) else None) for at, slab, weight in found]

    with closing(ahead(read, batches, 1)) as loaded:
        for batch in loaded:
            for at, turn in batch:
                weight, number = turns[at]
                if turn is not None:
                    walker.admit(slabs[number], turn.atoms, turn.atom_totals)
                if turn is not None or walker.has_restored(slabs[number], weight):
                    lists = NO_LISTS if turn is None else turn.lists(weight)
                    walker.walk(slabs[number], lists, range(weight, weight + 1), partial(maps_of, spills[number]))
                    tables.trim()
            advance(ends[at] / max(ends[-1], 1))
    counts = walker.unions.counts
    totals = walker.unions.totals[: counts[unions.NUMBERS] * width].reshape(-1, width)
    return Merged(slabs, walker.walked(), totals, int(counts[unions.NUMBERS] - counts[unions.FREE]))


def _placed(spills: Sequence[Spilled]) -> list[Slab]:
    row, dims = spills[0].row, len(steps_of(spills[0].shape))
    first_atoms = [0, *accumulate(slab.atoms for slab in spills)]
    first_nodes = [0, *accumulate(slab.nodes for slab in spills)]
    return [
        Slab(
            number,
            first_atoms[number],
            first_nodes[number],
            slab.own.start,
            slab.own.stop,
            id_before=(spills[number - 1].own.stop - row) * dims,
            ghosts_before=first_nodes[number] - row,
            ghosts_after=first_nodes[min(number + 2, len(spills))] - 2 * row,
        )
        for number, slab in enumerate(spills)
    ]


def _join_seams(walker: Walker, spills: Sequence[Spilled], slabs: Sequence[Slab]) -> None:
    """Admit the atoms that touch a seam, and put each ghost in the region of the pixel that it stands for."""
    for slab, spilled in zip(slabs, spills, strict=True):
        turn = spilled.turn(AT_SEAM)
        walker.admit(slab, turn.atoms, turn.atom_totals)
    for (upper, above), (lower, below) in pairwise(zip(slabs, map(Spilled.seams, spills), strict=True)):
        for ghosts, own, atoms, other in ((above[3], upper, below[1], lower), (below[0], lower, above[2], upper)):
            shown = ghosts != NO_ATOM
            unions.attach(
                walker.unions, ghosts[shown] + np.int64(own.first_atom), atoms[shown] + np.int64(other.first_atom)
            )
