"""The grid of an array that says where it lies: an xarray, with or without rioxarray, or an image of nibabel's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.data.grids import Grid, Position
from gpuseg.inputs.arrays import is_nibabel_image, is_xarray

_LONGITUDES = ("lon", "longitude")
_SYNONYMS = dict.fromkeys((*_LONGITUDES, "easting"), "x") | dict.fromkeys(("lat", "latitude", "northing"), "y")


def grid_of_array(data: Any, shape: tuple[int, ...], axes: Sequence[int]) -> Grid:
    """`axes` are those of the array that make up `shape`, so all but the channels'."""
    if is_xarray(data):
        dimensions = [data.dims[axis] for axis in axes]
        names = tuple(_SYNONYMS.get(str(name).lower(), str(name).lower()) for name in dimensions)
        if len(set(names)) < len(names):
            names = tuple(map(str, dimensions))
        return Grid(shape, names, _xarray_position(data, dimensions, names))
    if is_nibabel_image(data) and data.affine is not None:
        from gpuseg.io.grids import scanner_position

        ijk = tuple(list(axes).index(axis) - len(axes) if axis in axes else None for axis in range(3))
        return Grid(shape, position=scanner_position(data.affine, data.header, ijk))
    return Grid(shape)


def _xarray_position(data: Any, dimensions: Sequence[Any], names: tuple[str, ...]) -> Position | None:
    ticks: dict[int | None, np.ndarray] = {}
    for axis, dimension in enumerate(dimensions, -len(dimensions)):
        if (found := _ticks(data, dimension)) is not None:
            ticks[axis] = found
    placed = tuple(names[axis] for axis in ticks if axis is not None)
    mapping = _grid_mapping(data)
    crs = mapping.get("crs_wkt") or mapping.get("spatial_ref") or None
    if "GeoTransform" in mapping and all(name in dimensions and name not in data.coords for name in "xy"):
        return _transformed(data, mapping["GeoTransform"], crs, names)
    if not ticks:
        return None
    is_longitude = any(str(name).lower() in _LONGITUDES for name in dimensions)
    if crs is not None:
        from gpuseg.io.grids import is_in_degrees

        is_longitude = is_in_degrees(crs)
    return Position(
        "coordinates",
        placed,
        tuple(ticks),
        np.eye(len(ticks)),
        np.zeros(len(ticks)),
        ticks,
        crs=crs,
        is_longitude=is_longitude and "x" in placed,
        is_bare=crs is None and all(map(_starts_at_zero, ticks.values())),
    )


def _ticks(data: Any, dimension: Any) -> np.ndarray | None:
    """An axis's coordinates, if they are numbers or times that tell its pixels apart and so give them a size."""
    if dimension not in data.coords or data.coords[dimension].dtype.kind not in "iufMm":
        return None
    values = data.coords[dimension].values
    ticks = (values.astype(f"{values.dtype.kind}8[us]") if values.dtype.kind in "Mm" else values).astype(float)
    return ticks if 1 < len(ticks) == len(np.unique(ticks)) and np.isfinite(ticks).all() else None


def _starts_at_zero(ticks: np.ndarray) -> bool:
    """Whether they only count pixels of one size, from the first one's centre or its edge."""
    steps = ticks / (ticks[1] - ticks[0]) - np.arange(len(ticks))
    return bool(ticks[1] > ticks[0]) and any(np.allclose(steps, start, atol=1e-3) for start in (0, 0.5))


def _grid_mapping(data: Any) -> dict[str, Any]:
    """The attributes in which the CF conventions, and so rioxarray, keep the coordinate system."""
    name = data.encoding.get("grid_mapping") or data.attrs.get("grid_mapping") or "spatial_ref"
    return data.coords[name].attrs if name in data.coords else {}


def _transformed(data: Any, geotransform: str, crs: str | None, names: tuple[str, ...]) -> Position | None:
    """A raster with no coordinates along its axes, as when it is rotated."""
    from gpuseg.io.grids import raster_position

    c, a, b, f, d, e = map(float, geotransform.split())
    if all(name in data.coords for name in ("xc", "yc")):  # each pixel's centre, which unlike the transform is sliced
        centres = np.stack([data.coords[name].transpose("y", "x").values[:2, :2] for name in ("xc", "yc")], axis=-1)
        a, d = centres[0, 1] - centres[0, 0] if centres.shape[1] > 1 else (a, d)
        b, e = centres[1, 0] - centres[0, 0] if centres.shape[0] > 1 else (b, e)
        c, f = centres[0, 0] - ((a + b) / 2, (d + e) / 2)
    return raster_position((a, b, c, d, e, f), crs, names.index("x") - len(names), names.index("y") - len(names))
