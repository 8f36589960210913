"""How a job fingerprints and opens a clip, and what its task gets for one."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.geometry import Geometry
from gpuseg.data.picture import Picture
from gpuseg.inputs.overlay_files import FileOnGrid, Role
from gpuseg.inputs.pictures import as_picture
from gpuseg.io.grids import grid_of_file
from gpuseg.io.video import Clip, ClipFrame, open_clip
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.fingerprints import Source, companions_of_frames
from gpuseg.jobs.outputs.transaction import Transaction
from gpuseg.jobs.scheduling.slots import Slots
from gpuseg.jobs.video.finding import frames_in
from gpuseg.runtime.jit import generic_code

# A clip counts as a picture that takes every slot. Its frames keep all the cores busy, and FFmpeg, whose log tells of
# damage, has only one log for the process.
_LOAD = sys.maxsize


@dataclass(frozen=True)
class ClipReading:
    """Which frames of each clip are read, and how."""

    chosen: range
    rate: Fraction  # of a folder's frames
    mask: Path | None = None
    value_range: Any = None
    nodata: str | None = None
    series = None  # a clip has no choice of them

    def sources(self, item: Item) -> list[Source]:
        frames = self.frame_files(item)
        return [Source(Path(item.source), files=frames), *companions_of_frames(frames or ())]

    def frame_files(self, item: Item) -> list[Path] | None:
        """Of a clip that is a folder."""
        folder = Path(item.source)
        return frames_in(folder, [path for path in (self.mask, item.markers) if path]) if folder.is_dir() else None

    @contextmanager
    def open(self, item: Item, transaction: Transaction, slots: Slots, resume: bool) -> Iterator["ClipWork"]:
        generic_code.note(_LOAD)
        if resume:  # so that a second copy of the job waits, and then finds the clip done
            transaction.begin()
        with slots.holding(_LOAD):
            yield ClipWork(item, self, transaction, slots, resume)


class ClipWork:
    """One clip of a job, as its task sees it."""

    def __init__(self, item: Item, reading: ClipReading, transaction: Transaction, slots: Slots, resume: bool) -> None:
        self.name = item.source
        self.markers = Path(item.markers) if item.markers else None
        self.frame_files = reading.frame_files(item)
        self.reading = reading
        self.transaction = transaction
        self.resume = resume
        self.aligned: dict[str, Any] = {}
        self._slots = slots
        self._layout: tuple[tuple[int, ...], Geometry | None] = (), None  # of the latest frame
        self._mask_file: FileOnGrid | None = None
        self._mask: np.ndarray | None = None

    @property
    def details(self) -> dict[str, Any]:
        return {"aligned": self.aligned} if self.aligned else {}

    def open_clip(self, chosen: range, backend: str) -> AbstractContextManager[Clip]:
        return open_clip(
            Path(self.name),
            chosen,
            rate=self.reading.rate,
            files=self.frame_files,
            nodata=self.reading.nodata,
            allocate=partial(backends.empty_frame, backend),
        )

    def picture_of(self, frame: ClipFrame) -> Picture:
        """The frame within the job's mask, which is read again only if it differs for this frame."""
        self._slots.check()  # while frames wait for a keyframe, nothing else does
        layout = frame.pixels.shape[:-1], frame.geometry
        if layout != self._layout:
            self._layout = layout
            self._mask_file = self.on_grid(self.reading.mask, "mask") if self.reading.mask else None
            self._mask = None
        if self._mask_file and (self._mask is None or self._mask_file.frames):
            self._mask = self._mask_file.read(frame.number)
        return as_picture(frame.pixels, self._mask, -1, False)

    def on_grid(self, path: Path, role: Role) -> FileOnGrid:
        """Another file, on the grid of the frame that `picture_of` got last. The report will say what that took."""
        file = FileOnGrid(path, role, grid_of_file(*self._layout), times=None)
        if file.change is not None:
            self.aligned[role] = file.report
        return file

    def scratch(self) -> Path:
        return self._slots.budget.scratch or self.transaction.scratch()

    def progress(self, done: int, total: int | None) -> None:
        """Call it after each frame. It raises if the job is ending."""
        self._slots.check()
        self._slots.budget.frame_progress(self.name, done, total)
