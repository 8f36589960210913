"""Zarr arrays as xarray and GDAL write them, with named axes, coordinates and no-data; and bare arrays."""

import re
import struct
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np

from gpuseg.data import nodata
from gpuseg.data.geometry import Geometry
from gpuseg.data.limits import MAX_CHANNELS
from gpuseg.io.images import axes, units
from gpuseg.io.images.calibration import calibrated
from gpuseg.io.images.layout import FileLayout, StoredSamples, Window
from gpuseg.io.images.zarrs import chunks, dimensions, positions
from gpuseg.io.images.zarrs.folders import Header, header_of
from gpuseg.io.images.zarrs.opening import folder_of, member


def variables(members: Mapping[str, Header]) -> list[str]:
    """The names of a group's arrays that are pictures, and not the coordinates or cell bounds of others."""
    listed = (str(array.attributes.get(key, "")) for array in members.values() for key in ("coordinates", "bounds"))
    auxiliary = set(" ".join(listed).split())
    names = [name for name, array in members.items() if len(array.shape) > 1 and name not in auxiliary]
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def describe(array: Any, group: Any = None) -> FileLayout:
    """`group` is the one that the array is a member of, if any."""
    read_stored = chunks.reader(array)
    names = dimensions.names_of(array)
    coordinates = [_coordinate(group, name, length) for name, length in zip(names, array.shape, strict=True)]
    letters = _letters(array.shape, names, coordinates)
    is_unsigned = str(array.attrs.get("_Unsigned")).lower() == "true" and array.dtype.kind == "i"  # netCDF 3 has none
    dtype = np.dtype(array.dtype.str.replace("i", "u")) if is_unsigned else array.dtype
    by_gdal = "_CRS" in array.attrs or (group is not None and {"Y", "X"} <= set(names) and not _is_xarrays(array))
    missing = _nodata(array, in_data_set=group is not None, by_gdal=by_gdal)

    def read(window: Window) -> StoredSamples:
        values = read_stored(window)
        valid = reduce(np.logical_and, (nodata.differs(values, value) for value in missing)) if missing else None
        return StoredSamples(values.view(dtype), valid=valid)

    spans = {letter: positions.span(found) for letter, found in zip(letters, coordinates, strict=True) if letter != "C"}
    placed = {letter: span for letter, span in spans.items() if span and span["scale"] > 0}
    steps = {letter: units.step(span["scale"], span["unit"]) for letter, span in spans.items() if span}
    layout = FileLayout(
        array.shape,
        letters,
        dtype,
        read,
        chunks=array.chunks,
        axis_names=names,
        channel_names=_channel_names(array, coordinates[letters.index("C")] if "C" in letters else None),
        steps=units.known(**steps),
        geometry=Geometry(
            ome_zarr={
                "zarr_format": array.metadata.zarr_format,
                "axes": {letter: placed.get(letter, {}) for letter in letters if letter in axes.ORDER},
            }
        ),
    )
    layout = positions.georeferenced(layout, array, group, spans)
    # xarray unpacks values that were stored with a scale and an offset. GDAL gives them as they are.
    scale = array.attrs.get("scale_factor", 1)
    offset = array.attrs.get("add_offset", 0)
    if by_gdal or (scale, offset) == (1, 0):
        return layout
    return calibrated(replace(layout, dtype=dtype.newbyteorder("=")), lambda values: values * scale + offset)


def _is_xarrays(array: Any) -> bool:
    return any(key in array.attrs for key in ("_FillValue", "coordinates", "grid_mapping"))


def _coordinate(group: Any, name: str | None, length: int) -> Any:
    """The array that has an axis's name, and gives a value for each step along it."""
    found = member(group, name)
    return found if getattr(found, "shape", None) == (length,) else None


def _letters(shape: tuple[int, ...], names: tuple[str | None, ...], coordinates: list[Any]) -> str:
    if all(name is None or re.fullmatch(r"dim_?\d+", name) for name in names):  # the names that libraries make up
        return axes.unlabelled(shape)
    stated = [None if found is None else found.attrs.get("axis") for found in coordinates]  # as in the CF conventions
    letters = [
        axis if axis in tuple("TZYX") else dimensions.letter_of(name) for name, axis in zip(names, stated, strict=True)
    ]
    return "YX" if letters == [None, None] else dimensions.spelled(letters)


def _nodata(array: Any, in_data_set: bool, by_gdal: bool) -> list[Decimal]:
    values = []
    for key in ("_FillValue", "missing_value", "nodata"):
        stated = array.attrs.get(key)
        values += [value for value in (stated if isinstance(stated, list) else [stated]) if value is not None]
    # The fill value is no-data to xarray in Zarr 2, and to GDAL. To other writers it is a value, and 0 by default.
    header = header_of(folder_of(array))
    fill = array.metadata.fill_value if header and header.has_fill_value else None
    if array.metadata.zarr_format == 2:
        fill_is_nodata = in_data_set and "_ARRAY_DIMENSIONS" in array.attrs
    else:
        fill_is_nodata = by_gdal and ("_CRS" in array.attrs or fill != 0)
    if fill_is_nodata and fill is not None and array.dtype != bool:
        values.append(fill)
    return [nodata.parse(_unpacked(value)) for value in values]


def _unpacked(value: Any) -> Any:
    """In Zarr 3, xarray writes a float's eight bytes in base 64, since JSON has no NaN."""
    return struct.unpack("<d", b64decode(value))[0] if isinstance(value, str) and value.endswith("=") else value


def _channel_names(array: Any, coordinate: Any) -> tuple[str | None, ...]:
    if coordinate is not None and coordinate.dtype.kind in "OTU" and coordinate.shape[0] <= MAX_CHANNELS:
        return tuple(map(str, chunks.whole(coordinate)))
    described = array.attrs.get("long_name")  # where rioxarray keeps the descriptions of bands
    return tuple(described) if isinstance(described, list) else ()
