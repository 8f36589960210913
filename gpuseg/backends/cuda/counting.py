"""Each region's histograms, co-occurrence matrices and moments. The CPU's module of this name defines them."""

from typing import Any

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array


def histograms(labels: Array, count: int, values: Array, cells: np.ndarray, bins: int, factor: int = 1) -> np.ndarray:
    arguments = *labels.shape, values, values.shape[3], factor, to_device(cells), len(cells), bins
    return _summed("histograms", labels, (count, len(cells), bins), *arguments)


def cooccurrences(labels: Array, count: int, values: Array, cells: np.ndarray, bins: int, axes: int) -> np.ndarray:
    arguments = *labels.shape, values, axes, to_device(cells), len(cells), bins
    return _summed("cooccurrences", labels, (count, len(cells), bins * bins), *arguments)


def moments(labels: Array, count: int, values: Array) -> np.ndarray:
    return _summed("moments", labels, (count, values.shape[3], 2), labels.size, values, values.shape[3])


def interpolated(labels: Array, count: int, grid: Array, places: np.ndarray, blend: int) -> np.ndarray:
    arguments = *labels.shape, grid, *grid.shape[1:], to_device(places), blend
    return _summed("interpolated", labels, (count, 1, grid.shape[3]), *arguments)


def _summed(kernel: str, labels: Array, shape: tuple[int, int, int], *arguments: Any) -> np.ndarray:
    table = cupy.zeros(shape, np.int64)
    kernels("counting").launch(kernel, labels.size, labels, *arguments, table)
    return fetch(table)[0]
