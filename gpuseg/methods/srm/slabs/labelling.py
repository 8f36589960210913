"""Number the merged regions of out-of-core `srm`, and paint each slab's labels from its scratch files."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu.painting import look_up
from gpuseg.backends.cpu.phases import weighed_borders
from gpuseg.data.limits import MAX_LABELS
from gpuseg.errors import InputError
from gpuseg.methods.srm.slabs.spill import Spilled, new_stem
from gpuseg.methods.srm.slabs.walking import Merged
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import tight
from gpuseg.runtime.memory import Tables
from gpuseg.sequential import packing
from gpuseg.sequential.contraction import WEIGHTS, Maps, steps_of
from gpuseg.sequential.numbering import NO_PIXEL


class SlabCanvas(NamedTuple):
    """A slab after the walk. Each repaired node is one more atom, after the slab's own."""

    spilled: Spilled
    repaired: np.ndarray  # nodes, rising

    def paint(self, atom_labels: np.ndarray) -> np.ndarray:
        """The labels of the slab's own rows."""
        spilled = self.spilled
        own = self._painted(atom_labels).ravel()[spilled.own.start : spilled.own.stop]
        return own.reshape((-1, *spilled.shape[1:]) if spilled.shape[0] > 1 else (1, -1, spilled.shape[2]))

    def atoms_in_order(self) -> np.ndarray:
        """The slab's atoms, in raster order of their first pixels."""
        own = self.spilled.own
        spare = np.empty(2 * packing.BLOCK_PIXELS, np.uint32)
        firsts = np.full(self.spilled.atoms + len(self.repaired) + 1, NO_PIXEL, np.uint32)
        packing.first_pixels(self.spilled.packed(), self._repaired(), own.start, own.stop, spare, firsts)
        atoms = np.flatnonzero(firsts[:-1] != NO_PIXEL)
        return np.sort(firsts[atoms].astype(np.int64) << 32 | atoms).astype(np.uint32)

    def spill_borders(self, atom_labels: np.ndarray, atom_is_small: np.ndarray) -> tuple[Path, np.ndarray]:
        """A file of the pairs of labels across the borders of small regions, and where each weight starts in it."""
        labels, firsts, numbers = np.unique(atom_labels, return_index=True, return_inverse=True)
        painted = self._painted((numbers + 1).astype(np.int32))
        is_small = np.append(False, atom_is_small[firsts])
        found = weighed_borders(painted, self._edges(), is_small, self.spilled.own)
        path = new_stem(self.spilled.stem.parent).with_suffix(".borders")
        path.write_bytes(labels.take(found[:, :2] - 1).data)
        return path, found[:, 2].searchsorted(np.arange(WEIGHTS + 1))

    def _painted(self, atom_labels: np.ndarray) -> np.ndarray:
        labels = aligned(math.prod(self.spilled.shape), np.int32)
        spare = np.empty(packing.BLOCK_PIXELS, np.uint32)
        packing.paint(self.spilled.packed(), self._repaired(), np.append(atom_labels, np.int32(0)), spare, labels)
        return labels.reshape(self.spilled.shape)

    def _edges(self) -> np.ndarray:
        spilled = self.spilled
        pixels = math.prod(spilled.shape)
        edges = np.empty(pixels * len(steps_of(spilled.shape)), np.uint16)
        packing.unpack_all(
            spilled.packed(), Maps(edges, np.empty(pixels, np.int32), np.empty(spilled.nodes, np.uint32))
        )
        return edges

    def _repaired(self) -> packing.Repaired:
        is_repaired = np.zeros(self.spilled.nodes, bool)
        is_repaired[self.repaired] = True
        return packing.Repaired(self.repaired, is_repaired, self.spilled.atoms)


class Labels:
    """The label of each region, in raster order once `number` has seen every slab."""

    def __init__(self, spills: Sequence[Spilled], merged: Merged, tables: Tables) -> None:
        if merged.regions > MAX_LABELS:
            raise InputError(f"there are {merged.regions:,} regions, and int32 labels end at {MAX_LABELS:,}; lower q")
        self._merged = merged
        self.tables = tables
        moves = merged.walked.moves[merged.walked.moves[:, 0].argsort()]
        self._moves = np.split(moves, moves[:, 0].searchsorted([slab.first_node for slab in merged.slabs[1:]]))
        self.canvases = [
            SlabCanvas(spilled, moves[:, 0].astype(np.int64) - slab.first_node)
            for spilled, slab, moves in zip(spills, merged.slabs, self._moves, strict=True)
        ]
        self._labels = tables.allocate(len(merged.totals), np.int32)  # by region
        self._labels.fill(0)
        self.count = 0

    def number(self, slab: int, atoms_in_order: np.ndarray) -> None:
        self.count = _number(self._regions(slab).take(atoms_in_order), self._labels, self.count)

    def of_atoms(self, slab: int) -> np.ndarray:
        return self._labels.take(self._regions(slab))

    def totals(self, width: int) -> np.ndarray:
        """The first `width` totals of each label, 0 included."""
        totals = self.tables.allocate((self.count + 1) * width, np.int64).reshape(-1, width)
        _by_label(self._merged.totals, self._labels, totals)
        return totals

    def rename(self, table: np.ndarray) -> None:
        look_up(self._labels, table, in_place=True)
        self.count = int(table.max())

    def small_borders(
        self, run: Callable[[Iterator[partial]], Iterator[tuple[Path, np.ndarray]]], small: np.ndarray
    ) -> Iterator[np.ndarray]:
        """In merge order, the two labels of each edge that leaves a region marked in `small`."""
        tables = map(self.of_atoms, range(len(self.canvases)))
        pairs = zip(self.canvases, tables, strict=True)
        files = list(run(partial(SlabCanvas.spill_borders, canvas, table, small[table]) for canvas, table in pairs))
        for weight in range(WEIGHTS):
            for path, starts in files:
                if count := starts[weight + 1] - starts[weight]:
                    yield np.fromfile(path, np.int32, 2 * count, offset=8 * starts[weight]).reshape(-1, 2)
            self.tables.trim()

    def _regions(self, slab: int) -> np.ndarray:
        self.tables.trim()
        regions = self._merged.walked.regions
        first = self._merged.slabs[slab].first_atom
        own = regions[first : first + self.canvases[slab].spilled.atoms]
        return np.concatenate([own, regions[self._moves[slab][:, 1]]])


@tight
def _number(regions: np.ndarray, labels: np.ndarray, count: int) -> int:
    for region in regions:
        if not labels[region]:
            count += 1
            labels[region] = count
    return count


@tight
def _by_label(totals: np.ndarray, labels: np.ndarray, table: np.ndarray) -> None:
    """Unused region numbers have the label 0, whose row means nothing."""
    for column in range(table.shape[1]):
        table[0, column] = 0
    for region in range(len(labels)):
        for column in range(table.shape[1]):
            table[labels[region], column] = totals[region, column]
