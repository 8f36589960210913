"""A picture at half its resolution, and labels brought back from there."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.data.picture import Array


def halve(values: Array, strides: tuple[int, ...]) -> Array:
    *shape, channels = values.shape
    grid = [-(-length // stride) for length, stride in zip(shape, strides, strict=True)]
    halved = cupy.empty((*grid, channels), np.uint8)
    kernels("halving").launch("halve", halved.size, values, *shape, channels, *strides, halved, *grid)
    return halved


def enlarge(labels: Array, edges: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    enlarged = cupy.empty(shape, np.int32)
    arguments = labels, *labels.shape[1:], edges, edges.size // enlarged.size, *strides, enlarged, *shape
    kernels("halving").launch("enlarge", enlarged.size, *arguments)
    return enlarged
