"""The product of a sparse matrix and a dense one, which pools features over regions."""

import numpy as np

from gpuseg.data.sparse import SparseRows
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, tight

PRODUCTS_PER_PIXEL = 16  # as much work, to `threads`


def weighted_sums(matrix: SparseRows, cells: np.ndarray) -> np.ndarray:
    """`matrix @ cells`, in the cells' floating type. Each sum is made in float64, in the order of the entries."""
    channels = cells.shape[1]
    sums = np.empty((len(matrix.starts) - 1, channels), cells.dtype)
    work = len(matrix.weights) * channels // PRODUCTS_PER_PIXEL
    threads.split(lambda *span: _sum_rows(*matrix, flat(cells), np.empty(channels), sums, *span), len(sums), work)
    return sums


@tight
def _sum_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    total: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    channels = len(total)
    for row in range(start, stop):
        for channel in range(channels):
            total[channel] = 0
        for entry in range(starts[row], starts[row + 1]):
            cell = cells[columns[entry] * channels :]
            weight = weights[entry]
            for channel in range(channels):
                total[channel] += weight * cell[channel]
        for channel in range(channels):
            sums[row, channel] = total[channel]
