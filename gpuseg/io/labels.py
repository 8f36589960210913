"""Write labels as a lossless `int32` TIFF that Fiji, GDAL and tifffile open."""

from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import DTypeLike

from gpuseg.io import atomic
from gpuseg.io.images.layout import Geometry
from gpuseg.runtime import threads

_STRIP_PIXELS = 1 << 18
_CLASSIC_BYTES = 3_900_000_000  # past this, even labels that do not compress would fit only in a BigTIFF
_GDAL_NODATA = 42113


def write_labels(
    path: Path,
    frames: Iterable[np.ndarray],
    shape: tuple[int, ...],
    times: int = 1,
    geometry: Geometry | None = None,
    dtype: DTypeLike = np.int32,
) -> None:
    """Write `times` label pictures or volumes, each of `shape`, holding one at a time.

    The file has the axes TZYX, less T and Z where there is only one step, and carries `geometry`.
    Maps other than labels may have another `dtype`.
    """
    geometry = geometry or Geometry()
    axes = "T" * (times > 1) + "ZYX"[-len(shape) :]
    stack = (times, *shape)[-len(axes) :]
    pages = (page for frame in frames for page in frame.reshape(-1, *shape[-2:]))
    bigtiff = np.dtype(dtype).itemsize * prod(stack) > _CLASSIC_BYTES
    with (
        atomic.writing(path) as temporary,
        tifffile.TiffWriter(temporary, bigtiff=bigtiff, ome=geometry.ome is not None) as tiff,
    ):
        write_pages(tiff, pages, stack, dtype, **_tags(axes, stack, geometry, dtype is np.int32))


def write_pages(
    tiff: tifffile.TiffWriter,
    pages: Iterable[np.ndarray],
    shape: tuple[int, ...],
    dtype: DTypeLike = np.int32,
    **tags: Any,
) -> None:
    """Append 2-D pages of labels, which together have `shape`."""
    from imagecodecs import zlibng_encode

    rows = max(_STRIP_PIXELS // shape[-1], 1)

    def compress(page: np.ndarray) -> list[bytes]:
        # Deflate is the fastest scheme that Fiji reads, and on long runs zlib-ng is many times faster at it than the
        # library that tifffile would choose.
        page = np.ascontiguousarray(page, dtype)
        strips: list[Any] = [page[top : top + rows] for top in range(0, len(page), rows)]
        parts = threads.split(
            lambda first, last: [zlibng_encode(strip, level=2) for strip in strips[first:last]], len(strips), page.size
        )
        return [bytes(strip) for part in parts for strip in part]

    tiff.write(
        (strip for page in pages for strip in compress(page)),
        shape=shape,
        dtype=dtype,
        photometric="minisblack",
        compression="zlib",
        rowsperstrip=rows,
        software="gpuseg",
        **tags,
    )


def _tags(axes: str, shape: tuple[int, ...], geometry: Geometry, zero_is_masked: bool = False) -> dict[str, Any]:
    tags: dict[str, Any] = {"metadata": None}
    if geometry.resolution:
        tags |= {"resolution": geometry.resolution, "resolutionunit": geometry.resolution_unit}
    if geometry.geotiff:
        nodata = [(_GDAL_NODATA, "s", 0, "0")] * zero_is_masked
        tags["extratags"] = [(*tag, True) for tag in (*geometry.geotiff, *nodata)]
    if geometry.ome is not None:
        tags["metadata"] = {"axes": axes, **geometry.ome}
    elif len(axes) > 2 or geometry.imagej:
        # tifffile's ImageJ mode refuses int32, which ImageJ itself reads.
        description = tifffile.imagej_description(shape, axes, rgb=False, **(geometry.imagej or {}))
        tags["description"] = description.encode("ascii", "backslashreplace").replace(b"\\x", b"\\u00")
    return tags
