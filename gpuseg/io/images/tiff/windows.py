"""Decode only the pages, strips and tiles that a window of a TIFF touches."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import prod

import numpy as np
from tifffile import FileHandle, TiffFrame, TiffPage, TiffPageSeries

from gpuseg.io.images.layout import StoredSamples, Window, extent
from gpuseg.io.images.tiff.segments import SegmentDecoder
from gpuseg.runtime import threads

Page = TiffPage | TiffFrame


def outer_axes(series: TiffPageSeries) -> int | None:
    """How many of the series' axes count pages. None if the others are not the axes of a page."""
    inner = [size for size in series.keyframe.shaped if size > 1]
    fits = (at for at in range(len(series.shape) + 1) if [size for size in series.shape[at:] if size > 1] == inner)
    return next(fits, None)


def page_numbers(series: TiffPageSeries, window: Window) -> list[int]:
    """The pages that a window touches, in order."""
    outer = outer_axes(series)
    if outer is None:
        return list(range(len(series)))
    numbers = [0]
    for size, span in zip(series.shape[:outer], window, strict=False):
        numbers = [number * size + index for number in numbers for index in range(span.start, span.stop)]
    return numbers


def find_page(series: TiffPageSeries, number: int) -> Page | None:
    page = series[number]
    if series.kind != "mmstack" or not isinstance(page, TiffFrame):
        return page
    if not page.offset:
        return None
    with _opened(page.parent.filehandle):  # tifffile guesses where such a page's pixels lie
        return TiffFrame(page.parent, number, offset=page.offset, keyframe=page.keyframe)


class Windows:
    """A reader for a series that has `outer_axes`. Within a page, the axes are plane, depth, row, column and sample."""

    def __init__(self, series: TiffPageSeries, outer: int, masks_gaps: bool) -> None:
        """With `masks_gaps`, the strips and tiles that the file leaves out are masked. Otherwise they are filled."""
        self._masks_gaps = masks_gaps
        self._series = series
        self._model = series.keyframe
        self._lock = threading.Lock()
        self._decoders: dict[tuple[int, int], SegmentDecoder] = {}
        model = self._model
        own = [axis for axis in range(outer, len(series.shape)) if series.shape[axis] > 1]
        self._axis_of = dict(zip((axis for axis in range(5) if model.shaped[axis] > 1), own, strict=True))
        self._segment = (1, model.tiledepth, model.tilelength) if model.is_tiled else (1, 1, model.rowsperstrip)
        least = (*((1, 1, 1) if model.is_final else self._segment), *model.shaped[3:])
        chunks = {axis: min(least[inner], series.shape[axis]) for inner, axis in self._axis_of.items()}
        self.chunks = tuple(chunks.get(axis, 1) for axis in range(len(series.shape)))

    def read(self, window: Window) -> StoredSamples:
        inner = tuple(window[self._axis_of[axis]] if axis in self._axis_of else slice(0, 1) for axis in range(5))
        numbers = page_numbers(self._series, window)
        rows = np.empty((len(numbers), *extent(inner[:3]), *self._model.shaped[3:]), self._series.dtype)
        gaps: list[tuple[int | slice, ...]] = []
        if self._model.is_final:
            for number, out in zip(numbers, rows, strict=True):
                self._copy(number, inner, out)
        else:
            pages = [find_page(self._series, number) for number in numbers]
            indices = self._segments(inner)

            def decode(task: int) -> None:
                at, segment = divmod(task, len(indices))
                if gap := self._decode(pages[at], indices[segment], inner, rows[at]):
                    gaps.append((at, *gap))

            threads.deal(decode, len(pages) * len(indices), rows.size)
        values = rows[..., inner[3], inner[4]].reshape(extent(window))
        if not (gaps and self._masks_gaps):
            return StoredSamples(values)
        keep = np.ones(rows.shape[:-1], bool)
        for gap in gaps:
            keep[gap] = False
        one_sample = [1 if axis == self._axis_of.get(4) else size for axis, size in enumerate(values.shape)]
        return StoredSamples(values, keep[..., inner[3]].reshape(one_sample))

    def _copy(self, number: int, inner: Window, out: np.ndarray) -> None:
        """Rows that are stored as they are need no strips."""
        series = self._series
        model = self._model
        if series.dataoffset is None or series.kind == "mmstack":
            page = find_page(series, number)
            assert page is not None
            tiff = page.parent
            start = page.dataoffsets[0]
        else:  # ImageJ lists only the first page of a large stack
            tiff = model.parent
            start = series.dataoffset + number * model.nbytes
        row_bytes = prod(model.shaped[3:]) * out.itemsize
        with _opened(tiff.filehandle) as file:
            for plane, depth in np.ndindex(out.shape[:2]):
                first = (inner[0].start + plane, inner[1].start + depth, inner[2].start)
                file.seek(start + int(np.ravel_multi_index(first, model.shaped[:3])) * row_bytes)
                if file.readinto(out[plane, depth].view(np.uint8)) < out[plane, depth].nbytes:  # type: ignore[arg-type]
                    raise EOFError("its pixels run past its end")
        if not out.dtype.newbyteorder(tiff.byteorder).isnative:
            out.byteswap(inplace=True)

    def _segments(self, inner: Window) -> list[int]:
        model = self._model
        across = -(-model.imagewidth // model.tilewidth) if model.is_tiled else 1
        _, layers, down = (-(-size // step) for size, step in zip(model.shaped, self._segment, strict=False))
        spans = (
            range(span.start // step, -(-span.stop // step)) for span, step in zip(inner, self._segment, strict=False)
        )
        return [((plane * layers + z) * down + y) * across + x for plane, z, y, x in product(*spans, range(across))]

    def _decode(self, page: Page | None, index: int, inner: Window, out: np.ndarray) -> tuple[int | slice, ...]:
        """Returns the part of `out` that the segment stands for if the file leaves it out, and otherwise nothing."""
        assert page is not None and page.keyframe is not None
        model = page.keyframe
        key = (id(model.parent), model.hash)  # the pages of a series may differ in their compression
        data = None
        with self._lock, _opened(page.parent.filehandle) as file:
            if key not in self._decoders:
                self._decoders[key] = SegmentDecoder(model)
            tables = page.jpegtables
            if page.dataoffsets[index] and page.databytecounts[index]:
                file.seek(page.dataoffsets[index])
                data = file.read(page.databytecounts[index])
        values, (plane, z, y, x, _), shape = self._decoders[key](data, index, tables, model.jpegheader)
        source = []
        target = []
        for corner, size, span in zip((z, y, x), shape, (*inner[1:3], slice(0, model.imagewidth)), strict=False):
            start, stop = max(corner, span.start), min(corner + size, span.stop)
            source.append(slice(start - corner, stop - corner))
            target.append(slice(start - span.start, stop - span.start))
        out[plane - inner[0].start][tuple(target)] = model.nodata if values is None else values[tuple(source)]
        return (plane - inner[0].start, *target) if values is None else ()


@contextmanager
def _opened(file: FileHandle) -> Iterator[FileHandle]:
    """tifffile keeps the other files of a set closed, as there may be thousands."""
    was_closed = file.closed
    if was_closed:
        file.open()
    try:
        yield file
    finally:
        if was_closed:
            file.close()
