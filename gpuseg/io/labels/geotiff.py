"""The GeoTIFF tags that give labels their picture's position, with any coordinate system."""

from contextlib import closing
from io import BytesIO
from typing import Any

import numpy as np
import tifffile
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.io import DatasetWriter, MemoryFile

from gpuseg.errors import InputError
from gpuseg.io.images.geo import gdal
from gpuseg.io.images.tiff.tags import gdal_tags
from gpuseg.io.labels.slabs import LabelStack

_KEY_DIRECTORY, _KEY_NUMBERS, _KEY_TEXTS = 34735, 34736, 34737


def position_tags(stack: LabelStack) -> list[Any]:
    """As tifffile's `extratags`."""
    with gdal.environment(GDAL_PAM_ENABLED="NO"):
        crs = CRS.from_wkt(stack.geometry.crs) if stack.geometry.crs else CRS()
        tags = _by_gdal(stack, crs)
        if not crs or _is_same(_read_back(tags), crs):
            return tags
        others = [tag for tag in tags if tag[0] not in (_KEY_DIRECTORY, _KEY_NUMBERS, _KEY_TEXTS)]
        for version in ("WKT2_2019", "WKT2_2015"):
            if _is_same(_read_back(tags := others + _as_citation(crs.to_wkt(version=version))), crs):
                return tags
    raise InputError("its coordinate system cannot be kept in the labels' GeoTIFF; reproject it with gdalwarp")


def _by_gdal(stack: LabelStack, crs: CRS) -> list[Any]:
    """rasterio writes a GeoTIFF of one pixel at the labels' position, and the labels take its tags.

    It does not write their tiles too, as it reports no full disk on closing a file, and would have to read the
    tiles back for the overviews.
    """
    geometry = stack.geometry
    transform = Affine(*geometry.transform) if geometry.transform else None
    nodata = 0 if stack.are_labels else None
    with closing(MemoryFile()) as memory:
        writer = DatasetWriter(memory.name, "w", "GTiff", 1, 1, 1, None, transform, stack.dtype.name, nodata)
        with closing(writer):
            if geometry.control_points:
                writer.gcps = ([GroundControlPoint(*point) for point in geometry.control_points], crs)
            elif crs:
                writer.crs = crs
            writer.update_tags(ns="RPC", **(geometry.rpcs or {}))
        with tifffile.TiffFile(BytesIO(memory.read())) as written:
            return gdal_tags(written.pages.first)


def _as_citation(wkt: str) -> list[Any]:
    """GeoTIFF's keys cannot describe every projection, and GDAL would keep such a one in a second file.

    But it also reads WKT from the citation of a user-defined model, where ArcGIS puts it.
    """
    text = f"ESRI PE String = {wkt}|".encode()
    keys = [
        (1, 1, 0, 3),  # the version, and how many keys follow
        (1024, 0, 1, 32767),  # the model is user-defined
        (1025, 0, 1, 1),  # pixels are areas
        (3073, _KEY_TEXTS, len(text), 0),  # the citation
    ]
    return [(_KEY_DIRECTORY, "H", 4 * len(keys), sum(keys, ()), True), (_KEY_TEXTS, "s", 0, text, True)]


def _read_back(tags: list[Any]) -> CRS | None:
    tifffile.imwrite(content := BytesIO(), np.zeros((1, 1), np.int32), extratags=tags, metadata=None)
    with closing(MemoryFile(content.getvalue())) as memory, closing(gdal.open_raster(memory.name, "GTiff")) as raster:
        return raster.crs or raster.gcps[1]


def _is_same(found: CRS | None, crs: CRS) -> bool:
    """GeoTIFF's keys fix the order of the axes, and rename datums. That moves no pixel."""
    return found is not None and (found == crs or found.to_dict() == crs.to_dict() != {})
