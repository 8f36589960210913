"""A picture with its axes in one order, in the host's memory or a device's."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpuseg.data.grids import Grid

Array: TypeAlias = Any  # NumPy's or CuPy's

DLPACK_CUDA_DEVICES = (2, 13)  # device memory and managed memory
_ANYWHERE = nullcontext()


@dataclass(frozen=True)
class Picture:
    values: Array  # (depth, height, width, channels), any real type and strides
    mask: Array | None  # bool (depth, height, width), True where pixels count
    shape: tuple[int, ...]  # of the labels
    stated_grid: Grid | None = None  # if the array says where it lies, or names its axes
    is_stable: bool = False  # nobody will change the values, so another thread needs no copy of them

    @property
    def grid(self) -> Grid:
        return self.stated_grid or Grid(self.shape)

    @property
    def on_device(self) -> bool:
        return is_on_device(self.values)

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)


def device_number(array: Any) -> int | None:
    """Which GPU holds a CuPy array or another tensor, if any does."""
    return int(array.__dlpack_device__()[1]) if is_on_device(array) else None


def is_on_device(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in DLPACK_CUDA_DEVICES


def device_of(array: Array) -> AbstractContextManager:
    """CuPy computes on the current device, so make that the one which holds `array`."""
    return _ANYWHERE if (number := device_number(array)) is None else using_device(number)


@contextmanager
def using_device(number: int) -> Iterator[None]:
    """As CuPy's `Device`, but a thread that had no context stays there: going back would create one on GPU 0."""
    import cupy

    before = cupy.cuda.runtime.getDevice() if cupy.cuda.driver.ctxGetCurrent() else None
    if before != number:
        cupy.cuda.runtime.setDevice(number)
    try:
        yield
    finally:
        if before not in (None, number):
            cupy.cuda.runtime.setDevice(before)


def on_host(array: Array) -> np.ndarray:
    if not is_on_device(array):
        return array
    with device_of(array):  # CuPy copies on the current device's stream, wherever the array lies
        return array.get()
