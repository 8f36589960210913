"""Contract the picture in Borůvka rounds."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, Lane, c_type, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.levels import Levels
from gpuseg.picture import Array
from gpuseg.sequential.rule import Rule

MOST_NARROW_EDGES = (1 << 24) - 1  # an id and a weight share 32 bits
MOST_NARROW_PIXELS = ((1 << 32) - 1) // 255  # a channel's sum fits 32 bits
BLOCKS_PER_PROCESSOR = 48  # the kernels stride, so that the graph does not depend on the picture's size
LISTS = 3


class Forest:
    """Hook for some rounds, fill `nodes` and `node_atoms`, and mark the hooks in `edges`.

    kernels/contraction.cu describes the arrays.
    """

    def __init__(
        self,
        lane: Lane,
        levels: Levels,
        edges: Array,
        rule: Rule,
        zero_merges: bool,
        rounds: int,
        nodes: Array,
        node_atoms: Array,
    ) -> None:
        _, height, width, channels = levels.values.shape
        pixels, self.rounds = nodes.size, rounds
        self.channels = channels if len(rule.bounds) else 0
        key = np.dtype(np.uint32 if edges.size <= MOST_NARROW_EDGES else np.uint64)
        self.sum = np.dtype(np.uint32 if pixels <= MOST_NARROW_PIXELS or not self.channels else np.uint64)
        self.kernels = kernels(
            "contraction", CHANNELS=self.channels, DIMS=edges.size // pixels, KEY=c_type(key), SUM=c_type(self.sum)
        )
        words = -(-(self.channels + 1) * self.sum.itemsize // 8)
        bounds = to_device(np.concatenate([rule.bounds, np.minimum.accumulate(rule.bounds)], dtype=np.float32))
        self.atoms, folded, target, *lists = (cupy.empty(pixels, np.int32) for _ in range(7))
        first, state = cupy.empty(pixels, key), cupy.empty(pixels, np.uint8)
        records = cupy.empty(pixels * 2 * words, np.uint64)
        seal = cupy.empty(pixels, np.uint64) if self.channels else None
        self.lengths = cupy.zeros(1 + LISTS * rounds, np.uint32)

        inputs = levels.values, levels.mask, bounds, edges
        self._arrays = (
            *inputs,
            self.atoms,
            folded,
            target,
            first,
            state,
            records,
            seal,
            *lists,
            self.lengths,
            nodes,
            node_atoms,
        )
        settings = pixels, width, height * width, rule.always, rule.adds, zero_merges, len(rule.bounds)
        fields = np.array([*settings, *(0 if array is None else array.data.ptr for array in self._arrays)], np.int64)
        if Forest not in lane.kept:
            lane.kept[Forest] = cupy.empty(len(fields), np.int64)
        self.struct = lane.kept[Forest]
        self.struct.set(fields)
        lane.run_graph((self.kernels, rounds), lambda: self._launch(lane.processors * BLOCKS_PER_PROCESSOR * BLOCK))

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

    def counts(self) -> tuple[int, int]:
        """Of the nodes and the atoms. It waits for the device."""
        (lengths,) = fetch(self.lengths)
        return int(lengths[-1]), int(lengths[0])

    def describe(self, piece_ids: Array, atoms: int) -> tuple[Array, Array, Array]:
        """The cores' totals, and the pieces' atoms and totals."""
        pieces, width = len(piece_ids), self.channels + 1
        cores = cupy.empty((atoms, width), self.sum)
        owners, totals = cupy.empty(pieces, np.uint32), cupy.empty(pieces * width, np.uint16)
        arguments = self.struct, self.rounds - 1, piece_ids, owners, totals, pieces, cores, atoms
        self.kernels.launch("describe", max(pieces, atoms), *arguments)
        return cores, owners, totals
