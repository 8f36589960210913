"""The sequential phase of out-of-core `srm`: test all the slabs' spilled edges in the merge order."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gpuseg.methods.srm.slabs.spill import AT_SEAM, NO_ATOM, Bucket, Spilled
from gpuseg.runtime.memory import Tables
from gpuseg.runtime.pipeline import ahead
from gpuseg.sequential import unions
from gpuseg.sequential.contraction import NO_LISTS, WEIGHTS, Maps, Walked, steps_of
from gpuseg.sequential.packing import Packed
from gpuseg.sequential.repairs import Slab
from gpuseg.sequential.rule import Rule
from gpuseg.sequential.walk import Walker

MOST_32_BIT_NODES = 1 << 31  # atoms and repairs together are at most twice as many
PIECES_PER_REPAIR = 32  # more repairs than this allows for make the atoms' tables grow
REGIONS_SHARE = 0.65  # of the memory that the atoms leave; the rest is for repairs
READ_AT_ONCE = 1 << 20  # bytes of short buckets, so that handing them over costs little


class Merged(NamedTuple):
    """The regions after the walk."""

    slabs: list[Slab]
    walked: Walked
    totals: np.ndarray  # by region
    regions: int  # how many are left


def buffer_bytes(spills: Sequence[Spilled]) -> int:
    """What a walk takes besides its tables: one slab's maps, packed and not, and the lists that are read ahead."""
    return max(math.prod(slab.shape) * 14 + 4 * slab.nodes + 16 * int(slab.words.sum(1).max()) for slab in spills)


def walk_slabs(spills: Sequence[Spilled], rule: Rule, tables: Tables, advance: Callable[[float], None]) -> Merged:
    slabs = _placed(spills)
    steps = steps_of(spills[0].shape)
    width = rule.channels + 1
    walker = _walker(spills, rule, steps, tables)
    _join_seams(walker, spills, slabs)

    pixels = max(math.prod(slab.shape) for slab in spills)
    edges = np.empty(pixels * len(steps), np.uint16)
    nodes = np.empty(pixels, np.int32)
    node_atoms = np.empty(max(slab.nodes for slab in spills), np.uint32)

    def maps_of(slab: Spilled) -> tuple[Maps, Packed]:
        return Maps(edges, nodes[: math.prod(slab.shape)], node_atoms), slab.packed()

    # Each bucket, with how much of the lists lies before its end.
    buckets = [(weight, number) for weight in range(WEIGHTS) for number in range(len(slabs))]
    ends = np.array([np.diff(slab.offsets)[:WEIGHTS] for slab in spills]).T.cumsum()
    batches = np.split(np.arange(len(ends)), 1 + np.flatnonzero(np.diff(ends // READ_AT_ONCE)))

    def read(batch: np.ndarray) -> list[tuple[int, Bucket | None]]:
        found = ((at, spills[buckets[at][1]], buckets[at][0]) for at in batch.tolist())
        return [(at, slab.bucket(weight) if slab.has(weight) else None) for at, slab, weight in found]

    with closing(ahead(read, batches, 1)) as loaded:
        for batch in loaded:
            for at, bucket in batch:
                weight, number = buckets[at]
                if bucket is not None:
                    walker.admit(slabs[number], bucket.atoms, bucket.atom_totals)
                if bucket is not None or walker.has_restored(slabs[number], weight):
                    lists = NO_LISTS if bucket is None else bucket.lists(weight)
                    walker.walk(slabs[number], lists, range(weight, weight + 1), partial(maps_of, spills[number]))
                    tables.trim()
            advance(ends[at] / max(ends[-1], 1))
    counts = walker.unions.counts
    totals = walker.unions.totals[: counts[unions.NUMBERS] * width].reshape(-1, width)
    return Merged(slabs, walker.walked(), totals, int(counts[unions.NUMBERS] - counts[unions.FREE]))


def _walker(spills: Sequence[Spilled], rule: Rule, steps: tuple[int, ...], tables: Tables) -> Walker:
    """With the budget shared between the atoms' tables, which come first, and the regions'."""
    atoms = sum(slab.atoms for slab in spills)
    nodes = sum(slab.nodes for slab in spills)
    index = np.dtype(np.uint32 if nodes < MOST_32_BIT_NODES else np.int64)
    atom_capacity = atoms + sum(slab.pieces for slab in spills) // PIECES_PER_REPAIR + 1
    atom_table_bytes = atom_capacity * index.itemsize
    atom_tables_in_memory = min(2, tables.spare // atom_table_bytes)
    left = tables.spare - atom_tables_in_memory * atom_table_bytes
    region_bytes = 2 * index.itemsize + 8 * (rule.channels + 1)
    region_capacity = min(atom_capacity, int(REGIONS_SHARE * left) // region_bytes + 1)
    return Walker(rule, steps, atoms, atom_capacity, region_capacity, len(spills), index, tables.allocate)


def _placed(spills: Sequence[Spilled]) -> list[Slab]:
    """Where each slab's atoms, nodes and edges lie in the numbering of the whole picture."""
    row = spills[0].row
    dims = len(steps_of(spills[0].shape))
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
        bucket = spilled.bucket(AT_SEAM)
        walker.admit(slab, bucket.atoms, bucket.atom_totals)
    for (upper, above), (lower, below) in pairwise(zip(slabs, map(Spilled.seams, spills), strict=True)):
        for ghosts, own, atoms, other in ((above[3], upper, below[1], lower), (below[0], lower, above[2], upper)):
            shown = ghosts != NO_ATOM
            unions.attach(
                walker.unions, ghosts[shown] + np.int64(own.first_atom), atoms[shown] + np.int64(other.first_atom)
            )
