"""Overlaps between label frames, on runs of equal labels: a frame has some fifty times fewer runs than pixels."""

import numpy as np

from gpuseg.data.flat_runs import FlatRuns, find_runs, most_runs
from gpuseg.runtime import threads
from gpuseg.runtime.jit import inline, jit

_CACHE_BITS = 12
_EASE = 8  # a pixel is so little work here that a thread needs this many times the usual share


def encode(labels: np.ndarray) -> FlatRuns:
    """The form in which the other functions take a flat `int32` frame."""
    return _in_parts(labels, labels.size)


def runs_on_host(labels: np.ndarray) -> FlatRuns | None:
    most = most_runs(labels.size)
    runs = _in_parts(labels, most + 1)  # a part's first run may be the last of the part before
    return runs if len(runs.label) <= most else None


def _in_parts(labels: np.ndarray, most: int) -> FlatRuns:
    """`find_runs`, on several threads."""

    def part(first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        start, label = find_runs(labels[first:end], min(most, end - first))
        goes_on = int(first > 0 and labels[first - 1] == labels[first])  # a run of the part before
        return start[goes_on:-1] + np.int32(first), label[goes_on:]

    starts, found = zip(*threads.split(part, labels.size, labels.size // _EASE), strict=True)
    return FlatRuns(np.concatenate([*starts, np.array([labels.size], np.int32)]), np.concatenate(found))


def overlaps(current: FlatRuns, previous: FlatRuns | None) -> tuple[np.ndarray, np.ndarray]:
    """Keys `label << 32 | previous label`, in any order and possibly repeated, and the pixels that each covers."""
    before = previous or FlatRuns(current.start[[0, -1]], np.zeros(1, np.int32))
    runs = current.label.size
    parts = threads.split(lambda first, last: _count_pairs(*current, *before, first, last), runs, runs * 4)
    keys, counts = zip(*parts, strict=True)
    return np.concatenate(keys), np.concatenate(counts)


def relabel(current: FlatRuns, names: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, FlatRuns]:
    """Replace each of the sorted `names` by its id. Gives the flat frame, and a private copy for `overlaps`."""
    frame = np.empty(current.start[-1], np.int32)
    renamed = FlatRuns(current.start, np.empty_like(current.label))
    threads.split(
        lambda first, last: _paint(*current, names, ids, first, last, renamed.label, frame),
        current.label.size,
        frame.size // _EASE,
    )
    return frame, renamed


@inline
def _count_at_most(values: np.ndarray, value: int) -> int:
    low, high = 0, values.size
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@jit
def _count_pairs(
    start: np.ndarray, label: np.ndarray, old_start: np.ndarray, old_label: np.ndarray, run: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """Walk both lists of runs together. A small cache finds nearly all repeats, and a miss only repeats a key."""
    at = start[run]
    old = _count_at_most(old_start, at) - 1
    capacity = last - run + _count_at_most(old_start, start[last]) - old
    keys = np.empty(capacity, np.int64)
    counts = np.empty(capacity, np.int32)
    cache = np.zeros(1 << _CACHE_BITS, np.uint32)
    keys[0] = np.int64(label[run]) << 32 | old_label[old]
    counts[0] = 0
    found = 1
    while run < last:
        key = np.int64(label[np.uint64(run)]) << 32 | old_label[np.uint64(old)]
        slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _CACHE_BITS)
        if keys[cache[slot]] != key:
            keys[found] = key
            counts[found] = 0
            cache[slot] = found
            found += 1
        end = start[np.uint64(run + 1)]
        old_end = old_start[np.uint64(old + 1)]
        counts[cache[slot]] += min(end, old_end) - at
        at = min(end, old_end)
        run += end == at
        old += old_end == at
    return keys[:found], counts[:found]


@jit
def _paint(
    start: np.ndarray,
    label: np.ndarray,
    names: np.ndarray,
    ids: np.ndarray,
    first: int,
    last: int,
    renamed: np.ndarray,
    frame: np.ndarray,
) -> None:
    for run in range(first, last):
        index = np.int64(label[run]) - names[0]  # right whenever the labels are consecutive
        if index >= names.size or names[index] != label[run]:
            index = _count_at_most(names, label[run]) - 1
        renamed[run] = identity = ids[index]
        for pixel in range(np.uint64(start[run]), np.uint64(start[run + 1])):
            frame[pixel] = identity
