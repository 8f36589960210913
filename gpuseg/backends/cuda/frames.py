"""Hand a stream's frames to other threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import cupy
import numpy as np

from gpuseg.backends.cuda.rounds import MOST_NARROW_EDGES
from gpuseg.backends.cuda.runtime import current_device, device_errors, own_stream, synchronize, working_on
from gpuseg.backends.cuda.transfers import is_staged, staged
from gpuseg.data.picture import Array, Picture, device_of

MOST_STACKED = 16  # frames
LARGEST_STACK = 1 << 26  # bytes

Label = Callable[[Picture], list[Array]]
Job = Callable[[], list[Array]]


class Stack:
    """Host frames of one shape and type, in pinned memory. Launching costs as much for them all as for one."""

    def __init__(self, first: Picture) -> None:
        self._capacity = min(
            MOST_NARROW_EDGES // (2 * first.pixels), LARGEST_STACK // first.values.nbytes, MOST_STACKED
        )
        self._kind = first.values.shape, first.values.dtype
        self._frames: list[Picture] = []

    @property
    def full(self) -> bool:
        return len(self._frames) >= self._capacity

    def takes(self, picture: Picture) -> bool:
        return (picture.values.shape, picture.values.dtype) == self._kind

    def add(self, picture: Picture) -> None:
        self._frames.append(_pinned_snapshot(picture))

    def job(self, label: Callable[[list[Picture]], list[Array]]) -> Job:
        return partial(_on, current_device(), partial(label, self._frames))


def _pinned_snapshot(picture: Picture) -> Picture:
    """A frame that was decoded into pinned memory is not copied again."""
    values = picture.values
    return Picture(values if picture.is_stable and is_staged(values) else staged(values), picture.mask, picture.shape)


def detach(picture: Picture, label: Label) -> Job:
    """Copy the picture, so that its source may change, and return a job that labels the copy on any thread.

    Raises BackendError if a device has no memory for the copy.
    """
    if not picture.on_device:
        return partial(_on, current_device(), partial(label, _pinned_snapshot(picture)))
    with working_on(picture.values):
        snapshot = Picture(picture.values.copy(), picture.mask, picture.shape)
        # CuPy reuses freed memory at once on the stream that allocated it, so the result must be the caller's.
        result = cupy.empty(picture.shape, np.int32)
        synchronize()  # the source may refill its tensor on a stream that knows nothing of this one

    def fill() -> list[Array]:
        with working_on(result), own_stream():
            (result[...],) = label(snapshot)
            synchronize()
        return [result]

    return fill


def borrow(picture: Picture, label: Label) -> Job:
    """A job that labels a device picture where it lies, on the caller's stream. The caller must wait for it."""
    with device_of(picture.values):
        stream = cupy.cuda.get_current_stream()

    def work() -> list[Array]:
        with working_on(picture.values), stream:
            labels = label(picture)
            synchronize()
        return labels

    return work


def _on(device: int, job: Job) -> list[Array]:
    with suppress(*device_errors()):  # the work meets the error too, and falls back or says so
        cupy.cuda.runtime.setDevice(device)
    return job()
