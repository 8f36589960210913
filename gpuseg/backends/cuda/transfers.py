"""Copies between host and device, through pooled pinned memory, which the bus reads several times faster."""

import math
import threading
import weakref
from contextlib import suppress
from typing import Any

import cupy
import numpy as np

from gpuseg.backends.cuda import runtime
from gpuseg.data.picture import Array
from gpuseg.runtime.threads import copy

SMALLEST_STAGED = 1 << 21  # bytes; the driver stages less than this just as fast
SMALLEST_PINNED_RESULT = 1 << 18
LARGEST_PINNED = 1 << 30
MOST_PINNED_IN_RESULTS = 1 << 30  # pinned memory cannot be paged out, so callers may hold only this much

_lent: dict[int, int] = {}  # the pinned bytes under each result that callers hold
_lending = threading.Lock()


def adopt(tensor: Any) -> Array:
    """A CuPy view of a CUDA tensor."""
    if isinstance(tensor, cupy.ndarray):
        return tensor
    with runtime.working_on(tensor):
        return cupy.from_dlpack(tensor)


def pinned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty host array, pinned unless it is huge or the driver refuses."""
    size = math.prod(shape) * dtype.itemsize
    if 0 < size <= LARGEST_PINNED:
        with suppress(*runtime.device_errors()):
            return np.ndarray(shape, dtype, cupy.cuda.alloc_pinned_memory(size))
    return np.empty(shape, dtype)


def staged(array: np.ndarray) -> np.ndarray:
    """A contiguous, pinned copy."""
    return copy(array, pinned(array.shape, array.dtype))


def to_device(array: Array) -> Array:
    """`array` as this back end's stages take it: contiguous, and in device memory."""
    if isinstance(array, cupy.ndarray):
        return cupy.ascontiguousarray(array)
    result = cupy.empty(array.shape, array.dtype)
    if not array.size:
        return result
    if not is_staged(array):
        array = staged(array) if SMALLEST_STAGED <= array.nbytes <= LARGEST_PINNED else np.ascontiguousarray(array)
    result.set(array)
    if is_staged(array):  # the device reads it later, whereas the driver has already copied pageable memory
        runtime.synchronize()
    return result


def all_to_device(arrays: list[np.ndarray]) -> Array:
    """Contiguous arrays of one shape, joined along the first axis, with one wait."""
    first = arrays[0]
    result = cupy.empty((len(arrays), *first.shape), first.dtype)
    for number, array in enumerate(arrays):
        result[number].set(array)
    runtime.synchronize()
    return result.reshape(-1, *first.shape[1:])


def is_staged(array: np.ndarray) -> bool:
    """Whether the device can read it where it lies."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return isinstance(owner.base, cupy.cuda.PinnedMemoryPointer) and array.flags.c_contiguous


def fetch(*arrays: Array) -> list[np.ndarray]:
    """Download several arrays, and wait once."""
    sources = [cupy.ascontiguousarray(array) for array in arrays]
    copies = [pinned(array.shape, array.dtype) for array in sources]
    for source, target in zip(sources, copies, strict=True):
        source.get(out=target, blocking=False)
    runtime.synchronize()
    return copies


class Parcel:
    """Flat device arrays in one allocation, so that one download brings them all."""

    def __init__(self, *parts: tuple[int, Any]) -> None:
        """Each part is a length and a type. Wider types come first, which keeps them all aligned."""
        self.spans = []
        end = 0
        for length, dtype in parts:
            start = end
            end += length * np.dtype(dtype).itemsize
            self.spans.append((slice(start, end), dtype))
        self.memory = cupy.empty(end, np.uint8)

    def on_device(self) -> list[Array]:
        return [self.memory[span].view(dtype) for span, dtype in self.spans]

    def fetch(self) -> list[np.ndarray]:
        (memory,) = fetch(self.memory)
        return [memory[span].view(dtype) for span, dtype in self.spans]


def to_host(array: Array) -> np.ndarray:
    """Download an array that the caller may keep."""
    return all_to_host([array])[0]


def all_to_host(arrays: list[Array]) -> list[np.ndarray]:
    """As `to_host`, for arrays of one size, with one wait."""
    if isinstance(arrays[0], np.ndarray):
        return arrays
    if not SMALLEST_PINNED_RESULT <= arrays[0].nbytes <= LARGEST_PINNED:
        return [array.get() for array in arrays]
    return [_lend(result) for result in fetch(*arrays)]


def _lend(result: np.ndarray) -> np.ndarray:
    if not is_staged(result):
        return result
    taken = 1 << (result.nbytes - 1).bit_length()  # CuPy's pool rounds up to a power of two
    with _lending:
        if sum(_lent.copy().values()) + taken <= MOST_PINNED_IN_RESULTS:
            _lent[id(result)] = taken
            weakref.finalize(result, _lent.pop, id(result))
            return result
    return copy(result, np.empty_like(result))
