"""What a task gets for one file: its pixels, the paths of its outputs, and its share of the cores and the memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from pathlib import Path
from typing import Any

from gpuseg.data.limits import MAX_PIXELS
from gpuseg.data.picture import Picture
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.overlay_files import FileOnGrid, Role
from gpuseg.inputs.settings import Scan
from gpuseg.inputs.settings.scans import SCANNED_AT_ONCE, scan_slabs, scanned_rows
from gpuseg.inputs.stacks import Stack, open_stack
from gpuseg.io.grids import grid_of_file
from gpuseg.io.images import Frame, ImageFile, open_image
from gpuseg.io.images.choices import Choices
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.fingerprints import Source, with_companions
from gpuseg.jobs.outputs.transaction import Transaction
from gpuseg.jobs.scheduling.slots import Slots
from gpuseg.jobs.tasks.settings import frame_arguments, frame_scan, frame_settings, picture_of, series_settings
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.srm.slabs.segmenting import Resources
from gpuseg.runtime.jit import generic_code
from gpuseg.runtime.memory import ALWAYS_FREE

_LONG_RUN = 1 << 26  # pixels, past which a user had better hear of an objection before the work is done


@dataclass(frozen=True)
class Reading:
    """How each picture's file becomes arrays."""

    axes: str | None = None
    channels: tuple[int, ...] | None = None
    series: int | None = None
    mask: Path | None = None
    value_range: Any = None
    nodata: str | None = None

    @property
    def choices(self) -> Choices:
        return Choices(self.axes, self.channels, self.series, self.nodata)

    def sources(self, item: Item) -> list[Source]:
        if not item.bands:
            return with_companions(Path(item.source))
        bands = list(map(Path, item.bands))
        return [Source(*bands), *(source for band in bands for source in with_companions(band)[1:])]

    def image_of(self, item: Item) -> AbstractContextManager[ImageFile]:
        if item.bands:
            return open_stack(list(map(Path, item.bands)), self.choices)
        return open_image(Path(item.source), **self.choices._asdict())

    @contextmanager
    def open(self, item: Item, transaction: Transaction, slots: Slots, _resume: bool, /) -> Iterator["Work"]:
        with self.image_of(item) as image:
            transaction.begin()
            work = Work(item, image, self, transaction, slots)
            generic_code.note(work.load * image.times)
            with slots.holding(work.load):
                yield work


