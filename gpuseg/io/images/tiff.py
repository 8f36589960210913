"""TIFF, with its OME, ImageJ and GeoTIFF dialects."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import cache
from io import BytesIO
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from gpuseg.errors import InputError
from gpuseg.io.images.geometry import read_geometry
from gpuseg.io.images.layout import Layout, Samples
from gpuseg.io.images.ordinary import describe_image

_COLOURS = {
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "rgb",  # the JPEG decoder converts it
}
_AXIS_NAMES = str.maketrans("IE", "QC")  # tifffile's letters for unlabelled pages, and for wavelengths

# tifffile makes the best of a cut-off file: it drops pages and tags, or fills them with zeros, and only logs it.
_LOSS = re.compile(
    r"invalid (page |value )?offset|circular|corrupted (tag list|file)|failed to read [0-9]+ bytes|segments, got"
)
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _overhear(record: logging.LogRecord) -> bool:
    complaints = _complaints.get()
    if complaints is not None:
        complaints.append(record.getMessage())
    return complaints is None


tifffile.logger().addFilter(_overhear)


@contextmanager
def _refusing_losses() -> Iterator[None]:
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        yield
    finally:
        _complaints.reset(token)
        for complaint in filter(_LOSS.search, complaints):
            raise InputError(f"the file is cut off or damaged ({re.sub(r'<[^>]*> ', '', complaint)})")


@contextmanager
def opened(source: Path | IO[bytes], series: int | None = None, page: int | None = None) -> Iterator[Layout]:
    """Describe one of the file's series, or one page of it."""
    with _refusing_losses():
        tiff = TiffFile(source)
    with tiff:
        with _refusing_losses():
            chosen = _choose(tiff, series) if page is None else TiffPageSeries([tiff.pages[page]])
            layout = _describe(tiff, chosen)
        yield layout


def _choose(tiff: TiffFile, index: int | None) -> TiffPageSeries:
    chain_end = tiff.pages.next_page_offset  # asking for it walks the pages, which finds most cuts
    if chain_end is not None and chain_end + tiff.tiff.offsetsize > tiff.filehandle.size:
        raise InputError("the file is cut off in its list of pages")
    pictures = [series for series in tiff.series if _is_picture_of(tiff, series)] or tiff.series
    first = pictures[0]
    if index is not None:
        if index >= len(pictures):
            raise InputError(f"--series asks for picture {index}, but the file has 0 to {len(pictures) - 1}")
        return pictures[index]
    if len(pictures) == 1 or first.kind not in ("generic", "shaped", "ome"):
        return first  # the others in a slide are its label and its overview
    if first.kind != "ome" and all(len(one) == 1 and one.keyframe.hash == first.keyframe.hash for one in pictures):
        pages = [one.keyframe for one in pictures]  # a stack that was written page by page
        return TiffPageSeries(pages, (len(pages), *pages[0].shape), first.dtype, "Q" + pages[0].axes)
    shapes = ", ".join(str(series.shape) for series in pictures[:4]) + ", ..." * (len(pictures) > 4)
    raise InputError(f"the file holds {len(pictures)} separate pictures, {shapes}; choose one with --series, from 0")


def _is_picture_of(tiff: TiffFile, series: TiffPageSeries) -> bool:
    """Not a thumbnail or a mask, nor one of the pictures that OME metadata lists but other files hold."""
    elsewhere = series.kind == "ome" and not any(page is not None and page.parent is tiff for page in series)
    return not (elsewhere or series.keyframe.is_reduced or series.keyframe.is_mask)


