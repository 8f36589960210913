"""What a TIFF's tags say that its samples are."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    PLANARCONFIG,
    TIFF,
    TiffFile,
    TiffPage,
    TiffPageSeries,
    imwrite,
)

from gpuseg.errors import InputError
from gpuseg.io.images import axes, openslide
from gpuseg.io.images.layout import Directory, FileLayout, StoredSamples, Window, at_once, extent
from gpuseg.io.images.pillow_formats import describe_image
from gpuseg.io.images.tiff import channels, damage, imagej, sizes, slides, windows
from gpuseg.io.images.tiff.choosing import Choice, choose, window_of
from gpuseg.io.images.tiff.file_sets import open_set
from gpuseg.io.images.tiff.quiet import quietly
from gpuseg.io.images.tiff.tags import GDAL_TAGS, gdal_tags

_COLOURS = {
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "rgb",  # the JPEG decoder converts it
}
_AXIS_NAMES = str.maketrans("IE", "QC")  # tifffile's letters for unlabelled pages, and for wavelengths
_GDAL_LACKS = {scheme for scheme in COMPRESSION if re.search("PNG|JPEGX[LR]|JPEG_?2000|JP2000", scheme.name)}
_MICROSCOPES = ("imagej", "ome", "mmstack", "ndtiff", "lsm", "stk", "fluoview", "nih", "sis")


@contextmanager
def opened(
    source: Path | IO[bytes], series: int | None = None, page: int | None = None, split_positions: bool = True
) -> Iterator[FileLayout]:
    """Describe one of the file's pictures, or one page of it."""
    with open_set(source) as tiff:
        if isinstance(source, Path) and (format_name := slides.stitched_format(tiff)):
            axes.choose_picture([source], series)
            with openslide.opened(source, format_name) as layout:
                yield layout
            return
        with quietly():
            if page is None:
                damage.check_declared_pages(tiff)
                choice = choose(tiff, series, split_positions)
            else:
                choice = Choice(TiffPageSeries([tiff.pages[page]]), {})
            _check_extent(choice)
            layout = _describe(tiff, choice)
        yield layout


def _check_extent(choice: Choice) -> None:
    series = choice.series
    if series.dataoffset is not None and series.kind != "mmstack":
        damage.check_end(series.keyframe.parent, series.dataoffset + series.nbytes)
        return
    planes = series.size // max(series.keyframe.size, 1)
    if planes > len(series) or (not series.is_multifile and planes > series.keyframe.parent.filehandle.size):
        raise InputError(f"the file is cut off or damaged: it does not hold the {planes:,} planes that it promises")
    damage.check_pages(windows.find_page(series, number) for number in windows.page_numbers(series, window_of(choice)))


def _describe(tiff: TiffFile, choice: Choice) -> FileLayout:
    series = choice.series
    page = choice.series.keyframe
    geometry = sizes.read_geometry(tiff, series)
    compressed_as_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)
    if page.photometric not in _COLOURS or (page.photometric == PHOTOMETRIC.YCBCR and not compressed_as_jpeg):
        layout = _through_pillow(tiff, series)
    else:
        layout = _with_colours(_samples(tiff, choice), tiff, series)
    layout = replace(layout, geometry=geometry, steps=sizes.steps(geometry), directory=_directory(tiff, series, layout))
    layout = replace(layout, channel_names=channels.names(tiff, series))
    return imagej.with_calibration(layout, tiff.imagej_metadata or {})


def _samples(tiff: TiffFile, choice: Choice) -> FileLayout:
    series = choice.series
    chosen = window_of(choice)
    if len(series.shape) == 1:
        return FileLayout((1, *series.shape), "YX", series.dtype, _whole(series, (1, *series.shape)))
    outer = windows.outer_axes(series)
    # A scanner leaves out the tiles that it did not scan. In a plain grey TIFF, GDAL leaves out those that are zero.
    masks_gaps = series.kind in (*slides.KINDS, *_MICROSCOPES) or series.keyframe.samplesperpixel > 2
    reader = None if outer is None or series.transform else windows.Windows(series, outer, masks_gaps)
    read_series = _whole(series, series.shape) if reader is None else reader.read

    def read(window: Window) -> StoredSamples:
        pairs = zip(window, chosen, strict=True)
        with quietly():
            return read_series(tuple(slice(span.start + part.start, span.stop + part.start) for span, part in pairs))

    dtype = None if series.transform else series.dtype
    chunks = None if reader is None else reader.chunks
    names = tuple("pages" if letter in "IQ" else TIFF.AXES_NAMES.get(letter, letter) for letter in series.axes)
    return FileLayout(extent(chosen), _axes(tiff, series), dtype, read, chunks, axis_names=names)


