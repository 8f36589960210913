"""Contract the picture in Borůvka rounds."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, StreamSlot, c_type, kernels
from gpuseg.backends.cuda.sorting import BINS
from gpuseg.backends.cuda.transfers import fetch
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.jit import jit
from gpuseg.sequential.contraction import Halo, own_pixels
from gpuseg.sequential.rule import CELLS_PER_OCTAVE, PSIS, Rule

MOST_NARROW_EDGES = (1 << 24) - 1  # an id and a weight share 32 bits
MOST_NARROW_PIXELS = ((1 << 32) - 1) // 255  # a channel's sum fits 32 bits
BLOCKS_PER_PROCESSOR = 48  # the kernels stride, so that the graph does not depend on the picture's size
LISTS = 3
STRUCT_WORDS, SUMMARY_WORDS, BOUND_WORDS = 32, 320, 32 * CELLS_PER_OCTAVE  # of 64 bits

# The members of the kernels' struct Forest, in its order. Each is one word, and a test checks their places.
MEMBERS = (
    *("pixels", "width", "plane", "always", "adds", "zero_merges", "cells", "own_start", "own_stop"),
    *("intensities", "mask", "edges"),
    *("component", "folded", "target", "first", "state", "records", "seal", "cores", "early", "even_live", "odd_live"),
    *("nodes", "node_atoms", "lengths", "bounds"),
)


class Forest:
    """Hook for some rounds, fill `nodes` and `node_atoms`, and mark the hooks in `edges`.

    kernels/contraction.cu describes the arrays.
    """

    def __init__(
        self,
        slot: StreamSlot,
        intensities: Intensities,
        edges: Array,
        rule: Rule,
        zero_merges: bool,
        halo: Halo,
        rounds: int,
        nodes: Array,
        node_atoms: Array,
    ) -> None:
        _, height, width, _ = intensities.values.shape
        pixels = nodes.size
        own = own_pixels(intensities.values.shape, halo)
        self.rounds = rounds
        self.channels = rule.channels
        key = np.dtype(np.uint32 if edges.size <= MOST_NARROW_EDGES else np.uint64)
        self.sum = np.dtype(np.uint32 if pixels <= MOST_NARROW_PIXELS or not self.channels else np.uint64)
        self.kernels = kernels(
            "contraction", CHANNELS=self.channels, DIMS=edges.size // pixels, KEY=c_type(key), SUM=c_type(self.sum)
        )
        words = -(-(self.channels + 1) * self.sum.itemsize // 8)
        indices = "component", "folded", "target", "cores", "early", "even_live", "odd_live"
        self._arrays = {name: cupy.empty(pixels, np.int32) for name in indices} | {
            "first": cupy.empty(pixels, key),
            "state": cupy.empty(pixels, np.uint8),
            "records": cupy.empty(pixels * 2 * words, np.uint64),
            "seal": cupy.empty(pixels, np.uint64) if self.channels else None,
            "intensities": intensities.values,
            "mask": intensities.mask,
            "edges": edges,
            "nodes": nodes,
            "node_atoms": node_atoms,
        }
        self.atoms = self._arrays["component"]  # each pixel's atom, once the kernels have run

        # Every call to the device costs more than a small copy, so one upload carries all the small things.
        if Forest not in slot.kept:
            block = cupy.empty(STRUCT_WORDS + SUMMARY_WORDS + BOUND_WORDS, np.int64)
            slot.kept[Forest] = block, block[STRUCT_WORDS:][:SUMMARY_WORDS].view(np.uint32)
        self.struct, self.summary = slot.kept[Forest]
        bounds = rule.bounds[:BOUND_WORDS]  # those of a picture in slabs go on, to sizes that no slab has
        members = {name: 0 if array is None else array.data.ptr for name, array in self._arrays.items()} | {
            **{"pixels": pixels, "width": width, "plane": height * width, "cells": len(bounds)},
            **{"always": rule.always, "adds": rule.kind == PSIS, "zero_merges": zero_merges},
            **{"own_start": own.start, "own_stop": own.stop},
            "lengths": self.summary.data.ptr + 4 * (BINS + 1),
            "bounds": self.summary.data.ptr + self.summary.nbytes,
        }
        block = np.zeros(STRUCT_WORDS + SUMMARY_WORDS + len(bounds), np.int64)
        block[: len(MEMBERS)] = [members[name] for name in MEMBERS]
        _write_bounds(bounds, block[STRUCT_WORDS + SUMMARY_WORDS :].view(np.float32))
        self.struct[: len(block)].set(block)
        self.kernels.function("seed")  # compile now: a capture must be brief, as a device-wide wait elsewhere spoils it
        slot.run_graph((self.kernels, rounds), lambda: self._launch(slot.processors * BLOCKS_PER_PROCESSOR * BLOCK))

    def _launch(self, threads: int) -> None:
        def launch(kernel: str, *arguments: int) -> None:
            self.kernels.launch(kernel, threads, self.struct, *arguments)

        last = self.rounds - 1
        launch("seed")
        launch("jump_pixels")
        for number in range(self.rounds):
            launch("earliest", number)
            launch("gather", number)
            if self.channels:
                launch("spread", number)
            launch("collapse", number, int(number < last))
            if number < last:
                launch("jump", number)
        launch("number", last)
        launch("resolve")
        if self.channels:
            launch("mark_hooks", last)

    def counts(self) -> tuple[np.ndarray, int, int]:
        """What a sort wrote to the start of `summary`, and the counts of nodes and atoms. It waits for the device."""
        (summary,) = fetch(self.summary)
        return (
            summary[: BINS + 1].astype(np.int64),
            int(summary[BINS + 1 + LISTS * self.rounds]),
            int(summary[BINS + 1]),
        )

    def describe(self, piece_ids: Array, piece_atoms: Array, piece_totals: Array, cores: Array) -> None:
        pieces = len(piece_ids)
        atoms = len(cores) // (self.channels + 1)
        arguments = self.struct, self.rounds - 1, piece_ids, piece_atoms, piece_totals, pieces, cores, atoms
        self.kernels.launch("describe", max(pieces, atoms), *arguments)


@jit
def _write_bounds(bounds: np.ndarray, both: np.ndarray) -> None:
    least = np.inf
    for cell in range(len(bounds)):
        least = min(least, bounds[cell])
        both[cell], both[len(bounds) + cell] = bounds[cell], least
