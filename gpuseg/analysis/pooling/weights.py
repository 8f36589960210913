"""The share of each cell of a coarse grid in each region's mean, were the grid enlarged to the labels' size.

Linear interpolation's weights are fractions with one denominator, so they are summed exactly, as whole numbers.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.data.sparse import SparseRows
from gpuseg.runtime.jit import inline, jit


class Axis(NamedTuple):
    """Where each pixel lies between two cells. The weights of the two add up to `whole`."""

    lower: np.ndarray  # the cell at or before the pixel
    upper_weights: np.ndarray  # those of the cell after that, summed over all earlier pixels; one more than the pixels
    ends: np.ndarray  # the first pixel with a later lower cell
    cells: int
    whole: int


def pooling_weights(
    starts: np.ndarray, rows: np.ndarray, count: int, shape: tuple[int, ...], grid: tuple[int, ...]
) -> SparseRows:
    """A matrix of `count` rows, with a column for each cell of the `grid`. Each row adds up to 1, or is empty.

    `starts` are those of the runs of labels of the `shape`, and `rows` says to which row each run belongs, or is -1.
    Both shapes have three axes.
    """
    axes = [_axis(pixels, cells) for pixels, cells in zip(shape, grid, strict=True)]
    return SparseRows(*_weights(starts, *_by_row(rows.astype(np.int64, copy=False), count), *axes))


def _axis(pixels: int, cells: int) -> Axis:
    whole = 2 * pixels if cells > 1 else 1
    places = np.clip((2 * np.arange(pixels) + 1) * cells - pixels, 0, (cells - 1) * whole)  # centre to centre
    lower, upper_weights = np.divmod(places, whole)
    return Axis(lower, np.append(0, np.cumsum(upper_weights)), np.searchsorted(lower, lower, "right"), cells, whole)


@jit
def _by_row(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the runs in the order of their rows, and where each row starts among them."""
    firsts = np.zeros(count + 2, np.int64)
    for row in rows:
        if row >= 0:
            firsts[row + 2] += 1
    for row in range(count):
        firsts[row + 2] += firsts[row + 1]
    order = np.empty(firsts[count + 1], np.int64)
    for run in range(len(rows)):
        if rows[run] >= 0:
            order[firsts[rows[run] + 1]] = run
            firsts[rows[run] + 1] += 1
    return order, firsts[: count + 1]


@jit
def _weights(
    starts: np.ndarray, order: np.ndarray, firsts: np.ndarray, slices: Axis, lines: Axis, across: Axis
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sums = np.zeros(slices.cells * lines.cells * across.cells, np.int64)
    touched = np.empty(len(sums), np.int64)
    row_starts = np.zeros(len(firsts), np.int64)
    columns = np.empty(0, np.int64)
    weights = np.empty(0)
    for row in range(len(firsts) - 1):
        used = np.int64(0)
        for run in order[firsts[row] : firsts[row + 1]]:
            used = _add_run(starts[run], starts[run + 1], slices, lines, across, sums, touched, used)
        first = row_starts[row]
        row_starts[row + 1] = first + used
        if first + used > len(columns):
            columns = _grown(columns, 2 * (first + used))
            weights = _grown(weights, 2 * (first + used))
        total = 0.0
        for entry in range(used):
            total += sums[touched[entry]]
        for entry in range(used):
            columns[first + entry] = touched[entry]
            weights[first + entry] = sums[touched[entry]] / total
            sums[touched[entry]] = 0
    return row_starts, columns[: row_starts[-1]], weights[: row_starts[-1]]


@jit
def _grown(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty(length, array.dtype)
    for index in range(len(array)):
        longer[index] = array[index]
    return longer


@inline
def _add_run(
    start: int,
    stop: int,
    slices: Axis,
    lines: Axis,
    across: Axis,
    sums: np.ndarray,
    touched: np.ndarray,
    used: np.int64,
) -> np.int64:
    """Add a run's weights to the cells' `sums`. The first `used` of `touched` are the cells that have any."""
    line, left = divmod(start, len(across.lower))
    z, y = divmod(line, len(lines.lower))
    right = left + stop - start
    for upper_z in range(2):
        for upper_y in range(2):
            line_weight = _weight(slices, z, z + 1, upper_z) * _weight(lines, y, y + 1, upper_y)
            first_cell = ((slices.lower[z] + upper_z) * lines.cells + lines.lower[y] + upper_y) * across.cells
            x = left
            while line_weight and x < right:
                end = min(across.ends[x], right)
                for upper_x in range(2):
                    weight = line_weight * _weight(across, x, end, upper_x)
                    if weight:
                        cell = first_cell + across.lower[x] + upper_x
                        if not sums[cell]:
                            touched[used] = cell
                            used += 1
                        sums[cell] += weight
                x = end
    return used


@inline
def _weight(axis: Axis, start: int, stop: int, upper: int) -> int:
    """Of the upper cell or the lower, summed over pixels that lie between the same two."""
    weight = axis.upper_weights[stop] - axis.upper_weights[start]
    return weight if upper else (stop - start) * axis.whole - weight