class Work:
    """One open input of a job, as a task sees it."""

    def __init__(self, item: Item, image: ImageFile, reading: Reading, transaction: Transaction, slots: Slots) -> None:
        self.image = image
        self.name = item.source
        self.markers = Path(item.markers) if item.markers else None
        self.reading = reading
        self.budget = slots.budget
        self._transaction = transaction
        self._slots = slots
        self.aligned: dict[str, Any] = {}  # for the report: the inputs that lay on another grid
        if isinstance(image, Stack):
            self.aligned |= {name: change._asdict() for name, change in image.changes.items()}
        self._bands = item.bands
        self.load = prod(image.shape) * ceil(len(image.channels) / 4)  # in pixels, of up to four channels

    @property
    def details(self) -> dict[str, Any]:
        """What the report says about any picture, whatever the task."""
        image = self.image
        found = {"axes": image.axes, "shape": [image.times] * (image.times > 1) + [*image.shape]}
        found |= {"stack": list(self._bands)} if self._bands else {}
        found |= {"channel_names": list(image.channel_names)} if any(image.channel_names) else {}
        return found | ({"aligned": self.aligned} if self.aligned else {})

    def frames(self) -> Iterator[Frame]:
        """Each time point, within the job's mask."""
        for time in range(self.image.times):
            yield self.read(time, 0, self.image.shape[0])

    def settled_frames(self, q: Any) -> Iterator[tuple[Frame, dict[str, Any]]]:
        """Each time point, and the keywords that pass it to `srm`. All share one choice of `q` and the range."""
        chosen = self.settings(q) if self.image.times > 1 else {}
        for frame in self.frames():
            if not chosen:
                with self.computing():
                    chosen = frame_settings(frame, q, self.reading.value_range)
            yield frame, frame_arguments(frame, chosen["value_range"]) | chosen

    def settings(self, q: Any) -> dict[str, Any]:
        """`q` and `value_range` for all the time points, which may be of any size."""
        image = self.image
        return series_settings(self.scan, image.times, image.dtype, image.rgb, q, self.reading.value_range)

    def read(self, time: int, start: int, stop: int) -> Frame:
        """Rows or slices of one time point, within the job's mask."""
        self._slots.check()
        mask = self.mask.read(time, start, stop) if self.mask else None
        return self.image.read(time, start, stop).within(mask)

    @cached_property
    def mask(self) -> FileOnGrid | None:
        return self.on_grid(self.reading.mask, "mask") if self.reading.mask else None

    def on_grid(self, path: Path, role: Role) -> FileOnGrid:
        """Another file, on this picture's grid. The report will say what that took."""
        image = self.image
        file = FileOnGrid(path, role, grid_of_file(image.shape, image.geometry), image.times, self.budget.memory)
        if file.change is not None:
            self.aligned[role] = file.report
        return file

    def scan(self, time: int) -> Scan:
        """One time point, for passes that keep within the budget."""
        shape = self.image.shape
        at_once = min(SCANNED_AT_ONCE, (self.budget.stated_memory or 1 << 62) // (4 * self.needs().reading))
        rows = scanned_rows(shape, self.image.chunk_height, at_once * prod(shape) // self.load)
        if rows >= shape[0]:
            return frame_scan(self.read(time, 0, shape[0]))

        def read(start: int, stop: int) -> Picture:
            return picture_of(self.read(time, start, stop))

        return scan_slabs(read, shape, self.image.dtype, len(self.image.channels), rows, "cpu")

    def needs(self, reach: int = 0) -> Needs:
        image = self.image
        return Needs(image.shape, len(image.channels), image.sample_bytes, reach, image.chunk_height)

    def reserve_whole(
        self, method: str, frames: int = 1, extra: float = 0, way_out: str = "`gpuseg segment --method srm`"
    ) -> AbstractContextManager[None]:
        """Reserve memory for a method that cannot work in slabs, or refuse before any pixel is read.

        It holds so many `frames` at once, and `extra` bytes a pixel more than merging does.
        """
        needs = self.needs()
        size = frames * needs.whole(is_promise=False) + int(extra * needs.pixels)
        remedy = f"crop or reduce it, or use {way_out}, which works in slabs"
        if needs.pixels > MAX_PIXELS:
            raise InputError(f"it has {needs.pixels:,} pixels, and the limit for {method} is {MAX_PIXELS:,}; {remedy}")
        if (self.budget.stated_memory or size > ALWAYS_FREE) and size > self.budget.memory:
            there = in_words(self.budget.memory)
            raise InputError(f"{method} needs {in_words(size)} of memory for it, and there is {there}; {remedy}")
        return self.budget.reserve(size)

    def resources(self) -> Resources:
        """For a picture in slabs."""

        def progress(phase: str, done: float) -> None:
            self._slots.check()
            self.budget.progress(self.name, phase, done)

        return Resources(self.budget.stated_memory, self.budget.scratch or self.scratch(), self.budget.client, progress)

    def computing(self) -> AbstractContextManager[None]:
        """Wait for a free core. Reading and writing happen outside this block, while other files compute."""
        return self._slots.computing(self.load)

    def output(self, suffix: str) -> Path:
        """Where to write the output called NAME + `suffix`. All of them take their names once the task has returned."""
        if self.load * self.image.times > _LONG_RUN:
            self._transaction.warn_if_refused(suffix)
        return self._transaction.path(suffix)

    @property
    def folder(self) -> Path:
        """Where the outputs go."""
        return self._transaction.folder

    def scratch(self) -> Path:
        """A folder beside the outputs. It goes when the task ends or, after a kill, with the next run."""
        return self._transaction.scratch()
