"""The edges that cross from one region to another, with their weights."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import fetch
from gpuseg.data.picture import Array


def crossings(labels: Array, edges: Array) -> np.ndarray:
    found, length = cupy.empty(edges.size, np.int64), cupy.zeros(1, np.uint32)
    arguments = labels, labels.size, *labels.shape[1:], edges, edges.size // labels.size, found, length
    kernels("crossings").launch("list_crossings", labels.size, *arguments)
    return cupy.sort(found[: int(fetch(length)[0][0])]).get()
