"""The stages in NumPy and Numba."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from gpuseg.backends.cpu import (
    adjacency,
    colours,
    counting,
    edges,
    gradient_weights,
    gradients,
    halving,
    intensities,
    motion,
    painting,
    phases,
    polishing,
    pooling,
    regions,
    tracking,
    ward_basins,
    ward_graph,
    ward_rounds,
)
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, on_host


def working_on(values: Array) -> AbstractContextManager[None]:
    return nullcontext()


def all_to_host(arrays: list[Array]) -> list[np.ndarray]:
    return [on_host(array) for array in arrays]


def to_device(array: Array) -> np.ndarray:
    """`array` as this back end's stages take it: contiguous, aligned, and in its memory."""
    array = on_host(array)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


BACKEND = Backend(
    name="cpu",
    xp=np,
    working_on=working_on,
    to_device=to_device,
    all_to_device=np.concatenate,
    to_host=on_host,
    all_to_host=all_to_host,
    intensities=intensities,
    edges=edges,
    gradient_weights=gradient_weights,
    phases=phases,
    regions=regions,
    pooling=pooling,
    adjacency=adjacency,
    tracking=tracking,
    colours=colours,
    counting=counting,
    gradients=gradients,
    painting=painting,
    halving=halving,
    ward_basins=ward_basins,
    ward_graph=ward_graph,
    ward_rounds=ward_rounds,
    polishing=polishing,
    motion=motion,
)
