"""A tree's cuts and contour map. The CPU's module of this name defines both."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import to_device
from gpuseg.picture import Array


def paint(basins: Array, table: np.ndarray) -> Array:
    labels = cupy.empty_like(basins)
    kernels("painting").launch("paint", basins.size, basins, basins.size, to_device(table), labels)
    return labels


def contours(basins: Array, parents: np.ndarray, levels: np.ndarray) -> Array:
    painted, forest = cupy.empty(basins.shape, np.float64), (to_device(parents), to_device(levels))
    kernels("painting").launch("contours", basins.size, basins, *basins.shape, *forest, painted)
    return painted
