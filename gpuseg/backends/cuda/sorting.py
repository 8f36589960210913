"""List the edges between owners, and the hooks, in merge order."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.data.picture import Array
from gpuseg.sequential.contraction import WEIGHTS

BINS = 2 * WEIGHTS
WARP = 32
SMALLEST_SPAN = 1024
MOST_SPANS = 8192


class EdgeSort:
    """The sort has two steps, since only the first can tell how long the lists are.

    The first runs here, and writes to `starts` where each bin starts in one list: WEIGHTS bins of edges between
    owners, as many of hooks, then the end. With `wanted`, only edges that leave a wanted owner are listed.
    """

    def __init__(
        self, edges: Array, owners: Array, shape: tuple[int, ...], starts: Array, wanted: Array | None = None
    ) -> None:
        self.edges = edges
        self.owners = owners
        self.starts = starts
        self.launch = kernels("sort", DIMS=edges.size // owners.size).launch
        span = max(-(-edges.size // (MOST_SPANS * WARP)) * WARP, SMALLEST_SPAN)
        spans = -(-edges.size // span)
        self.spans = edges.size, span, spans
        self.steps = shape[2], shape[1] * shape[2]
        self.counts = cupy.empty(BINS * (spans + 1), np.uint32)
        self.launch("count_marked", spans * WARP, edges, owners, wanted, self.counts, *self.spans, *self.steps)
        self.launch("scan_bins", BINS * BLOCK, self.counts, spans)
        self.launch("scan_totals", BLOCK, self.counts, starts, spans)

    def place(self, ids: Array, pairs: Array) -> None:
        """Write the list, and the two owners of each edge between owners."""
        self.launch("place_marked", self.spans[2] * WARP, self.edges, self.counts, self.starts, ids, *self.spans)
        self.launch("describe_edges", len(pairs) // 2, ids, self.owners, pairs, len(pairs) // 2, *self.steps)
