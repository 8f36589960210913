"""List the edges between owners, and the hooks, in merge order."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.backends.cuda.transfers import fetch
from gpuseg.picture import Array
from gpuseg.sequential.contraction import WEIGHTS

BINS = 2 * WEIGHTS
WARP = 32
SMALLEST_SPAN, MOST_SPANS = 1024, 8192


class Sorted(NamedTuple):
    starts: np.ndarray  # as in `Lists`
    ids: Array  # of the edges between owners, then of the hooks
    pairs: Array  # the two owners of each edge between them


def sort_edges(edges: Array, owners: Array, shape: tuple[int, ...], wanted: Array | None = None) -> Sorted:
    """With `wanted`, list only the edges that leave a wanted owner. It waits for the device, to size the lists."""
    module = kernels("sort", DIMS=edges.size // owners.size)
    span = max(-(-edges.size // (MOST_SPANS * WARP)) * WARP, SMALLEST_SPAN)
    spans, steps = -(-edges.size // span), (shape[2], shape[1] * shape[2])
    counts, totals, starts = (cupy.empty(size, np.uint32) for size in (BINS * spans, BINS, BINS + 1))
    module.launch("count_marked", spans * WARP, edges, owners, wanted, counts, edges.size, span, spans, *steps)
    module.launch("scan_bins", BINS * BLOCK, counts, totals, spans)
    module.launch("scan_totals", BLOCK, totals, starts)

    offsets = fetch(starts)[0].astype(np.int64)
    between, listed = int(offsets[WEIGHTS]), int(offsets[BINS])
    ids, pairs = cupy.empty(listed, np.uint32), cupy.empty(2 * between, np.uint32)
    module.launch("place_marked", spans * WARP, edges, counts, starts, ids, edges.size, span, spans)
    module.launch("describe_edges", between, ids, owners, pairs, between, *steps)
    return Sorted(np.array([offsets[: WEIGHTS + 1], offsets[WEIGHTS:] - between]), ids, pairs)
