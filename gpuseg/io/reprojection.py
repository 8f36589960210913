"""Carry the pixels of a raster into another coordinate system, through GDAL."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from rasterio._err import CPLE_BaseError, CPLE_NotSupportedError
from rasterio.crs import CRS
from rasterio.warp import transform

from gpuseg.errors import InputError
from gpuseg.io.images.geo import gdal

CELL = 16  # pixels between the points that are carried exactly
TOLERANCE = 0.01  # of a pixel, by which the interpolation may miss the centre of a cell

Carry = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from two indices of some points to (2, points) others


@lru_cache(maxsize=16)
def is_same_system(one: str, other: str) -> bool:
    with gdal.environment():
        return one == other or CRS.from_wkt(one) == CRS.from_wkt(other)


def reproject(source: str, target: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The points as (2, points) coordinates. They are NaN where `target` does not reach."""
    with gdal.environment():
        points = _reproject(CRS.from_wkt(source), CRS.from_wkt(target), x, y)
    return np.where(np.isfinite(points), points, np.nan)


def _reproject(source: CRS, target: CRS, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    try:
        return np.array(transform(source, target, x, y))
    except CPLE_NotSupportedError as error:
        raise InputError("no transformation is known between its coordinate system and the picture's") from error
    except CPLE_BaseError:  # one point out of reach fails them all
        if len(x) == 1:
            return np.full((2, 1), np.nan)
    halves = slice(len(x) // 2), slice(len(x) // 2, None)
    return np.concatenate([_reproject(source, target, x[half], y[half]) for half in halves], axis=1)


def carry_mesh(carry: Carry, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`carry` for each of these rows and columns, as (2, rows, columns).

    Carrying a point takes far longer than interpolating it, so only the corners of cells are carried, unless that
    misses a cell's centre. The cells are fixed, so a pixel gives the same result in every window.
    """
    row_cells, row_cell = np.unique(rows // CELL, return_inverse=True)
    column_cells, column_cell = np.unique(columns // CELL, return_inverse=True)

    def on_mesh(down: np.ndarray, across: np.ndarray) -> np.ndarray:
        mesh = np.meshgrid(down * CELL, across * CELL, indexing="ij")
        return carry(mesh[0].ravel(), mesh[1].ravel()).reshape(2, *mesh[0].shape)

    row_lines, sides = np.unique([row_cells, row_cells + 1], return_inverse=True)
    column_lines, ends = np.unique([column_cells, column_cells + 1], return_inverse=True)
    nodes = on_mesh(row_lines, column_lines)
    corners = np.array([[nodes[:, side][..., end] for end in ends.reshape(2, -1)] for side in sides.reshape(2, -1)])
    centres = on_mesh(row_cells + 0.5, column_cells + 0.5)
    left = corners[:, 0].take(column_cell, axis=-1)
    right = corners[:, 1].take(column_cell, axis=-1)
    top, bottom = left + (right - left) * (columns % CELL / CELL)
    carried = (bottom - top).take(row_cell, axis=1)
    carried *= (rows % CELL / CELL)[:, None]
    carried += top.take(row_cell, axis=1)

    is_smooth = (np.abs(corners.mean(axis=(0, 1)) - centres) <= TOLERANCE).all(axis=0)
    is_out_of_reach = np.isnan(corners).all(axis=(0, 1, 2)) & np.isnan(centres).all(axis=0)
    is_rough = ~(is_smooth | is_out_of_reach)
    if is_rough.any():
        down, across = np.nonzero(is_rough[row_cell][:, column_cell])
        carried[:, down, across] = carry(rows[down], columns[across])
    return carried
