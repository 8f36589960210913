"""Tell from its structure that a TIFF is cut off. tifffile would drop its pages and tags, or fill them with zeros."""

import json
import struct
from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
from tifffile import COMPRESSION, TIFF, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from gpuseg.errors import InputError
from gpuseg.io.damage import check_declared_size
from gpuseg.io.images.tiff.tags import GDAL_TAGS

# Above what each scheme can reach, allowing for subsampled colours and a short last strip.
_BEST_RATIOS: dict[int, int] = {
    COMPRESSION.NONE: 8,
    COMPRESSION.PACKBITS: 256,
    COMPRESSION.ADOBE_DEFLATE: 4096,
    COMPRESSION.DEFLATE: 4096,
    COMPRESSION.LZW: 8192,
    COMPRESSION.JPEG: 8192,
}
_BEST_RATIO_OF_ANY = 1 << 20
_BYTES_OF_TYPE = {kind: struct.calcsize("<" + code) for kind, code in TIFF.DATA_FORMATS.items()}
_FIRST_PRIVATE_TAG = 32768
_HEADER_BYTES = 8


def check_directories(tiff: TiffFile) -> None:
    """Each page's directory, and the values of its tags, must lie within the file."""
    first = tiff.pages.first
    size = tiff.filehandle.size
    inline_bytes = 8 if tiff.is_bigtiff else 4
    entry = struct.Struct(tiff.byteorder + ("HHQQ" if tiff.is_bigtiff else "HHII"))
    for offset, entries in _directories(tiff, [first.offset, *(first.subifds or ())]):
        for code, kind, count, start in entry.iter_unpack(entries):
            length = count * _BYTES_OF_TYPE.get(kind, 0)
            is_lost = length > inline_bytes and not _HEADER_BYTES <= start <= size - length
            # Nothing reads the private tags of later pages.
            if is_lost and (offset == first.offset or code < _FIRST_PRIVATE_TAG or code in GDAL_TAGS):
                raise InputError(f"the file is cut off or damaged: the value of its tag {code} lies outside it")


def _directories(tiff: TiffFile, starts: list[int]) -> Iterator[tuple[int, bytes]]:
    """The offset and the entries of each directory. tifffile would follow a long loop until memory ran out."""
    file = tiff.filehandle
    sizes = tiff.tiff
    for offset in starts:
        seen = set()
        while offset:
            if offset in seen:
                raise InputError("the file is damaged: its list of pages is a loop")
            seen.add(offset)
            try:
                file.seek(offset)
                (count,) = struct.unpack(sizes.tagnoformat, file.read(sizes.tagnosize))
                entries = file.read(min(count * sizes.tagsize, file.size))
                (following,) = struct.unpack(sizes.offsetformat, file.read(sizes.offsetsize))
            except struct.error:
                raise InputError("the file is cut off in its list of pages") from None
            yield offset, entries
            offset = following


def check_declared_pages(tiff: TiffFile) -> None:
    """A stack whose writer stopped early is a sound TIFF, with fewer pages than its first page announces."""
    if tiff.series[0].kind in ("ome", "mmstack", "ndtiff"):  # these list each plane, so `check_pages` sees the gaps
        return
    declared = _declared_pages(tiff)
    if declared > 1 and declared > sum(_held_pages(tiff, series) for series in tiff.series):
        raise InputError(f"the file is cut off or unfinished: it lacks some of its {declared:,} planes")


def _held_pages(tiff: TiffFile, series: TiffPageSeries) -> int:
    """Where pages are missing, tifffile takes the bytes after the first for their pixels, other directories too."""
    if series.size > series.keyframe.size and series.dataoffset is not None:
        following = series.keyframe.index + 1
        if following < len(tiff.pages) and 0 < tiff.pages[following].offset - series.dataoffset < series.nbytes:
            return 1
    return series.size // max(series.keyframe.size, 1)


def _declared_pages(tiff: TiffFile) -> int:
    page = tiff.pages.first
    if any(code in page.tags for code in GDAL_TAGS) and not tiff.pages.is_multipage:
        return 1  # GDAL copies the description of a stack into each plane that it extracts
    if (shaped := page.shaped_description) and shaped.startswith("{"):
        return prod(json.loads(shaped)["shape"]) // max(page.size, 1)
    imagej = tiff.imagej_metadata or {}
    channels = imagej.get("channels", 1)
    planes = max(imagej.get("images", 1), imagej.get("frames", 1) * imagej.get("slices", 1) * channels)
    return planes // channels if channels == page.samplesperpixel else planes


def check_pages(pages: Iterable[TiffPage | TiffFrame | None]) -> None:
    """Every strip or tile must lie within the file."""
    for page in pages:
        if page is None or page.keyframe is None:
            raise InputError("some of its planes are missing: the file is incomplete, or other files of its set are")
        model = page.keyframe
        if model.is_final:
            check_end(page.parent, page.dataoffsets[0] + model.nbytes)
            continue
        if min(len(page.dataoffsets), len(page.databytecounts)) < prod(model.chunked):
            raise InputError("the file is damaged: it lists too few strips or tiles for its size")
        lengths = np.array(page.databytecounts, np.float64)
        check_end(page.parent, (lengths + page.dataoffsets).max())
        bits = model.bitspersample if isinstance(model.bitspersample, int) else 1
        declared = int(np.count_nonzero(lengths)) * prod(model.chunks) * bits // 8  # a sparse file leaves tiles out
        check_declared_size(declared, int(lengths.sum()), _BEST_RATIOS.get(model.compression, _BEST_RATIO_OF_ANY))


def check_end(tiff: TiffFile, end: float) -> None:
    if end > tiff.filehandle.size:
        raise InputError("the file is cut off: its pixels run past its end")
