"""Where a file's pixels lie, from what its format says."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.data.grids import Grid, Position, is_identity, is_pixel_size
from gpuseg.io.images import nifti, units

_RPC_PLACE = ("LINE_OFF", "SAMP_OFF", "LAT_OFF", "LONG_OFF", "LINE_SCALE", "SAMP_SCALE")
_NIFTI_METRES = {1: 1.0, 2: 1e-3, 3: 1e-6}  # by the header's code


def grid_of_file(shape: tuple[int, ...], geometry: Geometry | None, times: int = 1) -> Grid:
    """The grid of a frame of this shape. With several `times`, that of all the frames, whose first axis is time."""
    geometry = geometry or Geometry()
    position = _position(geometry, len(shape))
    tie_points = _tie_points(geometry) if position is None else ()
    return Grid((times, *shape) if times > 1 else shape, None, position, tie_points, is_series=times > 1)


def _position(geometry: Geometry, dimensions: int) -> Position | None:
    if geometry.transform is not None:
        return raster_position(geometry.transform, geometry.crs, x_axis=-1, y_axis=-2)
    if geometry.nifti is not None:
        header = nifti.parse_header(geometry.nifti)
        return scanner_position(header.get_best_affine(), header, (-1, -2, -3 if dimensions == 3 else None))
    if geometry.ome_zarr is not None:
        return _stage_position(geometry.ome_zarr["axes"], "ZYX"[-dimensions:])
    return None


def raster_position(transform: tuple[float, ...], crs: str | None, x_axis: int, y_axis: int) -> Position | None:
    """`transform` is as in `Geometry`."""
    numbers = np.reshape(transform, (2, 3)).astype(float)
    matrix = numbers[:, :2]
    corner = numbers[:, 2]
    is_bare = crs is None and is_pixel_size(np.abs(matrix), corner)
    if (is_bare and is_identity(np.abs(matrix), corner)) or not _is_invertible(matrix, corner):
        return None
    return Position(
        "coordinates",
        ("x", "y"),
        (x_axis, y_axis),
        matrix,
        corner + matrix.sum(axis=1) / 2,
        crs=crs,
        is_longitude=is_in_degrees(crs),
        is_bare=is_bare,
    )


def is_in_degrees(crs: str | None) -> bool:
    return crs is not None and crs.lstrip().startswith(("GEOGCS", "GEOGCRS")) and '"degree"' in crs.lower()


def scanner_position(affine: np.ndarray, header: Any, axes: tuple[int | None, ...]) -> Position | None:
    """From an affine of nibabel's, and the array's axes that are its i, j and k."""
    matrix = np.array(affine[:3, :3], float)
    origin = np.array(affine[:3, 3], float)
    is_nifti = hasattr(header, "get_xyzt_units")
    if is_nifti and not (header["sform_code"] or header["qform_code"]):  # nibabel made the affine up
        return None
    if is_identity(matrix, origin) or not _is_invertible(matrix, origin):
        return None
    names = ("right", "anterior", "superior")
    unit = _NIFTI_METRES.get(int(header["xyzt_units"]) % 8) if is_nifti else None
    metres = dict.fromkeys(names, unit) if unit else {}
    return Position("scanner", names, axes, matrix, origin, metres=metres, is_bare=is_pixel_size(matrix, origin))


def _stage_position(stated: Mapping[str, Mapping[str, Any]], letters: str) -> Position | None:
    names = tuple(letter for letter in "ZYX" if letter in stated)
    if not {"Y", "X"} <= set(names):
        return None
    if "Z" not in letters:  # a flat mask serves every slice, wherever it says that its own lies
        names = ("Y", "X")
    matrix = np.diag([float(stated[name].get("scale", 1)) for name in names])
    origin = np.array([float(stated[name].get("translation", 0)) for name in names])
    if is_identity(matrix, origin) or not _is_invertible(matrix, origin):
        return None
    metres = {name: length for name in names if (length := _metres(stated[name].get("unit")))}
    axes = tuple(range(-len(names), 0))
    return Position("stage", names, axes, matrix, origin, metres=metres, is_bare=is_pixel_size(matrix, origin))


def _metres(unit: str | None) -> float | None:
    lengths, _ = units.in_one_unit([units.step(1, unit), units.step(1, "meter")])
    return lengths[0] if lengths else None


def _is_invertible(matrix: np.ndarray, origin: np.ndarray) -> bool:
    return bool(np.isfinite(matrix).all() and np.isfinite(origin).all() and np.linalg.det(matrix))


def _tie_points(geometry: Geometry) -> tuple[float, ...]:
    if geometry.control_points:
        return tuple(number for point in geometry.control_points for number in point[:4])
    rpcs = geometry.rpcs or {}
    return tuple(float(rpcs[name].split()[0]) for name in _RPC_PLACE if name in rpcs)
