"""What the out-of-core tasks share: deciding on slabs, reading a file by rows, and one pass that writes the outputs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpuseg.data.picture import Picture
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.overlay_files import FileOnGrid
from gpuseg.inputs.sources import ArraySource, Rows, RowSource
from gpuseg.io.images import ImageSource
from gpuseg.io.labels import LabelsWriter, writer_bytes
from gpuseg.jobs.outputs.measurements import Measurements, write_preview
from gpuseg.jobs.scheduling.budget import HandedBack
from gpuseg.jobs.tasks.settings import picture_of
from gpuseg.jobs.work import Work
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.srm.slabs.segmenting import is_one_slab
from gpuseg.typing import Style

PREVIEW_SIDE = 2048  # pixels
LEAST_OUTLINED = 64  # a preview has borders if its regions have so many pixels on average
GDAL_CACHE = 1 << 26  # bytes


@dataclass
class FileSource:
    """A time point of a file that can be read in parts, within the job's mask."""

    file: ImageSource
    mask: FileOnGrid | None
    time: int
    may_hide: bool = True

    def __post_init__(self) -> None:
        self.shape = self.file.shape
        self.channels = self.file.channels
        self.dtype = self.file.dtype
        self.chunk_height = self.file.chunk_height
        self.mask_bytes = 0 if self.mask is None or self.mask.held_bytes else self.mask.decoding_bytes

    def rows(self, start: int, stop: int, for_cluster: bool = False) -> Rows:
        return partial(self._read, start, stop)

    def _read(self, start: int, stop: int) -> Picture:
        mask = self.mask.read(self.time, start, stop) if self.mask else None
        return picture_of(self.file.read(start, stop).within(mask))


class SampledPreview:
    """Every so many pixels of a picture, or of a volume's middle slice, gathered slab by slab."""

    def __init__(self, shape: tuple[int, ...], channels: int, dtype: np.dtype) -> None:
        self._middle = shape[0] // 2 if len(shape) == 3 else None
        self._step = -(-max(shape[-2:]) // PREVIEW_SIDE)
        self.labels = np.zeros([-(-length // self._step) for length in shape[-2:]], np.int32)
        self.pixels = np.zeros((*self.labels.shape, min(channels, 4)), dtype)  # past three, none is shown

    def add(self, start: int, labels: np.ndarray, pixels: np.ndarray) -> None:
        if self._middle is not None:
            if not start <= self._middle < start + len(labels):
                return
            start, labels, pixels = 0, labels[self._middle - start], pixels[self._middle - start]
        taken = slice(-start % self._step, None, self._step), slice(None, None, self._step)
        rows = slice(-(-start // self._step), -(-(start + len(labels)) // self._step))
        self.labels[rows], self.pixels[rows] = labels[taken], pixels[taken][..., : self.pixels.shape[-1]]

    def write(self, work: Work, style: Style, infix: str = "") -> None:
        outlined = self._step == 1 or LEAST_OUTLINED * len(np.unique(self.labels)) <= self.labels.size
        write_preview(work, self.labels, self.pixels, style, work.reading.value_range, infix, outlined)


class Labelled(Protocol):
    """Labels that can be painted a slab at a time, as `Segmented` describes."""

    @property
    def count(self) -> int: ...

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray: ...

    def slabs(self, also: Callable[[int, int], Any]) -> Iterator[tuple[int, np.ndarray, Any]]: ...


def bytes_if_whole(work: Work, needs: Needs, choice: str) -> int | None:
    """The memory to reserve for the whole picture, or None if it must go in slabs. A worker may hand it back."""
    budget = work.budget
    size = needs.whole(budget.stated_memory is not None)
    memory = budget.stated_memory or (lambda: budget.memory)
    whole = budget.client is None and is_one_slab(needs, size, memory, choice, budget.scratch or work.folder)
    if budget.handed_back_from and work.image.in_parts and (not whole or needs.pixels >= budget.handed_back_from):
        raise HandedBack
    return size if whole else None


def reserved_bytes(work: Work, has_preview: bool) -> int:
    """What reading and writing take of the budget, besides the slabs."""
    image = work.image
    reserved = writer_bytes(image.shape, image.geometry) + GDAL_CACHE * image.geometry.is_georeferenced
    if work.mask is not None and work.mask.held_bytes:
        work.mask.read(0, 0, 1)  # it is decoded whole, so do that while the memory is free
        reserved += work.mask.held_bytes
    if not image.in_parts:
        reserved += _check_decodable(work)
    if has_preview:
        preview = SampledPreview(image.shape, len(image.channels), image.dtype)
        reserved += 2 * (preview.labels.nbytes + preview.pixels.nbytes)
    return reserved


def write_slabs(
    labelled: Labelled,
    source: RowSource,
    writer: LabelsWriter,
    measurements: Measurements,
    connected: bool,
    time: int,
    preview: SampledPreview | None,
) -> None:
    """Write one time point's labels, and measure and sample them, in one pass."""
    measure = measurements.in_slabs(labelled.count, connected, time, labelled.zeros)
    read = partial(pixels_of, source) if measurements.wanted or preview else lambda *_: None
    for start, labels, pixels in labelled.slabs(read):
        labels = labels.reshape(-1, *source.shape[1:])
        writer.write(labels)
        if pixels is not None:
            measure(labels, pixels)
            if preview is not None:
                preview.add(start, labels, pixels)


def pixels_of(source: RowSource, start: int, stop: int) -> np.ndarray:
    values = source.rows(start, stop)().values
    return values if len(source.shape) == 3 else values[0]


def source_of(work: Work, time: int) -> RowSource:
    if work.image.in_parts:
        return FileSource(work.image.source(time), work.mask, time)
    frame = work.read(time, 0, work.image.shape[0])
    return ArraySource(frame.pixels, frame.mask, -1, len(work.image.shape) == 3)


def _check_decodable(work: Work) -> int:
    """The bytes that a picture takes if it must be decoded whole."""
    needed = work.image.decoding_bytes
    if needed > work.budget.memory:
        raise InputError(
            f"decoding it takes {in_words(needed)} of memory, and there is {in_words(work.budget.memory)}. "
            "This file cannot be read in parts: allow more with --memory, or save it as a tiled TIFF or as OME-Zarr"
        )
    return math.prod(work.image.shape) * (work.needs().stored + 1)
