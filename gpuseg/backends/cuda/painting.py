"""Tables, runs, a tree's contour map, and the markers in its basins, pixel by pixel."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import c_type, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.backends.interface.trees import NO_MARKER
from gpuseg.data.flat_runs import FlatRuns
from gpuseg.data.picture import Array


def look_up(labels: Array, table: np.ndarray, in_place: bool = False) -> Array:
    entries = labels if in_place else cupy.empty_like(labels)
    kernels("painting").launch("look_up", labels.size, labels, labels.size, to_device(table), entries)
    return entries


def from_runs(runs: FlatRuns) -> Array:
    labels = cupy.empty(int(runs.start[-1]), np.int32)
    start, label = map(to_device, runs)
    kernels("painting").launch("from_runs", labels.size, start, label, len(label), labels, labels.size)
    return labels


def contours(basins: Array, parents: np.ndarray, levels: np.ndarray) -> Array:
    painted = cupy.empty(basins.shape, np.float64)
    forest = to_device(parents), to_device(levels)
    kernels("painting").launch("contours", basins.size, basins, *basins.shape, *forest, painted)
    return painted


def marker_range(basins: Array, count: int, markers: Array) -> np.ndarray:
    extremes = cupy.zeros((2, count + 1), np.uint64)
    extremes[0].fill(NO_MARKER)
    module = kernels("painting", MARKER=c_type(markers.dtype))
    module.launch("marker_range", basins.size, basins, markers, basins.size, extremes[0], extremes[1])
    return fetch(extremes)[0]


def pixels_in(basins: Array, chosen: np.ndarray) -> np.ndarray:
    return cupy.flatnonzero(look_up(basins, chosen.astype(np.int32))).get()
