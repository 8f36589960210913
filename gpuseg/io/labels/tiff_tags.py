"""The tags by which a label TIFF keeps its picture's axes, voxel size and position."""

from typing import Any
from uuid import NAMESPACE_OID, uuid5

import tifffile

from gpuseg.data.geometry import Geometry
from gpuseg.io.images.units import OME_SYMBOLS
from gpuseg.io.labels.slabs import LabelStack


def of_picture(stack: LabelStack, is_ome: bool) -> dict[str, Any]:
    """Keywords for `TiffWriter.write`."""
    geometry = stack.geometry
    axes = stack.axes
    tags: dict[str, Any] = {"metadata": None}
    if geometry.resolution:
        tags |= {"resolution": geometry.resolution, "resolutionunit": geometry.resolution_unit}
    if geometry.is_georeferenced:
        from gpuseg.io.labels.geotiff import position_tags  # rasterio loads slowly

        tags["extratags"] = position_tags(stack)
    if is_ome:
        metadata = {"axes": axes, **(_ome_sizes(geometry) if geometry.ome is None else geometry.ome)}
        # tifffile's own UUID would hold the time and the network card's address, and make equal labels differ.
        tags["metadata"] = {**metadata, "UUID": str(uuid5(NAMESPACE_OID, repr((metadata, stack.shape))))}
    elif len(axes) > 2 or geometry.imagej:
        # tifffile's ImageJ mode refuses int32, which ImageJ itself reads.
        description = tifffile.imagej_description(stack.reduced_shape(1), axes, rgb=False, **(geometry.imagej or {}))
        tags["description"] = description.encode("ascii", "backslashreplace").replace(b"\\x", b"\\u00")
    return tags


def _ome_sizes(geometry: Geometry) -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    if geometry.spacing and geometry.is_physical and geometry.unit in OME_SYMBOLS:
        for axis, size in zip("XYZ", geometry.spacing[::-1], strict=False):
            sizes |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": OME_SYMBOLS[str(geometry.unit)]}
    imagej = geometry.imagej or {}
    time_unit = {"sec": "s", "s": "s", "ms": "ms", "min": "min", "h": "h"}.get(imagej.get("tunit", "sec"))
    if "finterval" in imagej and time_unit:
        sizes |= {"TimeIncrement": imagej["finterval"], "TimeIncrementUnit": time_unit}
    return sizes
