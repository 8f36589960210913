"""The task behind `gpuseg measure`: the table of existing labels in one picture, a slab at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from gpuseg.data.limits import MAX_LABELS
from gpuseg.data.runs import run_starts
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.alignment import is_finer
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.overlay_files import FileOnGrid
from gpuseg.inputs.stacks import open_stack
from gpuseg.io.damage import naming_file
from gpuseg.io.grids import grid_of_file
from gpuseg.io.images import ImageFile, open_image
from gpuseg.io.images.formats import is_picture, is_picture_folder
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.measurements import Measurements
from gpuseg.jobs.tasks.slabs import GDAL_CACHE
from gpuseg.jobs.work import Reading, Work
from gpuseg.runtime.memory import Tables

SLAB_PIXELS = 1 << 22  # larger slabs gain nothing
RUN_BYTES = 120  # a pixel, besides its samples, if each is a run of its own
SLAB_SHARE = 0.5  # of the budget; the rest is for the regions' rows


@dataclass(frozen=True)
class ReadingForLabels(Reading):
    """A picture with larger pixels than the labels is read on their grid, so that no small region is lost."""

    labels: Path = Path()

    @contextmanager
    def image_of(self, item: Item) -> Iterator[ImageFile]:
        place = None
        if is_picture_folder(self.labels) or is_picture(self.labels):
            with naming_file(self.labels), open_image(self.labels) as labels:
                place = labels.shape, labels.geometry
        with super().image_of(item) as image:
            with naming_file(self.labels):
                is_coarse = place and is_finer(
                    grid_of_file(*place), grid_of_file(image.shape, image.geometry), "labels"
                )
            if not (place and is_coarse and len(place[0]) == len(image.shape)):
                yield image
                return
        with open_stack([Path(path) for path in item.bands or [item.source]], self.choices, place) as stack:
            yield stack


@dataclass(frozen=True)
class Measure:
    name: ClassVar[str] = "measure"
    backend: ClassVar[str] = "cpu"  # measuring takes less time than a transfer

    labels: Path
    polygons: bool = False

    def __call__(self, work: Work) -> dict[str, Any]:
        labels = work.on_grid(self.labels, "labels")
        rows, slab_bytes = _slab_rows(work, labels)
        table_bytes = (
            max(work.budget.memory - slab_bytes, 0) // 2
        )  # the list of labels and their neighbours take the rest
        is_large = rows < work.image.shape[0]
        regions = 0
        with (
            work.budget.reserve(work.budget.memory if is_large else slab_bytes),
            Measurements(work, True, self.polygons) as measurements,
            work.computing(),
        ):
            tables = Tables(table_bytes, work.budget.scratch or work.scratch()) if is_large else None
            for time in range(work.image.times):
                regions += self._measure(work, labels, time, rows, measurements, tables)
        return {"regions": regions, "backend": self.backend} | measurements.details

    def _measure(
        self, work: Work, labels: FileOnGrid, time: int, rows: int, measurements: Measurements, tables: Tables | None
    ) -> int:
        """Write one time point's rows, and count them. The first pass finds which labels there are."""
        height = work.image.shape[0]
        progress = work.resources().progress if tables else lambda _phase, _done: None

        def slabs(phase: str) -> Iterator[tuple[int, np.ndarray]]:
            for start in range(0, height, rows):
                progress(phase, start / height)
                with naming_file(self.labels):
                    slab = as_label_image(labels.read(time, start, start + rows)).zeroed()
                yield start, slab

        names, ends = _distinct(slabs("listing the labels"))
        if names[0] < 0 or len(names) > MAX_LABELS:
            problem = f"one is {names[0]}" if names[0] < 0 else f"there are {len(names) - 1:,}"
            raise InputError(
                f"{self.labels}: labels must not be negative, or over {MAX_LABELS - 1:,} in number, but {problem}"
            )

        def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
            if tables is None:
                return np.zeros(shape, dtype)
            table = tables.allocate(math.prod(shape), dtype)
            table.fill(0)
            return table.reshape(shape)

        before = measurements.rows
        add = measurements.of_labels(names, ends, time, zeros)
        for start, slab in slabs("measuring"):
            frame = work.read(time, start, start + rows)
            add(slab, frame.pixels, frame.mask)
            if tables is not None:
                tables.trim()
        return measurements.rows - before


def _distinct(slabs: Iterator[tuple[int, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The labels that occur, and 0, in rising order; and the row at which the last slab with each of them ends."""
    names = [np.zeros(1, np.int64)]
    ends = [np.zeros(1, np.uint32)]

    def merged() -> tuple[np.ndarray, np.ndarray]:
        distinct, latest = np.unique(np.concatenate(names[::-1]), return_index=True)
        return distinct, np.concatenate(ends[::-1])[latest]

    for start, slab in slabs:
        lines = np.ascontiguousarray(slab).reshape(-1, slab.shape[-1])
        names.append(np.unique(lines.ravel()[run_starts(lines, np)]).astype(np.int64))
        ends.append(np.full(len(names[-1]), start + len(slab), np.uint32))
        if sum(map(len, names)) > 2 * len(names[0]):  # merging only when they have doubled keeps the work linear
            names[:], ends[:] = ([part] for part in merged())
    return merged()


def _slab_rows(work: Work, labels: FileOnGrid) -> tuple[int, int]:
    """How many rows or slices to measure at a time, and the memory that this takes."""
    image = work.image
    needs = work.needs()
    files = [file for file in (labels, work.mask) if file is not None]
    decoding = max(image.decoding_bytes, *(file.decoding_bytes for file in files))
    kept = sum(8 * file.held_bytes for file in files) + (0 if image.in_parts else needs.pixels * needs.stored)
    fixed = decoding + kept + GDAL_CACHE * (image.geometry.is_georeferenced and needs.pixels > SLAB_PIXELS)
    row_pixels = math.prod(image.shape[1:])
    row_bytes = row_pixels * (RUN_BYTES + 3 * needs.stored)
    if fixed + row_bytes > work.budget.memory:
        there = in_words(work.budget.memory)
        raise InputError(f"measuring it needs {in_words(fixed + row_bytes)} of memory, and there is {there}")
    rows = max(min(int(SLAB_SHARE * (work.budget.memory - fixed)) // row_bytes, SLAB_PIXELS // row_pixels), 1)
    if rows > image.chunk_height:
        rows -= rows % image.chunk_height
    rows = min(rows, image.shape[0])
    return rows, fixed + rows * row_bytes
