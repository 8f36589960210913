"""The columns of the table of regions that describe shape: axes, orientation, true outline and roundness."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.analysis.crofton import IN_PIXELS, PHYSICAL, OutlineEstimator
from gpuseg.analysis.ellipsoids import ellipse_columns, ellipsoid_columns
from gpuseg.data.runs import Runs
from gpuseg.runtime.jit import tight

# A region's row: its outline IN_PIXELS and PHYSICAL, its first pixel, and the sums of products of coordinates. Those
# count from the first pixel, so that a small region stays exact far from the origin. In a picture it ends before Z.
Y, X, YY, YX, XX, Z, ZZ, ZY, ZX, VOLUME_FIELDS = range(2, 12)
FIRST_PIXEL = Z, Y, X
PRODUCTS = (ZZ, ZY, ZX), (ZY, YY, YX), (ZX, YX, XX)


class ShapeTable:
    """The part of a `RegionTable` that describes shapes. It takes the same arguments."""

    def __init__(
        self,
        shape: tuple[int, ...],
        count: int,
        spacing: tuple[float, ...] | None,
        zeros: Callable[[tuple[int, ...], Any], np.ndarray],
    ) -> None:
        self._spacing = spacing
        self._estimator = OutlineEstimator(shape, spacing)
        self._sums = np.asarray(zeros((count + 1, Z if len(shape) == 2 else VOLUME_FIELDS), np.float64))

    def add(self, runs: Runs, first_layer: int) -> None:
        padded, outlines = self._estimator.add(runs)
        _add_runs(padded, outlines, first_layer, self._estimator.padded_height, self._sums)

    def columns(
        self, labels: np.ndarray, area: np.ndarray, coordinate_sums: np.ndarray, faces: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The rows of some regions that have ended. `coordinate_sums` and `faces` are (axes, regions)."""
        sums = self._sums.take(labels, 0).T.copy()
        covariances = _covariances(sums, area, coordinate_sums)
        table = _describe(area, covariances, sums[IN_PIXELS], faces)
        if self._spacing is not None:
            steps = np.array(self._spacing)[:, None]
            pixel = math.prod(self._spacing)
            scaled = covariances * (steps[:, None] * steps)
            physical = _describe(area * pixel, scaled, sums[PHYSICAL], faces * (pixel / steps))
            table |= {f"physical_{name}": column for name, column in physical.items()}
        return table


def _covariances(sums: np.ndarray, area: np.ndarray, coordinate_sums: np.ndarray) -> np.ndarray:
    """Of the pixels' coordinates, as (axes, axes, regions)."""
    axes = len(coordinate_sums)
    first_pixel = sums.take(FIRST_PIXEL[-axes:], 0).astype(np.int64)
    offsets = (coordinate_sums - area * first_pixel).astype(float)
    pixels = area.astype(float)
    products = sums.take(np.array(PRODUCTS)[-axes:, -axes:], 0)
    return (pixels * products - offsets[:, None] * offsets) / (pixels * pixels)


def _describe(
    size: np.ndarray, covariances: np.ndarray, crofton: np.ndarray, faces: np.ndarray
) -> dict[str, np.ndarray]:
    """Crofton's lines step over parts of a tiny or thin region, so two bounds that hold for any shape correct them.

    No outline is smaller than that of the disc or ball of the same size, or than a flat one with the same shadows.
    """
    flat = np.sqrt(sum(shadow * shadow for shadow in faces))
    if len(faces) == 2:
        circle = np.sqrt(4 * math.pi * size)
        perimeter = np.maximum(crofton, np.maximum(circle, flat))
        return ellipse_columns(covariances) | {"perimeter_estimate": perimeter, "roundness": (circle / perimeter) ** 2}
    sphere = np.cbrt(36 * math.pi * size * size)
    surface = np.maximum(crofton, np.maximum(sphere, flat))
    return ellipsoid_columns(covariances) | {"surface_estimate": surface, "roundness": sphere / surface}


@tight
def _add_runs(runs: Runs, outlines: np.ndarray, first_layer: int, height: int, sums: np.ndarray) -> None:
    starts, labels, lines, width = runs
    is_volume = sums.shape[1] == VOLUME_FIELDS
    for line in range(len(lines) - 1):
        layer, line_in_layer = divmod(first_layer * height + line, height)
        line_y = line_in_layer if is_volume else layer
        for run in range(np.uint64(lines[line]), np.uint64(lines[line + 1])):
            if labels[run] == 0:
                continue
            row = sums[np.uint64(labels[run])]
            start = starts[run] - line * width
            length = float(starts[run + np.uint64(1)] - starts[run])
            if row[IN_PIXELS] == 0:
                row[Y] = line_y
                row[X] = start
                if is_volume:
                    row[Z] = layer
            row[IN_PIXELS] += outlines[run, IN_PIXELS]
            row[PHYSICAL] += outlines[run, PHYSICAL]
            y = line_y - row[Y]
            x = start + (length - 1) / 2 - row[X]  # of the run's middle
            row[YY] += length * y * y
            row[YX] += length * y * x
            row[XX] += length * x * x + length * (length * length - 1) / 12
            if is_volume:
                z = layer - row[Z]
                row[ZZ] += length * z * z
                row[ZY] += length * z * y
                row[ZX] += length * z * x
