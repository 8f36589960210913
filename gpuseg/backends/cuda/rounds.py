"""Contract the picture in Borůvka rounds. Nothing here waits for the device."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, c_type, kernels, struct
from gpuseg.backends.cuda.transfers import to_device
from gpuseg.levels import Levels
from gpuseg.picture import Array
from gpuseg.sequential.rule import Rule

MOST_NARROW_EDGES = (1 << 24) - 1  # an id and a weight share 32 bits
MOST_NARROW_PIXELS = ((1 << 32) - 1) // 255  # a channel's sum fits 32 bits
MOST_LIST_THREADS = 4096 * BLOCK  # lists are as long as the device says, so their kernels stride


class Forest:
    """The device's arrays for one contraction; kernels/contraction.cu describes them."""

    def __init__(self, levels: Levels, edges: Array, rule: Rule, zero_merges: bool) -> None:
        depth, height, width, channels = levels.values.shape
        self.pixels = pixels = depth * height * width
        self.channels = channels if len(rule.bounds) else 0
        key = np.dtype(np.uint32 if edges.size <= MOST_NARROW_EDGES else np.uint64)
        self.sum = np.dtype(np.uint32 if pixels <= MOST_NARROW_PIXELS or not self.channels else np.uint64)
        self.kernels = kernels(
            "contraction", CHANNELS=self.channels, DIMS=edges.size // pixels, KEY=c_type(key), SUM=c_type(self.sum)
        )
        words = -(-(self.channels + 1) * self.sum.itemsize // 8)
        bounds = to_device(np.concatenate([rule.bounds, np.minimum.accumulate(rule.bounds)], dtype=np.float32))
        self.atoms, folded, target = (cupy.empty(pixels, np.int32) for _ in range(3))
        first, state = cupy.empty(pixels, key), cupy.empty(pixels, np.uint8)
        own, early = (cupy.empty(pixels * words, np.uint64) for _ in range(2))
        seal = cupy.empty(pixels, np.uint64) if self.channels else None
        self._arrays = (
            levels.values,
            levels.mask,
            bounds,
            edges,
            self.atoms,
            folded,
            target,
            first,
            state,
            own,
            early,
            seal,
        )
        settings = pixels, width, height * width, rule.always, rule.adds, zero_merges, len(rule.bounds)
        self.struct = struct(*settings, *self._arrays)

    def contract(self, rounds: int) -> None:
        """Hook for `rounds` rounds. Then `nodes` and `atoms` hold each pixel's, and the hooks are marked."""
        launch, forest, pixels = self.kernels.launch, self.struct, self.pixels
        strided = min(pixels, MOST_LIST_THREADS)
        cores, early, *spare = (cupy.empty(pixels, np.int32) for _ in range(4))
        lengths = cupy.zeros(3 * rounds + 1, np.uint32)  # each round's cores, early pieces and live nodes; the atoms
        live = live_length = None

        launch("seed", pixels, forest)
        launch("jump", pixels, forest, None, None)
        for done in range(rounds):
            following, counts = spare[done % 2], lengths[3 * done :]
            launch("earliest", pixels, forest)
            launch("gather", strided, forest, live, live_length, cores, early, following, counts)
            if self.channels:
                launch("spread", strided, forest, early, counts[1:])
            launch("collapse", strided, forest, cores, early, following, counts, int(done + 1 < rounds))
            launch("jump", strided, forest, cores, counts)
            live, live_length = following, counts[2:]

        self.live, self.atom_cores, self.nodes, self.node_atoms = live, cores, early, spare[rounds % 2].view(np.uint32)
        self.sizes = lengths[-2:]  # of the nodes and the atoms
        launch("number", strided, forest, live, live_length, cores, lengths[-1:])
        launch("resolve", pixels, forest, self.nodes, self.node_atoms)

    def describe(self, piece_ids: Array, atoms: int) -> tuple[Array, Array, Array]:
        """The cores' totals, and the pieces' atoms and totals."""
        pieces, width = len(piece_ids), self.channels + 1
        cores = cupy.empty((atoms, width), self.sum)
        owners, totals = cupy.empty(pieces, np.uint32), cupy.empty(pieces * width, np.uint16)
        self.kernels.launch("describe_cores", atoms, self.struct, self.atom_cores, cores, atoms)
        self.kernels.launch(
            "describe_pieces", pieces, self.struct, self.live, self.nodes, piece_ids, owners, totals, pieces
        )
        return cores, owners, totals