def _describe(tiff: TiffFile, series: TiffPageSeries) -> Layout:
    page = series.keyframe
    shape, axes = tuple(series.shape), series.axes.translate(_AXIS_NAMES)
    if len(shape) == 1:
        shape, axes = (1, *shape), "YX"
    if page.samplesperpixel > 1 and "S" not in axes and axes.count("C") == 1:
        samples = axes.index("C")  # OME and tifffile let the writer call a pixel's samples channels
        axes = axes.replace("C", "S") if shape[samples] == page.samplesperpixel else axes
    geometry = read_geometry(tiff, series)
    compressed_as_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)
    if page.photometric not in _COLOURS or (page.photometric == PHOTOMETRIC.YCBCR and not compressed_as_jpeg):
        return replace(_through_pillow(tiff, series), geometry=geometry)

    colour = _COLOURS[PHOTOMETRIC(page.photometric)]
    colour_samples = page.samplesperpixel - len(page.extrasamples)
    if 262 not in page.tags or colour_samples < {"rgb": 3, "cmyk": 4}.get(colour, 0):
        colour = "grey"
    kinds = enumerate(page.extrasamples, start=colour_samples)
    alpha = next((at for at, kind in kinds if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)), None)
    mask = _mask_page(tiff, page) if len(series) == 1 else None
    nodata = _nodata(page.tags.valueof("GDAL_NODATA"), series.dtype)
    if nodata is not None:
        page.nodata = nodata.item()  # which fills the tiles that a sparse file leaves out

    @cache
    def whole() -> np.ndarray:
        return series.asarray().reshape(shape)

    def read(axis: int | None, index: int) -> Samples:
        with _refusing_losses():
            if index == 0:
                _check_extent(series)
            keep = None if mask is None else mask.asarray() != 0
            if axis is None:
                return Samples(series.asarray().reshape(shape), keep)
            if prod(shape[axis + 1 :]) % page.size:  # the steps lie inside the pages
                return Samples(whole().take([index], axis), keep)
            return Samples(_read_step(tiff, series, shape, axis, index), keep)

    return Layout(
        shape,
        axes,
        read,
        colour=colour,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else 8,
        palette=_palette(page) if colour == "palette" else None,
        alpha=alpha or None,
        alpha_may_be_band=bool(geometry.geotiff),
        nodata=nodata,
        orientation=1 if geometry.geotiff else page.tags.valueof("Orientation", 1),  # maps ignore it
        geometry=geometry,
    )


def _read_step(tiff: TiffFile, series: TiffPageSeries, shape: tuple[int, ...], axis: int, index: int) -> np.ndarray:
    """Decode only the pages of one time point, so that a long recording need not fit in memory."""
    page = series.keyframe
    run = prod(shape[axis + 1 :]) // page.size  # pages that follow each other
    numbers = [
        (outer * shape[axis] + index) * run + inner for outer in range(prod(shape[:axis])) for inner in range(run)
    ]
    if series.dataoffset is None:
        pages = [tiff.asarray(number, series=series) for number in numbers]
    else:  # ImageJ lists only the first page of a large stack
        dtype = series.dtype.newbyteorder(tiff.byteorder)
        offsets = (series.dataoffset + number * page.nbytes for number in numbers)
        pages = [tiff.filehandle.read_array(dtype, page.size, offset) for offset in offsets]
    return np.stack(pages).reshape(*shape[:axis], 1, *shape[axis + 1 :])


def _check_extent(series: TiffPageSeries) -> None:
    """Some decoders return what there is of a strip without a word."""
    for page in series:
        if page is None:
            raise InputError("some of its planes are missing: the file is incomplete, or other files of its set are")
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > page.parent.filehandle.size:
            raise InputError("the file is cut off: its pixels run past its end")


def _nodata(text: str | None, dtype: np.dtype) -> np.generic | None:
    """The value as the file's type holds it. An integer type that cannot hold it has no such pixel."""
    if not text or dtype.kind == "b":
        return None
    try:
        number = Decimal(text.strip().replace(",", "."))
    except InvalidOperation:
        raise InputError(f"the file's no-data value, {text!r}, is not a number") from None
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return dtype.type(float(number))
    fits = number.is_finite() and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number)
    return dtype.type(int(number)) if fits else None


def _palette(page: TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise InputError("the file is damaged: its palette is missing")
    entries = page.colormap.T
    return (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)  # some writers store 8 bits, not 16


def _mask_page(tiff: TiffFile, picture: TiffPage) -> TiffPage | None:
    """The mask that GDAL stores where compression would blur a no-data value."""
    size = (picture.imagelength, picture.imagewidth)
    pages = (page.aspage() for page in tiff.pages)
    return next((page for page in pages if page.is_mask and page.shape == size), None)


def _through_pillow(tiff: TiffFile, series: TiffPageSeries) -> Layout:
    """Pillow converts the rarer colour spaces."""
    from PIL.TiffImagePlugin import TiffImageFile

    page = series.keyframe
    if len(series) > 1 or page.photometric not in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB):
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"its colours are stored as {name}, which gpuseg cannot convert here; save it as RGB")
    tiff.filehandle.seek(0)
    image = TiffImageFile(BytesIO(tiff.filehandle.read()))
    image.seek(page.index)
    return describe_image(image)
