"""Flat tables that may be large."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes
HUGE_PAGE = 1 << 21
SHORT = 1 << 15  # elements; aligning a shorter array costs more time than it saves

Allocate = Callable[[int, DTypeLike], np.ndarray]


def aligned(length: int, dtype: DTypeLike) -> np.ndarray:
    """An empty array. A long one starts a cache line, and a large one lies wholly in huge pages, for fewer faults."""
    if length < SHORT:
        return np.empty(length, dtype)
    size = length * np.dtype(dtype).itemsize
    unit = HUGE_PAGE if size >= 2 * HUGE_PAGE else CACHE_LINE  # NumPy asks for huge pages from that size on
    memory = np.empty(size + 2 * unit, np.uint8)
    start = -memory.__array_interface__["data"][0] % unit
    return memory[start : start + size].view(dtype)


def shaped(allocate: Allocate, dtype: DTypeLike, *shape: int) -> np.ndarray:
    return allocate(math.prod(shape), dtype).reshape(shape)


def enlarged(table: np.ndarray, length: int, allocate: Allocate) -> np.ndarray:
    """A longer table that starts with the rows of `table`."""
    larger = shaped(allocate, table.dtype, length, *table.shape[1:])
    larger[: len(table)] = table
    return larger
