"""The borders between regions, and what becomes of them when many regions merge at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import Allocate, shaped
from gpuseg.runtime.jit import jit
from gpuseg.runtime.stages import stage

# The columns of a border's sums. The last two are there only with features or an edge map.
LENGTH, FINE, COARSE, FEATURE_STEP, MAPPED = range(5)
FEATURE_STEP_UNIT = 256
MOST_AT_ONCE = 1 << 19  # borders that a thread joins in memory, on average
PIXELS_PER_BORDER = 16  # as much work, to `threads`

unsigned = cast(Callable[[Any], int], np.uint32)  # such an index needs no test for being negative


class Borders(NamedTuple):
    pairs: np.ndarray  # int32 (borders, 2): distinct, the lower first, in order
    sums: np.ndarray  # int64 (borders, columns). Strengths are summed at both ends of each edge between pixels.


def between(
    basins: Array, count: int, cues: Array, factor: int, backend: Backend, faces: tuple[int, int, int] = (1, 1, 1)
) -> Borders:
    """The borders of the labels in `basins`. An edge along z, y or x counts as often as `faces` says."""
    with stage("borders"):
        rows = backend.adjacency.borders(basins, count, cues, factor, faces)
        halves = np.ascontiguousarray(rows[:, 0]).view(np.int32).reshape(-1, 2)
        return joined(Borders(halves, rows), np.arange(count + 1, dtype=np.int32), rows.shape[1] - 1)


def joined(borders: Borders, owners: np.ndarray, columns: int | None = None, allocate: Allocate = np.empty) -> Borders:
    """The borders that are left when each region becomes its entry in `owners`, with the last `columns` of the sums."""
    count = len(borders.pairs)
    columns = columns or borders.sums.shape[1]
    workers = threads.available(PIXELS_PER_BORDER * count)
    spans = threads.spans(len(owners), max(workers, count // MOST_AT_ONCE))
    join = partial(_join, *borders, owners, columns)
    if len(spans) == 1:
        return Borders(*join(*spans[0]))
    pairs = shaped(allocate, np.int32, count, 2)
    sums = shaped(allocate, np.int64, count, columns)
    used = 0
    for first in range(0, len(spans), workers):
        for own_pairs, own_sums in threads.each(lambda span: join(*span), spans[first : first + workers]):
            pairs[used : used + len(own_pairs)] = own_pairs
            sums[used : used + len(own_pairs)] = own_sums
            used += len(own_pairs)
    return Borders(pairs[:used], sums[:used])


@jit
def sorted_by_first(rows: np.ndarray, least: int, stop: int) -> np.ndarray:
    """A stable counting sort of rows of three. The key moves to the end, so that another call sorts by the next."""
    places = np.zeros(stop - least + 1, np.int32)
    result = np.empty_like(rows)
    for row in range(len(rows)):
        places[unsigned(rows[row, 0] - least + 1)] += 1
    for key in range(stop - least):
        places[key + 1] += places[key]
    for row in range(len(rows)):
        key = unsigned(rows[row, 0] - least)
        place = unsigned(places[key])
        result[place, 0], result[place, 1], result[place, 2] = rows[row, 1], rows[row, 2], rows[row, 0]
        places[key] += 1
    return result


@jit
def _join(
    pairs: np.ndarray, sums: np.ndarray, owners: np.ndarray, columns: int, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Those whose lower owner lies in the span."""
    rows = np.empty((len(pairs) + 1, 3), np.int32)
    count = 0
    for border in range(len(pairs)):  # without a branch, which would be mispredicted
        one, other = owners[unsigned(pairs[border, 0])], owners[unsigned(pairs[border, 1])]
        lower = min(one, other)
        free = np.uint64(count)
        rows[free, 0] = max(one, other)
        rows[free, 1] = lower
        rows[free, 2] = border
        count += (one != other) & (start <= lower) & (lower < stop)
    rows = sorted_by_first(sorted_by_first(rows[:count], start, len(owners)), start, stop)

    new_pairs = np.empty((count, 2), np.int32)
    new_sums = np.zeros((count, columns), np.int64)
    last = -1
    previous = -1
    skipped = sums.shape[1] - columns
    for row in range(count):
        border = unsigned(rows[row, 0])
        higher = rows[row, 1]
        lower = rows[row, 2]
        key = np.int64(lower) << 32 | higher
        last += key != previous
        previous = key
        new_pairs[np.uint64(last), 0], new_pairs[np.uint64(last), 1] = lower, higher
        for column in range(columns):
            new_sums[np.uint64(last), column] += sums[border, np.uint64(skipped + column)]
    return new_pairs[: last + 1], new_sums[: last + 1]
