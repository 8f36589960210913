"""The stages in NumPy and Numba."""

import numpy as np

from gpuseg.backends.cpu import (
    adjacency,
    colours,
    counting,
    edges,
    gradients,
    levels,
    merging,
    painting,
    regions,
    tracking,
)
from gpuseg.picture import Array

__all__ = [
    "adjacency",
    "colours",
    "counting",
    "edges",
    "gradients",
    "levels",
    "merging",
    "name",
    "painting",
    "regions",
    "to_device",
    "to_host",
    "tracking",
    "xp",
]

name = "cpu"
xp = np


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def all_to_host(arrays: list[Array]) -> list[np.ndarray]:
    return [to_host(array) for array in arrays]


def to_device(array: Array) -> np.ndarray:
    """`array` as this back end's stages take it: contiguous, aligned, and in its memory."""
    array = to_host(array)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
