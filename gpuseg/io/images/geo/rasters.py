"""A raster's pixels, masks and position, as GDAL understands them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import cache, partial
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine, loadsw
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import CRSError
from rasterio.io import DatasetReader, MemoryFile

from gpuseg.data import nodata
from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.geo import gdal, ground, sidecars
from gpuseg.io.images.layout import FileLayout, StoredSamples, Window, extent
from gpuseg.runtime import threads

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_VRT_ROWS = (128, 1024)  # the least and the most that are read together


@contextmanager
def opened(
    source: Path | bytes, driver: str | None, plain: FileLayout | None = None, by_ranges: bool = False
) -> Iterator[FileLayout]:
    """Describe a file as GDAL sees it. `plain` is what another reader made of it, if one could.

    That reader keeps the pixels of an ordinary picture or of a stack, and GDAL adds their position and masks.
    `by_ranges` is for a TIFF without sidecars that is in a bucket.
    """
    path = source.absolute() if isinstance(source, Path) else None
    if driver is None:  # a format that GDAL lacks can still have a world file
        assert plain is not None and path is not None
        yield _placed(plain, None, path)
        return
    directory = None if plain is None else plain.directory
    if directory and directory.stand_in and (path is None or sidecars.beside(path) == sidecars.world_files(path)):
        source = directory.stand_in
    if by_ranges and isinstance(source, Path):
        if not (directory and directory.number):
            with _by_ranges(source, plain) as layout:
                yield layout
            return
        buckets.fetch(source)  # only by its path can GDAL open a later directory
    with ExitStack() as stack:
        with gdal.environment():
            if isinstance(source, bytes):
                tallest = 1
                name = stack.enter_context(closing(MemoryFile(source))).name
            else:
                tallest = gdal.check_linked_files(source.absolute())
                name = source.absolute()
            if directory and directory.number and not directory.stand_in:
                name = f"GTIFF_DIR:{directory.number + 1}:{name}"
            options = {"num_threads": threads.available(1 << 30)} if driver == "GTiff" else {}
            dataset = stack.enter_context(closing(gdal.open_raster(name, driver, **options)))
            layout = _combined(dataset, int(np.clip(tallest, *_VRT_ROWS)), plain, path)
        yield layout


@contextmanager
def _by_ranges(path: Path, plain: FileLayout | None) -> Iterator[FileLayout]:
    context = copy_context()  # rasterio keeps the opener in a context variable, and other threads will read

    def call(work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with gdal.environment():
                return context.run(work, *arguments)
        finally:
            buckets.check(path)  # GDAL takes a range that did not come for damage, or goes on without it

    dataset = call(gdal.open_by_ranges, path)
    try:
        call(gdal.check_overviews, dataset)
        layout = call(_combined, dataset, _VRT_ROWS[0], plain, path)
        yield replace(layout, read=partial(call, layout.read))
    finally:
        context.run(dataset.close)


def _combined(dataset: DatasetReader, vrt_rows: int, plain: FileLayout | None, path: Path | None) -> FileLayout:
    if plain is None:
        return _placed(_describe(dataset, vrt_rows), dataset, path)
    placed = _placed(plain, dataset, path)
    has_masks = any(
        MaskFlags.all_valid not in flags and MaskFlags.alpha not in flags for flags in dataset.mask_flag_enums
    )
    directory = plain.directory
    if not (placed.geometry.is_georeferenced or has_masks or (directory and directory.has_gdal_tags)):
        return plain
    if not (dataset.driver == "JP2OpenJPEG" or (directory and directory.is_whole_picture)):
        return _with_masks(placed, dataset)
    own = replace(
        _describe(dataset, vrt_rows), orientation=plain.orientation, steps=plain.steps, geometry=plain.geometry
    )
    if plain.colour in ("grey", "inverted") and own.colour == "palette":  # GDAL makes up a palette for these
        own = replace(own, colour=plain.colour, bits=plain.bits)
    return _placed(replace(own, alpha_may_be_channel=plain.alpha_may_be_channel), dataset, path)


def _describe(dataset: DatasetReader, vrt_rows: int) -> FileLayout:
    if not dataset.count:
        raise InputError("the picture has no bands")
    dtype = np.result_type(*(name.replace("complex_int16", "complex64") for name in dataset.dtypes))
    # Only a TIFF is asked about this. A damaged JPEG 2000 can keep GDAL looking for the answer for ever.
    letters = "SYX" if dataset.driver == "GTiff" and dataset.interleaving == Interleaving.band else "YXS"
    meanings = dataset.colorinterp
    flags = dataset.mask_flag_enums
    has_valid = any(MaskFlags.all_valid not in own and MaskFlags.per_dataset not in own for own in flags)
    if dtype.kind in "iu" and (dataset.nodata or 0) % 1:
        has_valid = False  # no integer holds it, and GDAL would round it
    # A VRT may resample, and then its values depend on the window. So it is always read in the same windows.
    rows = vrt_rows if dataset.driver == "VRT" else dataset.block_shapes[0][0]

    def in_order(bands: int, height: int, width: int) -> tuple[int, ...]:
        return (bands, height, width) if letters == "SYX" else (height, width, bands)

    def read(window: Window) -> StoredSamples:
        bands, down, across = (window[letters.index(letter)] for letter in "SYX")
        indexes = list(range(bands.start + 1, bands.stop + 1))
        start = down.start
        stop = down.stop
        step = down.stop - down.start
        if dataset.driver == "VRT":
            start = start - start % rows
            stop = min(stop + -stop % rows, dataset.height)
            step = rows
        elif has_valid:  # the masks are made from the same blocks, which must still be in the cache
            step = rows * max(gdal.CACHE_BYTES // 4 // (rows * dataset.width * dataset.count * dtype.itemsize), 1)
        shape = (len(indexes), stop - start, dataset.width)
        values = np.empty((*shape[1:], len(indexes)), dtype).transpose(2, 0, 1)  # a pixel's samples lie together
        valid = np.empty(shape, bool) if has_valid else None
        keep = np.empty((1, *shape[1:]), bool) if _has_mask(dataset) else None
        with gdal.environment():
            for top in range(start, stop, step):
                part = ((top, min(top + step, stop)), (0, dataset.width))
                into = (slice(None), slice(top - start, top - start + step))
                _read_bands(dataset, indexes, part, values[into])
                if valid is not None:
                    valid[into] = dataset.read_masks(indexes, window=part)
                if keep is not None:
                    keep[into] = dataset.read_masks(1, window=part)

        def cut(part: np.ndarray) -> np.ndarray:
            return part[:, down.start - start : down.stop - start, across].transpose(in_order(0, 1, 2))

        return StoredSamples(cut(values), *(None if mask is None else cut(mask) for mask in (keep, valid)))

    is_palette = meanings[0] == ColorInterp.palette and dtype.kind in "iu"
    return FileLayout(
        in_order(dataset.count, dataset.height, dataset.width),
        letters,
        dtype,
        read,
        chunks=in_order(1, min(rows, dataset.height), dataset.width),
        colour="palette" if is_palette else "rgb" if meanings[:3] == _RGB else "grey",
        channel_names=dataset.descriptions,
        palette=cache(lambda: np.array([entry[:3] for entry in dataset.colormap(1).values()], np.uint8)),
        alpha=meanings.index(ColorInterp.alpha) or None if ColorInterp.alpha in meanings else None,
    )


def _read_bands(dataset: DatasetReader, indexes: list[int], part: tuple[tuple[int, int], ...], out: np.ndarray) -> None:
    """Only a GeoTIFF is read straight into `out`, since parts of GDAL disregard an array's strides."""
    if dataset.driver == "GTiff":
        dataset.read(indexes, out=out, window=part)
        return
    is_mixed = len(set(dataset.dtypes)) > 1  # rasterio reads one type at a time
    bands = (dataset.read(index, window=part) for index in indexes) if is_mixed else dataset.read(indexes, window=part)
    for target, band in zip(out, bands, strict=True):
        target[:] = band


