"""Flat tables that may be large."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes

Allocate = Callable[[int, DTypeLike], np.ndarray]


def aligned(length: int, dtype: DTypeLike) -> np.ndarray:
    """An empty array that starts a cache line. NumPy asks for huge pages, which Numba's allocator does not."""
    size = length * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE
    return memory[start : start + size].view(dtype)


def enlarged(table: np.ndarray, length: int, allocate: Allocate) -> np.ndarray:
    """A longer table that starts with the rows of `table`."""
    larger = allocate(length * int(np.prod(table.shape[1:])), table.dtype).reshape(length, *table.shape[1:])
    larger[: len(table)] = table
    return larger
