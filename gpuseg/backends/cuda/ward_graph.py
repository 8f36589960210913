"""From pixels to Ward's graph: the sums of each basin, and the borders between basins."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import fetch
from gpuseg.data.picture import Array
from gpuseg.data.ward import INTENSITIES, BasinGraph


def graph(labels: Array, count: int, values: Array, edges: Array, faces: tuple[int, ...]) -> BasinGraph:
    """It waits once, for the number of rows of borders."""
    launch = kernels("ward_basins", CHANNELS=values.shape[-1]).launch
    sums = cupy.zeros((count + 1, INTENSITIES + values.shape[-1]), np.int64)
    launch("add_up", labels.size, labels, *labels.shape, values, sums)

    dims = edges.size // labels.size
    totals = cupy.zeros((len(labels) if dims == 2 else 1, 2), np.int64)
    source = labels, *labels.shape, edges, dims, *faces
    counted, listed = cupy.zeros((2, 1), np.uint32)
    launch("list_borders", labels.size, *source, None, counted, totals)
    rows = cupy.empty((int(fetch(counted)[0][0]), 2), np.int64)
    if len(rows):
        launch("list_borders", labels.size, *source, rows, listed, None)
    return BasinGraph(sums, rows, totals)
