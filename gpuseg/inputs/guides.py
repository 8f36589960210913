"""Check what may guide the contour criterion beside the picture: features, an edge map and the pixels' spacing."""

import os
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.data.grids import Grid
from gpuseg.data.picture import Array, Picture, device_of, is_on_device, on_host
from gpuseg.errors import InputError
from gpuseg.inputs.array_grids import grid_of_array
from gpuseg.inputs.arrays import ArrayInput, is_xarray
from gpuseg.inputs.overlays import ArrayOverlay, on_grid
from gpuseg.inputs.pictures import within
from gpuseg.inputs.spacing import as_spacing

WEAKEST_PEAK = 0.2  # edges whose greatest probability is lower have found no boundary, and are not stretched further
ROUNDING = 1e-4


class Guides(NamedTuple):
    features: np.ndarray | None = None  # (depth, height, width, D)
    model: str | os.PathLike[str] | None = None  # that is to compute the features
    edges: Picture | None = None
    certainty: float = 1.0  # the value in `edges` that stands for it
    spacing: tuple[float, ...] | None = None


def as_guides(features: Any, edges: Any, spacing: Any, picture: Picture) -> tuple[Guides, Picture]:
    """The guides, and the picture less the pixels for which one of them has no value."""
    guides = Guides(spacing=as_spacing(spacing, len(picture.shape)))
    if isinstance(features, str | os.PathLike):
        guides = guides._replace(model=features)
    elif features is not None:
        array, picture = as_features(features, picture)
        guides = guides._replace(features=on_host(array))
    if edges is not None:
        values, keep = on_grid(ArrayOverlay(edges, "edges"), picture.grid)
        if keep is not None:
            picture = within(picture, keep)
            values = np.where(keep, values, values.dtype.type(0))
        probabilities, certainty = _as_edges(values, picture)
        guides = guides._replace(edges=probabilities, certainty=certainty)
    return guides, picture


def as_features(features: Any, picture: Picture) -> tuple[Array, Picture]:
    """(depth, height, width, D), where they lie, and the picture less the pixels for which they have no value."""
    axes = len(picture.shape)
    wanted = "(depth, height, width, D)" if axes == 3 else "(height, width, D)"
    features = _named_axes_first(features, picture.grid)
    shape = ArrayInput(features, "features").shape
    if len(shape) != axes + 1 or not all(shape):
        raise InputError(f"features must have the shape {wanted}, at any resolution, not {shape}")
    overlay = ArrayOverlay(features, "features", has_channels=True)
    if not _names_every_axis(overlay.grid, picture.grid):
        _check_channels_last(shape, picture.shape)
    values, keep = on_grid(overlay, picture.grid, "any")
    if keep is not None:
        values = _filled(on_host(values), keep)
        cells = zip(keep.shape, picture.shape, strict=True)
        picture = within(picture, keep[np.ix_(*((2 * np.arange(n) + 1) * count // (2 * n) for count, n in cells))])
    with device_of(values):
        if not np.isfinite([float(values.min()), float(values.max())]).all():
            raise InputError("features must all be finite")
        return values.reshape(*(1,) * (3 - axes), *values.shape), picture


def _names_every_axis(grid: Grid, picture: Grid) -> bool:
    names = set(picture.names or ())
    return bool(names) and names == set(grid.names or ()) and not any(name.startswith("dim_") for name in names)


def _named_axes_first(features: Any, picture: Grid) -> Any:
    """An xarray whose axes have the picture's names shows by that which one holds the features."""
    for channel_axis in range(features.ndim if is_xarray(features) else 0):
        others = [axis for axis in range(features.ndim) if axis != channel_axis]
        if _names_every_axis(grid_of_array(features, (), others), picture):
            return features.transpose(..., features.dims[channel_axis])
    return features


def _check_channels_last(shape: tuple[int, ...], pixels: tuple[int, ...]) -> None:
    """Refuse features in PyTorch's order, where their shape shows it."""

    def is_in_proportion(cells: tuple[int, ...]) -> bool:
        """Whether one factor gives each length: to within a cell if it reduces them, and otherwise exactly."""
        pairs = list(zip(cells, pixels, strict=True))
        if any(count > length for count, length in pairs):
            return len({Fraction(count, length) for count, length in pairs}) == 1
        return max((count - 1) / length for count, length in pairs) < min(
            (count + 1) / length for count, length in pairs
        )

    if is_in_proportion(shape[1:]) and not is_in_proportion(shape[:-1]):
        raise InputError(
            f"features of shape {shape} seem to have their channels first, since only their last axes are in "
            f"proportion to the pixels' shape {pixels}; move that axis to the end, as np.moveaxis(features, 0, -1) does"
        )


def _filled(values: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Features are interpolated between cells, so each cell without any takes those of the nearest."""
    from scipy.ndimage import distance_transform_edt

    if not keep.any():
        raise InputError("features are masked everywhere")
    return values[*distance_transform_edt(~keep, return_distances=False, return_indices=True)]


def _as_edges(array: Array, picture: Picture) -> tuple[Picture, float]:
    values = array.reshape(*picture.values.shape[:3], 1)
    if is_on_device(values):
        values = beside(values, picture.values)
    with device_of(values):
        seen = values if picture.mask is None else values[beside(picture.mask, values)]
        least, greatest = (float(seen.min()), float(seen.max())) if seen.size else (0.0, 0.0)
    certain = np.iinfo(array.dtype).max if array.dtype.kind == "u" and array.dtype.itemsize < 4 and greatest > 1 else 1
    if not -ROUNDING <= least <= greatest <= certain + ROUNDING:
        raise InputError(
            f"edges must be probabilities from 0 to 1, or uint8 or uint16, but they run from {least:g} to {greatest:g}"
        )
    return Picture(values, None, picture.shape), max(greatest, WEAKEST_PEAK * min(certain, 255))
