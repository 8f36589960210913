"""Overlaps between label frames. The CPU's module of this name defines each step."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels, synchronize
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.flat_runs import FlatRuns, most_runs
from gpuseg.data.picture import Array
from gpuseg.data.runs import run_starts

_EMPTY = -1
_FEWEST_SLOTS = 1 << 10


class Ids(NamedTuple):
    frame: Array
    regions: int


def encode(labels: Array) -> Array:
    return labels


def runs_on_host(labels: Array) -> FlatRuns | None:
    on_device = run_starts(labels.reshape(1, -1), cupy)
    if len(on_device) > most_runs(labels.size):
        return None
    starts, found = fetch(on_device.astype(np.int32), labels.take(on_device))
    return FlatRuns(np.append(starts, np.int32(labels.size)), np.array(found))  # copies, which free the pinned memory


def overlaps(current: Array, previous: Ids | None) -> tuple[np.ndarray, np.ndarray]:
    before, count = previous or (None, 0)
    slots = max(8 << count.bit_length(), _FEWEST_SLOTS)  # a region overlaps about three of the frame before
    while True:
        table = cupy.full(slots, _EMPTY, np.int64), cupy.zeros(slots + 1, np.int32)
        kernels("tracking").launch("count_overlaps", current.size, current, before, current.size, *table, slots)
        keys, counts = fetch(*table)
        if not counts[slots]:
            used = np.flatnonzero(keys != _EMPTY)
            return keys[used], counts[used]
        slots *= 4


def relabel(current: Array, names: np.ndarray, ids: np.ndarray) -> tuple[Array, Ids]:
    table = to_device(np.concatenate([names, ids]))
    frame = cupy.empty_like(current)
    copy = cupy.empty_like(current)
    kernels("tracking").launch("rename_labels", current.size, current, current.size, table, names.size, frame, copy)
    synchronize()  # `current` may be the source's own tensor, which it is about to refill
    return frame, Ids(copy, names.size)
