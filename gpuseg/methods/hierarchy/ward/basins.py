"""Small, even basins for the Ward criterion, and the choice of their size.

Where the basins are large enough they are found at half the resolution, which loses no accuracy: the blur does the
work of the Δ = 1 averages, and each border is placed to the pixel on the way back.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_GRAPH_BASINS, least_basin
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


class GridPlan(NamedTuple):
    """How basins are found. It follows from the picture's shape, so all of its slabs share it."""

    strides: tuple[int, ...]  # from one pixel of the basins' grid to the next
    pitch: np.ndarray  # a grid pixel's extent along each axis, over their geometric mean; 0 if the axis has one pixel
    least: int  # grid pixels in a basin
    cells: tuple[int, ...]  # edges between boxes of this shape come one weight later, or a flat area would be one basin
    is_smoothed: bool  # by halving, or else by averages


class BasinGrid(NamedTuple):
    """The pictures at the resolution of their basins."""

    plan: GridPlan
    stack: Stack
    smoothed: Array  # the intensities that are compared; they may be those of `stack`
    edges: Array  # their differences


def least_size(pixels: int, regions: int | None = None) -> int:
    """The basins' least size, in a picture of so many unmasked pixels: for so many superpixels, or else for a tree."""
    not_too_many = least_basin(pixels, MAX_GRAPH_BASINS)
    if regions is None:
        return max(min(TREE_BASIN, pixels // FEWEST_TREE_BASINS), not_too_many)
    size = pixels // regions
    fine_enough = max(math.isqrt(pixels) // 18, 20)  # finer basins gain little accuracy, and cost time
    can_be_halved = min(size // 16, 4 * LEAST_HALVED_BASIN)  # which saves more than half the time
    no_specks = min(size // 5, 3)
    return max(min(size // SUPERPIXEL_BASINS, fine_enough), can_be_halved, no_specks, not_too_many)


def enough_for(regions: np.ndarray) -> np.ndarray:
    """With fewer basins than this, so many superpixels take `finer` ones."""
    return np.maximum(np.minimum(2 * regions, MAX_GRAPH_BASINS // 4), regions)


def finer(basin: int) -> int:
    """Half the size, but never straight to single pixels, which are several times as many as basins of two."""
    return max(basin // 2, min(basin - 1, 2))


def plan_grid(shape: tuple[int, ...], is_masked: bool, basin: int, spacing: tuple[float, ...] | None) -> GridPlan:
    """For basins of at least about `basin` pixels, in a picture with the axes z, y and x."""
    lengths = np.array(shape)
    pitch = np.array((1.0, 1.0, 1.0, *(spacing or ()))[-3:])
    pitch = np.maximum(pitch / pitch.max(), LEAST_PITCH)
    # An axis that is already much coarser than another stays as it is.
    halved = (lengths >= SHORTEST_HALVED) & (pitch < 2 * pitch[lengths == lengths.max()].min())
    halved &= not is_masked and basin >= LEAST_HALVED_BASIN * 2 ** halved.sum()
    strides = 1 + halved
    is_long = lengths > 1
    pitch = pitch * strides
    pitch = is_long * pitch / np.exp(np.log(pitch[is_long]).sum() / max(is_long.sum(), 1))

    grid_shape = (-(-lengths // strides)).tolist()
    least = max(min(basin // int(strides.prod()), math.prod(grid_shape)), 1)
    side = (CELL_BASINS * least) ** (1 / max(int(is_long.sum()), 1))
    cells = tuple(
        max(round(min(side / step, length)), 1) if step else 1
        for step, length in zip(pitch.tolist(), grid_shape, strict=True)
    )
    return GridPlan(tuple(strides.tolist()), pitch, least, cells, basin >= LEAST_SMOOTHED_BASIN)


def new_grid(stack: Stack, basin: int, spacing: tuple[float, ...] | None, backend: Backend) -> BasinGrid:
    plan = plan_grid(stack.picture_shape, stack.mask is not None, basin, spacing)
    if plan.strides != WHOLE:
        with stage("halving"):
            stack = stack._replace(values=backend.halving.halve(stack.values, plan.strides))
    return grid_of(stack, plan, backend)


def grid_of(stack: Stack, plan: GridPlan, backend: Backend) -> BasinGrid:
    """From pictures that are already at the grid's resolution."""
    smoothed = stack.averaged(backend) if plan.is_smoothed and plan.strides == WHOLE else stack
    return BasinGrid(plan, stack, smoothed.values, smoothed.differences(backend))


def sweep_weights(grid: BasinGrid, backend: Backend, origin: tuple[int, ...] = (0, 0, 0)) -> Array:
    """Of a grid whose first pixel lies at `origin` in its picture."""
    with stage("weights"):
        # Slopes read masked pixels beside the mask, where only the smoothed intensities are made of unmasked ones.
        slopes = grid.plan.is_smoothed
        return backend.ward_basins.sweep_weights(grid.smoothed, grid.edges, grid.plan.cells, origin, slopes)


def find(grid: BasinGrid, backend: Backend) -> tuple[Array, int]:
    """The basins on the grid, in raster order, and their number."""
    labels, count = backend.ward_basins.sweep(grid.stack.as_one(), sweep_weights(grid, backend), grid.plan.least)
    return labels.reshape(grid.stack.values.shape[:3]), int(count)


def enlarged(labels: Array, grid: BasinGrid, stack: Stack, backend: Backend) -> Array:
    """Labels on the grid as labels of the pictures."""
    if grid.plan.strides == WHOLE:
        return labels
    return backend.halving.enlarge(labels, stack.differences(backend), stack.values.shape[:3], grid.plan.strides)
