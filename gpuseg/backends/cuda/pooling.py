"""The product of a sparse matrix and a dense one. The CPU's module of this name defines it."""

import cupy

from gpuseg.backends.cuda.runtime import c_type, kernels
from gpuseg.backends.cuda.transfers import to_device
from gpuseg.data.picture import Array
from gpuseg.data.sparse import SparseRows


def weighted_sums(matrix: SparseRows, cells: Array) -> Array:
    sums = cupy.empty((len(matrix.starts) - 1, cells.shape[1]), cells.dtype)
    kernel = kernels("pooling", REAL=c_type(cells.dtype))
    kernel.launch("weighted_sums", sums.size, *map(to_device, matrix), cells, *sums.shape, sums)
    return sums
