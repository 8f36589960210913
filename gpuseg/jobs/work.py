"""One file, from its name to its outputs. The same function runs on a local thread and on a cluster's worker."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from math import ceil, prod
from pathlib import Path
from time import perf_counter
from typing import Any

from gpuseg import backends
from gpuseg.data.limits import MAX_PIXELS
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.intensities import Scan
from gpuseg.inputs.patches import SCANNED_AT_ONCE, scanned_rows
from gpuseg.io.images import Frame, ImageFile, open_image
from gpuseg.io.masks import MaskSource, mask_source
from gpuseg.jobs import faults
from gpuseg.jobs.job import Item, Job, Outcome, Reading
from gpuseg.jobs.outputs.fingerprints import with_companions
from gpuseg.jobs.outputs.transaction import Claim, Terms
from gpuseg.jobs.scheduling.budget import ForTheCluster
from gpuseg.jobs.scheduling.slots import Stopped, Turns
from gpuseg.jobs.tasks.settings import frame_arguments, frame_scan, frame_settings, series_settings
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.srm.slabs.segmenting import Resources
from gpuseg.runtime.jit import generic_code
from gpuseg.runtime.memory import ALWAYS_FREE

_LONG_LOAD = 1 << 26  # pixels, past which a user had better hear of an objection before the work is done


class Work:
    """What a task gets for one file: the picture, places for its outputs, and its turn on the cores."""

    def __init__(self, name: str, image: ImageFile, reading: Reading, claim: Claim, turns: Turns) -> None:
        self.image = image
        self.name, self.reading, self.room, self._claim, self._turns = name, reading, turns.room, claim, turns
        self.load = prod(image.shape) * ceil(len(image.channels) / 4)  # in pixels, of up to four channels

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
        return series_settings(self._scan, image.times, image.dtype, image.rgb, q, self.reading.value_range)

    def read(self, time: int, start: int, stop: int) -> Frame:
        """Rows or slices of one time point, within the job's mask."""
        self._turns.check()
        return self.image.read(time, start, stop).within(self.mask.read(start, stop) if self.mask else None)

    @cached_property
    def mask(self) -> MaskSource | None:
        return mask_source(self.reading.mask, self.image.shape) if self.reading.mask else None

    def _scan(self, time: int) -> Scan:
        shape = self.image.shape
        at_once = min(SCANNED_AT_ONCE, (self.room.stated or 1 << 62) // (4 * self.needs().reading))
        rows = scanned_rows(shape, self.image.chunk_height, at_once * prod(shape) // self.load)
        if rows >= shape[0]:
            return frame_scan(self.read(time, 0, shape[0]))
        starts = range(0, shape[0], rows)
        return lambda step: (
            found for start in starts for found in frame_scan(self.read(time, start, start + rows), start, shape)(step)
        )

    def needs(self, delta: int = 0) -> Needs:
        image = self.image
        return Needs(image.shape, len(image.channels), image.sample_bytes, delta, image.chunk_height)

    def held_whole(self, method: str, frames: int = 1, extra: float = 0) -> AbstractContextManager[None]:
        """Room for a method that cannot work in slabs, or a refusal before any pixel is read.

        It holds so many `frames` at once, and `extra` bytes a pixel more than merging does.
        """
        needs = self.needs()
        size = frames * needs.whole(is_promise=False) + int(extra * needs.pixels)
        remedy = "crop or reduce it, or use `gpuseg segment --method srm`, which works in slabs"
        if needs.pixels > MAX_PIXELS:
            raise InputError(f"it has {needs.pixels:,} pixels, and the limit for {method} is {MAX_PIXELS:,}; {remedy}")
        if (self.room.stated or size > ALWAYS_FREE) and size > self.room.budget:
            there = in_words(self.room.budget)
            raise InputError(f"{method} needs {in_words(size)} of memory for it, and there is {there}; {remedy}")
        return self.room.taking(size)

    def resources(self) -> Resources:
        """For a picture in slabs."""

        def progress(phase: str, done: float) -> None:
            self._turns.check()
            self.room.progress(self.name, phase, done)

        return Resources(self.room.stated, self.room.scratch or self.scratch(), self.room.client, progress)

    def computing(self) -> AbstractContextManager[None]:
        """Wait for a free core. Reading and writing happen outside this block, while other files compute."""
        return self._turns.computing(self.load)

    def output(self, suffix: str) -> Path:
        """Where to write the output called NAME + `suffix`. All of them take their names once the task has returned."""
        if self.load * self.image.times > _LONG_LOAD:
            self._claim.forewarn(suffix)
        return self._claim.path(suffix)

    @property
    def folder(self) -> Path:
        """Where the outputs go."""
        return self._claim.folder

    def scratch(self) -> Path:
        """A folder beside the outputs. It goes when the task ends or, after a kill, with the next run."""
        return self._claim.scratch()


def process(job: Job, item: Item, turns: Turns) -> Outcome | None:
    """Raises only ForTheCluster: a fault becomes the file's outcome. None means that the job was stopped first."""
    start = perf_counter()
    try:
        outcome = _process(job, item, turns)
    except Stopped:
        return None
    except ForTheCluster:
        raise
    except Exception as error:
        outcome = failure(item, error)
    return replace(outcome, seconds=perf_counter() - start)


def failure(item: Item, error: BaseException) -> Outcome:
    return Outcome(
        item.source,
        "refused" if faults.exit_status(error) == faults.BAD_INPUT else "failed",
        error=faults.explain(error, item.source),
        disk_full=faults.is_disk_full(error),
    )


def _process(job: Job, item: Item, turns: Turns) -> Outcome:
    turns.check()
    path, stem, reading = Path(item.source), Path(item.stem), job.reading
    source, *companions = with_companions(path)
    terms = Terms(source, (*companions, *job.also_read), job.recipe, job.overwrite)
    with Claim(stem, job.task.name, terms, item.inputs_beside, turns.check) as claim:
        if job.resume and (earlier := claim.finished()):
            outputs = [str(stem.with_name(name)) for name in earlier.sizes]
            return Outcome(item.source, "skipped", 0, earlier.details, outputs, checksum=earlier.origin.crc)
        with open_image(
            path, axes=reading.axes, channels=reading.channels, series=reading.series, nodata=reading.nodata
        ) as image:
            claim.begin()
            work = Work(item.source, image, reading, claim, turns)
            generic_code.note(work.load * image.times)
            with turns.holding(work.load):
                found = job.task(work)
        details = {"backend": backends.last_used(), **found, "axes": image.axes}
        details["shape"] = [image.times] * (image.times > 1) + [*image.shape]
        return Outcome(item.source, "done", 0, details, list(map(str, claim.commit(details))), checksum=source.crc)
