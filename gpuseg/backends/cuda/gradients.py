"""Fixed-point gradients on a reduced grid. The CPU's module of this name defines each step."""

import math
from typing import Any

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array


def shrink(values: Array, mask: Array | None, factors: tuple[int, int, int]) -> Array:
    *shape, channels = values.shape
    planes = cupy.empty(
        (channels, *(-(-length // factor) for length, factor in zip(shape, factors, strict=True))), np.uint16
    )
    _launch_on_planes("shrink", planes, values, mask, *shape, *factors, planes, *planes.shape[1:])
    return planes


def blur(planes: Array, taps: np.ndarray, axis: int) -> Array:
    blurred = cupy.empty_like(planes)
    cells = math.prod(planes.shape[1:])
    step = math.prod(planes.shape[axis + 1 :])
    _launch_on_planes("blur", planes, planes, blurred, cells, to_device(taps), len(taps) // 2, step, planes.shape[axis])
    return blurred


def variation(planes: Array) -> np.ndarray:
    sums = cupy.zeros((3, 2), np.int64)
    kernels("gradients").launch("variation", math.prod(planes.shape[1:]), planes, *planes.shape, sums)
    return fetch(sums)[0]


def describe(
    fine: Array, coarse: Array, weights: np.ndarray, stretches: np.ndarray, gains: tuple[float, float]
) -> Array:
    cues = cupy.empty((*fine.shape[1:], 3), np.uint8)
    kernels("gradients").launch(
        "describe_cells",
        cues.size // 3,
        fine,
        coarse,
        *fine.shape,
        to_device(weights),
        to_device(stretches),
        *gains,
        cues,
    )
    return cues


def _launch_on_planes(kernel: str, planes: Array, *arguments: Any) -> None:
    grid = -(-math.prod(planes.shape[1:]) // BLOCK), planes.shape[0]
    kernels("gradients").launch_grid(kernel, grid, (BLOCK,), *arguments)
