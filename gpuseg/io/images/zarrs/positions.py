"""Where the array of an xarray or GDAL data set lies: its coordinates, and its coordinate system."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gpuseg.io.images.layout import FileLayout
from gpuseg.io.images.zarrs import chunks
from gpuseg.io.images.zarrs.folders import GDAL_SIDECAR
from gpuseg.io.images.zarrs.opening import folder_of, member

_EVEN = 0.01  # of a step: how far coordinates may be from evenly spaced


def span(coordinate: Any) -> dict[str, Any] | None:
    """An axis's unit, scale and translation, as in OME-Zarr, if its coordinates are evenly spaced numbers."""
    if coordinate is None or coordinate.dtype.kind not in "iuf" or coordinate.shape[0] < 2:
        return None
    unit = coordinate.attrs.get("units")
    if " since " in str(unit):  # dates
        return None
    stored = chunks.whole(coordinate)
    values = stored * float(coordinate.attrs.get("scale_factor", 1)) + np.float64(coordinate.attrs.get("add_offset", 0))
    even, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    rounding = np.spacing(np.abs(stored).max()) if stored.dtype.kind == "f" else 0
    if not (step and np.abs(values - even).max() <= _EVEN * abs(step) + rounding):
        return None
    return {"unit": unit, "scale": float(step), "translation": float(values[0])}


def georeferenced(layout: FileLayout, array: Any, group: Any, spans: Mapping[str, Any]) -> FileLayout:
    """The layout with its place on the ground, if it has one."""
    if not {"Y", "X"} <= set(layout.axes):
        return layout
    attributes = {**({} if group is None else group.attrs), **_grid_mapping(array, group), **array.attrs}
    crs = _coordinate_system(attributes) or (None if group is None else _in_gdal_sidecar(array, group))
    has_coordinates = any(member(group, layout.axis_names[layout.axes.index(letter)]) is not None for letter in "YX")
    transform = _transform(attributes, spans["Y"], spans["X"], has_coordinates)
    is_in_degrees = str(layout.axis_names[layout.axes.index("X")]).lower() in ("lon", "longitude", "rlon")
    is_north_up = spans["Y"] is not None and spans["Y"]["scale"] < 0 and spans["Y"]["unit"] is None
    if transform is None or not (crs or is_in_degrees or is_north_up):
        return replace(layout, steps={}) if crs or is_in_degrees else layout
    from gpuseg.io.images.geo import ground

    wkt = ground.as_wkt(crs) if crs else None
    shape = (layout.shape[layout.axes.index("Y")], layout.shape[layout.axes.index("X")])
    geometry = replace(layout.geometry, ome_zarr=None, transform=transform, crs=wkt)
    return replace(layout, geometry=geometry, steps=ground.pixel_steps(transform, wkt, shape))


def _grid_mapping(array: Any, group: Any) -> Mapping[str, Any]:
    """The attributes of the variable in which the CF conventions keep a coordinate system."""
    name = str(array.attrs.get("grid_mapping", "spatial_ref")).partition(":")[0]
    variable = member(group, name)
    return {} if variable is None else variable.attrs


def _coordinate_system(attributes: Mapping[str, Any]) -> str | None:
    """Under the keys of GDAL, of CF, of rioxarray and of GeoZarr."""
    stated = [attributes.get("_CRS", {}).get("wkt")]
    stated += [attributes.get(key) for key in ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code")]
    return next((text for text in stated if isinstance(text, str)), None)


def _in_gdal_sidecar(array: Any, group: Any) -> str | None:
    """GDAL keeps the coordinate system of an array of several bands with each band's slice of it."""
    sidecar = folder_of(group) / GDAL_SIDECAR
    name = folder_of(array).name
    entries = ElementTree.parse(sidecar).iterfind("Array") if sidecar.is_file() else ()
    systems = (entry.findtext("SRS") for entry in entries if f"/{name} " in f"{entry.get('name')} ")
    return next(filter(None, systems), None)


def _transform(attributes: Mapping[str, Any], y: Any, x: Any, has_coordinates: bool) -> tuple[float, ...] | None:
    """Coordinates come before a stated transform, which xarray leaves as it was when an array is cropped."""
    stated = attributes.get("spatial:transform")
    if "GeoTransform" in attributes:
        text = attributes["GeoTransform"]
        c, a, b, f, d, e = map(float, text.split() if isinstance(text, str) else text)
        stated = (a, b, c, d, e, f)
    is_rotated = stated is not None and (stated[1] or stated[3])
    if is_rotated or not has_coordinates:
        return None if stated is None else tuple(map(float, stated[:6]))
    if not (y and x):  # uneven, so that no transform fits
        return None
    left, top = (axis["translation"] - axis["scale"] / 2 for axis in (x, y))  # coordinates are of the pixels' centres
    return (x["scale"], 0, left, 0, y["scale"], top)
