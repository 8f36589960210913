"""Small, even basins for the Ward criterion, and the choice of their size.

Where the basins are large enough they are found at half the resolution, which loses no accuracy: the blur does the
work of the Δ = 1 averages, and each border is placed to the pixel on the way back.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_BASINS, least_basin
from gpuseg.data.picture import Array
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.runtime.stages import stage

WHOLE = (1, 1, 1)  # the strides of a picture that is not halved
SHORTEST_HALVED = 16  # pixels along an axis
LEAST_HALVED_BASIN = 3  # pixels of the halved picture
LEAST_SMOOTHED_BASIN = 3  # pixels
LEAST_PITCH = 1e-6  # of one axis beside another, which keeps every cost finite
TREE_BASIN = 16  # pixels, or less if the picture would not hold
FEWEST_TREE_BASINS = 1024  # so many
SUPERPIXEL_BASINS = 20  # a superpixel would hold so many basins of the least size,
CELL_BASINS = 7  # and a cell of the coarse grid so many


class BasinGrid(NamedTuple):
    """The pictures at the resolution of their basins."""

    stack: Stack
    smoothed: Array  # the intensities that are compared; they may be those of `stack`
    edges: Array  # their differences
    strides: tuple[int, ...]
    pitch: np.ndarray  # a pixel's extent along each axis, over their geometric mean; 0 if the axis has one pixel


def least_size(pixels: int, regions: int | None = None) -> int:
    """The basins' least size, in a picture of so many unmasked pixels: for so many superpixels, or else for a tree."""
    if regions is None:
        return max(min(TREE_BASIN, pixels // FEWEST_TREE_BASINS), least_basin(pixels))
    size = pixels // regions
    fine_enough = max(math.isqrt(pixels) // 18, 20)  # finer basins gain little accuracy, and cost time
    can_be_halved = min(size // 16, 4 * LEAST_HALVED_BASIN)  # which saves more than half the time
    no_specks = min(size // 5, 3)
    return max(min(size // SUPERPIXEL_BASINS, fine_enough), can_be_halved, no_specks, least_basin(pixels))


def enough_for(regions: np.ndarray) -> np.ndarray:
    """With fewer basins than this, so many superpixels take basins of half the size."""
    return np.maximum(np.minimum(2 * regions, MAX_BASINS // 4), regions)


def new_grid(stack: Stack, basin: int, spacing: tuple[float, ...] | None, backend: Backend) -> BasinGrid:
    lengths = np.array(stack.picture_shape)
    pitch = np.array((1.0, 1.0, 1.0, *(spacing or ()))[-3:])
    pitch = np.maximum(pitch / pitch.max(), LEAST_PITCH)
    # An axis that is already much coarser than another stays as it is.
    halved = (lengths >= SHORTEST_HALVED) & (pitch < 2 * pitch[lengths == lengths.max()].min())
    if stack.mask is not None or not halved.any() or basin < LEAST_HALVED_BASIN * 2 ** halved.sum():
        strides: tuple[int, ...] = WHOLE
        smoothed = stack.averaged(backend) if basin >= LEAST_SMOOTHED_BASIN else stack
    else:
        strides = tuple((1 + halved).tolist())
        with stage("halving"):
            smoothed = stack = stack._replace(values=backend.halving.halve(stack.values, strides))
    pitch = pitch * strides
    is_long = lengths > 1
    mean_pitch = np.exp(np.log(pitch[is_long]).sum() / max(is_long.sum(), 1))
    return BasinGrid(stack, smoothed.values, smoothed.differences(backend), strides, is_long * pitch / mean_pitch)


def find(grid: BasinGrid, basin: int, backend: Backend) -> tuple[Array, int]:
    """Basins on the grid, of at least about `basin` pixels of the picture, in raster order; and their number."""
    shape = grid.stack.picture_shape
    least = max(min(basin // math.prod(grid.strides), math.prod(shape)), 1)
    # Edges between the cells of a coarse grid come one weight later, or a flat area would be a single basin.
    side = (CELL_BASINS * least) ** (1 / max(int(np.count_nonzero(grid.pitch)), 1))
    cells = tuple(
        max(round(min(side / pitch, length)), 1) if pitch else 1
        for pitch, length in zip(grid.pitch.tolist(), shape, strict=True)
    )
    with stage("weights"):
        # Slopes read masked pixels beside the mask, where only the smoothed intensities are made of unmasked ones.
        weights = backend.ward_basins.sweep_weights(grid.smoothed, grid.edges, cells, basin >= LEAST_SMOOTHED_BASIN)
    labels, count = backend.ward_basins.sweep(grid.stack.as_one(), weights, least)
    return labels.reshape(grid.stack.values.shape[:3]), int(count)


def enlarged(labels: Array, grid: BasinGrid, stack: Stack, backend: Backend) -> Array:
    """Labels on the grid as labels of the pictures."""
    if grid.strides == WHOLE:
        return labels
    return backend.halving.enlarge(labels, stack.differences(backend), stack.values.shape[:3], grid.strides)
