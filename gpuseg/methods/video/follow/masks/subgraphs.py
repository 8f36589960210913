"""Products and connected components on the part of a frame's superpixel graph that lies around one object."""

import numpy as np
from scipy.sparse import csr_array

from gpuseg.runtime.jit import jit


@jit
def in_box(places: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    rows = np.empty(len(places), np.int64)
    count = 0
    for row in range(len(places)):
        if low[1] <= places[row, 1] <= high[1]:
            rows[count] = row
            count += low[0] <= places[row, 0] <= high[0] and low[2] <= places[row, 2] <= high[2]
    return rows[:count]


def products(matrix: csr_array, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`matrix[rows] @ vector`."""
    return _products(matrix.indptr, matrix.indices, matrix.data, rows, vector)


def components(ties: csr_array, rows: np.ndarray) -> np.ndarray:
    """The connected component of each of the `rows`, among themselves, numbered from 0."""
    return _components(ties.indptr, ties.indices, rows)


@jit
def _products(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    sums = np.zeros(len(rows))
    for index in range(len(rows)):
        for entry in range(starts[rows[index]], starts[rows[index] + 1]):
            sums[index] += weights[entry] * vector[columns[entry]]
    return sums


@jit
def _components(starts: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    unvisited = np.zeros(len(starts), np.int32)  # one more than each one's index in `rows`
    for index in range(len(rows)):
        unvisited[rows[index]] = index + 1
    numbers = np.empty(len(rows), np.int64)
    stack = np.empty(len(rows), np.int64)
    count = 0
    for seed in range(len(rows)):
        if not unvisited[rows[seed]]:
            continue
        unvisited[rows[seed]] = 0
        stack[0] = seed
        height = 1
        while height:
            height -= 1
            row = rows[stack[height]]
            numbers[stack[height]] = count
            for entry in range(starts[row], starts[row + 1]):
                if unvisited[columns[entry]]:
                    stack[height] = unvisited[columns[entry]] - 1
                    unvisited[columns[entry]] = 0
                    height += 1
        count += 1
    return numbers
