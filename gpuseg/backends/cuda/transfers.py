"""Copies between host and device, through pooled pinned memory, which the bus reads several times faster."""

import math
import weakref
from typing import Any

import cupy
import numpy as np

from gpuseg import threads
from gpuseg.backends.cuda import runtime
from gpuseg.picture import Array

SMALLEST_STAGED = 1 << 18  # bytes; the driver stages less than this just as fast
LARGEST_PINNED = 1 << 30
MOST_PINNED_IN_RESULTS = 1 << 30  # pinned memory cannot be paged out, so callers may hold only this much
PINNED_HOST = 1  # cudaMemoryTypeHost

_lent: dict[int, int] = {}  # the bytes of each result that callers hold


def adopt(tensor: Any) -> Array:
    """A CuPy view of a CUDA tensor."""
    if isinstance(tensor, cupy.ndarray):
        return tensor
    with cupy.cuda.Device(tensor.__dlpack_device__()[1]):
        return cupy.from_dlpack(tensor)


def pinned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty host array, pinned unless it is huge."""
    count = math.prod(shape)
    if not 0 < count * dtype.itemsize <= LARGEST_PINNED:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, cupy.cuda.alloc_pinned_memory(count * dtype.itemsize))


def staged(array: np.ndarray) -> np.ndarray:
    """A contiguous, pinned copy."""
    return threads.copy(array, pinned(array.shape, array.dtype))


def to_device(array: Array) -> Array:
    """`array` as this back end's stages take it: contiguous, and in device memory."""
    if isinstance(array, cupy.ndarray):
        return cupy.ascontiguousarray(array)
    result = cupy.empty(array.shape, array.dtype)
    if not array.size:
        return result
    if not SMALLEST_STAGED <= array.nbytes <= LARGEST_PINNED:
        array = np.ascontiguousarray(array)
    elif not (array.flags.c_contiguous and _is_pinned(array)):
        array = staged(array)
    result.set(array)
    if _is_pinned(array):  # the device reads it later, whereas the driver has already copied pageable memory
        runtime.synchronize()
    return result


def _is_pinned(array: np.ndarray) -> bool:
    return cupy.cuda.runtime.pointerGetAttributes(array.ctypes.data).type == PINNED_HOST


def fetch(*arrays: Array) -> list[np.ndarray]:
    """Download several arrays, and wait once."""
    sources = [cupy.ascontiguousarray(array) for array in arrays]
    copies = [pinned(array.shape, array.dtype) for array in sources]
    for source, copy in zip(sources, copies, strict=True):
        source.get(out=copy, blocking=False)
    runtime.synchronize()
    return copies


def to_host(array: Array) -> np.ndarray:
    """Download an array that the caller may keep."""
    if isinstance(array, np.ndarray):
        return array
    if array.nbytes < SMALLEST_STAGED or array.nbytes > LARGEST_PINNED:
        return array.get()
    (result,) = fetch(array)
    if sum(_lent.copy().values()) + result.nbytes > MOST_PINNED_IN_RESULTS:
        return threads.copy(result, np.empty_like(result))
    _lent[id(result)] = result.nbytes
    weakref.finalize(result, _lent.pop, id(result))
    return result