def _has_mask(dataset: DatasetReader) -> bool:
    """One for all bands. Alpha is left to the caller, since it may be a band in disguise."""
    flags = dataset.mask_flag_enums[0]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags


def _with_masks(layout: FileLayout, dataset: DatasetReader) -> FileLayout:
    """GDAL's no-data and mask, on pixels that another reader decodes."""
    if not _has_mask(dataset):
        return replace(layout, nodata=None if dataset.nodata is None else nodata.parse(dataset.nodata))
    y, x = layout.axes.index("Y"), layout.axes.index("X")

    def read(window: Window) -> StoredSamples:
        samples = layout.read(window)
        with gdal.environment():
            keep = dataset.read_masks(1, window=tuple((window[axis].start, window[axis].stop) for axis in (y, x))) != 0
        keep = keep.reshape([size if axis in (y, x) else 1 for axis, size in enumerate(extent(window))])
        return samples._replace(keep=keep if samples.keep is None else keep & samples.keep)

    return replace(layout, read=read)


def _placed(layout: FileLayout, dataset: DatasetReader | None, path: Path | None) -> FileLayout:
    """The layout with its position, if it has one. It is then never rotated, and its alpha is often infrared."""
    transform = None if dataset is None or dataset.transform.is_identity else dataset.transform
    points, crs = ([], None) if dataset is None else dataset.gcps
    worlds = sidecars.world_files(path) if path else []
    world_crs = None
    if worlds and not points and (dataset is None or transform is None or str(worlds[0]) in dataset.files):
        transform = _world(worlds[0])
        world_crs = None if dataset is not None and dataset.crs else _projection(worlds[0])
    if transform is not None or not points:
        points = []
        crs = None if dataset is None else dataset.crs
    geometry = replace(
        layout.geometry,
        transform=None if transform is None else tuple(transform)[:6],
        crs=crs.to_wkt() if crs else world_crs,
        control_points=tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points),
        rpcs=None if dataset is None else dataset.tags(ns="RPC") or None,
    )
    if not geometry.is_georeferenced:
        return layout
    steps = dict(layout.steps)
    if transform is not None:
        shape = (layout.shape[layout.axes.index("Y")], layout.shape[layout.axes.index("X")])
        steps = ground.pixel_steps(tuple(transform)[:6], geometry.crs, shape)
    may_be_channel = dataset is not None and dataset.driver in ("GTiff", "JP2OpenJPEG", "VRT", "HFA")
    return replace(layout, geometry=geometry, steps=steps, orientation=1, alpha_may_be_channel=may_be_channel)


def _projection(world_file: Path) -> str | None:
    """The coordinate system in the .prj file that goes with a world file, which GDAL does not read."""
    for path in filter(Path.is_file, map(world_file.with_suffix, (".prj", ".PRJ"))):
        try:
            return ground.as_wkt(path.read_text("utf-8-sig", "replace").strip())
        except CRSError:
            raise InputError(f"{path.name}, beside it, does not hold a coordinate system as WKT") from None
    return None


def _world(path: Path) -> Affine:
    """GDAL passes over a damaged world file in silence, and reads the number after a byte-order mark as 0."""
    try:
        transform = loadsw(" ".join(path.read_text("utf-8-sig").replace(",", ".").split()[:6]))
        if all(map(isfinite, transform)) and not transform.is_degenerate:
            return transform
    except ValueError:
        pass
    raise InputError(f"its world file, {path.name}, does not hold six numbers that place it")
