"""Labels as a TIFF: in strips that Fiji opens, or in tiles with overviews that QGIS, QuPath and napari pan through."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile

from gpuseg.data.flat_runs import HostLabels, LabelRuns, painted, planes_of
from gpuseg.io.authorship import SOFTWARE
from gpuseg.io.labels import deflate, tiff_tags
from gpuseg.io.labels.slabs import LabelStack, Overview, Sink, factors
from gpuseg.runtime import threads

SUFFIX = ".tif"
TILE = 256
LARGEST_STRIPED = 1 << 26  # pixels in a plane. ImageJ reads no tiles, and a phone's photograph has fewer than this.
LARGEST_STRIPED_GEOTIFF = 1 << 22

_STRIP_PIXELS = 1 << 18
_PIXELS_AT_ONCE = 1 << 24
_SPOOLED_BYTES = 1 << 22
_CLASSIC_BYTES = 3_900_000_000  # past this, even labels that do not compress would fit only in a BigTIFF
_COMMON_TAGS: dict[str, Any] = {"photometric": "minisblack", "compression": "zlib", "software": SOFTWARE}


def held_bytes(shape: tuple[int, ...]) -> int:
    rows = 2 * TILE * shape[-1] * 4 if len(shape) == 2 else 0
    return rows + len(factors(shape, TILE)) * _SPOOLED_BYTES


@contextmanager
def writing(path: Path, stack: LabelStack) -> Iterator[Sink]:
    """A TIFF holds one size after another, so each is compressed into a nameless file, to be joined at the end."""
    plane = stack.shape[-2:]
    largest = LARGEST_STRIPED_GEOTIFF if stack.geometry.is_georeferenced else LARGEST_STRIPED
    tiled = prod(plane) > largest or (stack.wants_pyramid and max(plane) > TILE)
    segment = (TILE, TILE) if tiled else (_strip_rows(plane), plane[1])
    with ExitStack() as files:
        spools = {
            factor: _Spool(
                files.enter_context(SpooledTemporaryFile(_SPOOLED_BYTES, dir=str(path.parent))), segment, tiled
            )
            for factor in (factors(plane, TILE) if tiled else [1])
        }
        overviews = [Overview(plane, factor, segment[0], spool.add) for factor, spool in spools.items()]

        def add(slab: HostLabels, start: int) -> None:
            for rows in planes_of(slab):
                if isinstance(rows, LabelRuns) and not tiled:
                    spools[1].extend(compress_page(rows).strips)
                    continue
                pixels = painted(rows)
                for overview in overviews:
                    overview.add(pixels, start if len(slab.shape) == 2 else 0)

        yield add
        _join(path, stack, spools, {"tile": segment} if tiled else {"rowsperstrip": segment[0]})


def _join(path: Path, stack: LabelStack, spools: dict[int, "_Spool"], cutting: dict[str, Any]) -> None:
    # GDAL's overviews follow their picture. OME's hang from each page, where QuPath looks for them.
    is_flat_geotiff = stack.geometry.is_georeferenced and len(stack.axes) == 2
    is_ome = not is_flat_geotiff and (stack.geometry.ome is not None or len(spools) > 1)
    bigtiff = stack.dtype.itemsize * sum(prod(stack.reduced_shape(factor)) for factor in spools) > _CLASSIC_BYTES
    bigtiff = bigtiff or sum(sum(spool.lengths) for spool in spools.values()) > _CLASSIC_BYTES
    with path.open("wb") as file, tifffile.TiffWriter(file, bigtiff=bigtiff, ome=is_ome) as tiff:
        for factor, spool in spools.items():
            tags = tiff_tags.of_picture(stack, is_ome) if factor == 1 else {"subfiletype": 1, "metadata": None}
            if factor == 1 and is_ome:
                tags["subifds"] = len(spools) - 1
            shape = stack.reduced_shape(factor)
            tiff.write(spool.segments(), shape=shape, dtype=stack.dtype, **_COMMON_TAGS, **cutting, **tags)


class _Spool:
    """The compressed strips or tiles of one size."""

    def __init__(self, file: IO[bytes], segment: tuple[int, int], tiled: bool) -> None:
        self._file = file
        self._segment = segment
        self._tiled = tiled
        self.lengths: list[int] = []

    def add(self, rows: np.ndarray, _start: int) -> None:
        step = self._segment[0] * max(_PIXELS_AT_ONCE // (self._segment[0] * rows.shape[1]), 1)
        for top in range(0, len(rows), step):
            self.extend(_compressed(rows[top : top + step], self._segment, self._tiled))

    def extend(self, segments: list[bytes]) -> None:
        self.lengths += map(self._file.write, segments)

    def segments(self) -> Iterator[bytes]:
        self._file.seek(0)
        return map(self._file.read, self.lengths)


def _strip_rows(shape: tuple[int, ...]) -> int:
    return max(_STRIP_PIXELS // shape[-1], 1)


def _compressed(rows: np.ndarray, segment: tuple[int, int], padded: bool) -> list[bytes]:
    """Deflate is the fastest scheme that Fiji reads."""
    height, width = segment
    corners = [(y, x) for y in range(0, rows.shape[0], height) for x in range(0, rows.shape[1], width)]

    def compress(y: int, x: int) -> bytes:
        part: Any = rows[y : y + height, x : x + width]
        if padded and part.shape != segment:
            part = np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])))
        return deflate.compress(np.ascontiguousarray(part))

    shares = threads.split(lambda first, last: [compress(*at) for at in corners[first:last]], len(corners), rows.size)
    return [data for share in shares for data in share]


class CompressedPage(NamedTuple):
    """A picture of `int32` labels, compressed."""

    shape: tuple[int, ...]
    strips: list[bytes]


def compress_page(labels: HostLabels) -> CompressedPage:
    rows = _strip_rows(labels.shape)
    width = labels.shape[1]
    if isinstance(labels, LabelRuns):
        return CompressedPage(labels.shape, deflate.compress_strips(labels.runs, width, rows))
    return CompressedPage(labels.shape, _compressed(np.asarray(labels, np.int32), (rows, width), False))


def write_page(tiff: tifffile.TiffWriter, page: CompressedPage, **tags: Any) -> None:
    rows = _strip_rows(page.shape)
    tiff.write(iter(page.strips), shape=page.shape, dtype=np.int32, rowsperstrip=rows, **_COMMON_TAGS, **tags)