def _whole(series: TiffPageSeries, shape: tuple[int, ...]) -> Callable[[Window], StoredSamples]:
    return at_once(lambda: StoredSamples(series.asarray().reshape(shape)))


def _axes(tiff: TiffFile, series: TiffPageSeries) -> str:
    letters = series.axes.translate(_AXIS_NAMES)
    page = series.keyframe
    if series.kind not in (*_MICROSCOPES, "shaped") and (tiff.is_ome or tiff.is_lsm or tiff.is_mmstack):
        # The metadata that tells channels from slices is missing or damaged.
        return "".join(axes.unknown_letter(at) if letter == "Q" else letter for at, letter in enumerate(letters))
    if page.samplesperpixel > 1 and "S" not in letters and letters.count("C") == 1:
        samples = letters.index("C")  # OME and tifffile let the writer call a pixel's samples channels
        return letters.replace("C", "S") if series.shape[samples] == page.samplesperpixel else letters
    is_labelled = series.kind in _MICROSCOPES or (series.kind == "shaped" and '"axes"' in page.description)
    if not is_labelled and letters.endswith("QYX") and series.shape[-3] > 1:
        return axes.unlabelled(series.shape)
    return letters


def _with_colours(layout: FileLayout, tiff: TiffFile, series: TiffPageSeries) -> FileLayout:
    page = series.keyframe
    colour = _COLOURS[PHOTOMETRIC(page.photometric)]
    colour_samples = page.samplesperpixel - len(page.extrasamples)
    if 262 not in page.tags or colour_samples < {"rgb": 3, "cmyk": 4}.get(colour, 0):
        colour = "grey"
    from_microscope = any(getattr(tiff, f"is_{kind}") for kind in _MICROSCOPES)
    if from_microscope and colour in ("palette", "inverted") and page.bitspersample != 1:
        colour = "grey"  # its table only says how to display the values
    kinds = enumerate(page.extrasamples, start=colour_samples)
    alpha = next((at for at, kind in kinds if kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)), None)
    # tifffile calls any four channels RGB and alpha, unless it is told otherwise. Paint programs mean it.
    from_array = from_microscope or tiff.is_shaped or page.software.startswith("tifffile")
    from_array = from_array or page.planarconfig == PLANARCONFIG.SEPARATE or series.dtype != np.uint8
    return replace(
        layout,
        colour=colour,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else 8,
        palette=lambda: _palette(page),
        alpha=alpha or None,
        alpha_may_be_channel=from_array and page.extrasamples == (EXTRASAMPLE.UNASSALPHA,) and colour == "rgb",
        orientation=page.tags.valueof("Orientation", 1),
    )


def _directory(tiff: TiffFile, series: TiffPageSeries, layout: FileLayout) -> Directory:
    page = series.keyframe
    letters = "".join(letter for letter, size in zip(layout.axes, layout.shape, strict=True) if size > 1)
    is_one_page = series.size == page.size and set(letters) <= set("YXS") and not tiff.is_imagej
    has_mask = any(other.keyframe.is_mask for other in tiff.series)
    has_tags = has_mask or page.compression == COMPRESSION.LERC or any(code in page.tags for code in GDAL_TAGS)
    number = page.index if page.parent is tiff else 0
    if page.compression not in _GDAL_LACKS or has_mask:
        return Directory(number, is_one_page and series.kind not in _MICROSCOPES, has_tags, None)
    imwrite(stand_in := BytesIO(), np.zeros((1, 1), series.dtype), extratags=gdal_tags(page))
    return Directory(number, False, has_tags, stand_in.getvalue())


def _palette(page: TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise InputError("the file is damaged: its palette is missing")
    entries = page.colormap.T
    return (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)  # some writers store 8 bits, not 16


def _through_pillow(tiff: TiffFile, series: TiffPageSeries) -> FileLayout:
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
