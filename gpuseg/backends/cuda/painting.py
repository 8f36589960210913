"""Tables and a tree's contour map, pixel by pixel."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import to_device
from gpuseg.data.picture import Array


def look_up(labels: Array, table: np.ndarray, in_place: bool = False) -> Array:
    entries = labels if in_place else cupy.empty_like(labels)
    kernels("painting").launch("look_up", labels.size, labels, labels.size, to_device(table), entries)
    return entries


def contours(basins: Array, parents: np.ndarray, levels: np.ndarray) -> Array:
    painted, forest = cupy.empty(basins.shape, np.float64), (to_device(parents), to_device(levels))
    kernels("painting").launch("contours", basins.size, basins, *basins.shape, *forest, painted)
    return painted
