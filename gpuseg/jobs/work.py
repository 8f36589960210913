"""One file, from its name to its outputs. The same function runs on a local thread and on a cluster's worker."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from math import ceil, lcm, prod
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.inputs.patches import BAND_ROWS
from gpuseg.inputs.tones import Scan
from gpuseg.io.images import Frame, ImageFile, open_image
from gpuseg.io.masks import mask_source
from gpuseg.jobs import faults
from gpuseg.jobs.claims import Claim, Terms
from gpuseg.jobs.job import Item, Job, Outcome, Reading
from gpuseg.jobs.ranges import frame_arguments, frame_scan, frame_settings, series_settings
from gpuseg.jobs.sources import with_companions
from gpuseg.jobs.turns import Stopped, Turns
from gpuseg.runtime import brevity

SCANNED_AT_ONCE = 1 << 26  # pixels
_LONG_LOAD = 1 << 26  # pixels, past which a user had better hear of an objection before the work is done


class Work:
    """What a task gets for one file: the picture, places for its outputs, and its turn on the cores."""

    def __init__(self, image: ImageFile, reading: Reading, claim: Claim, turns: Turns) -> None:
        self.image = image
        self._reading, self._claim, self._turns = reading, claim, turns
        self.load = prod(image.shape) * ceil(len(image.channels) / 4)  # in pixels, of up to four channels

    def frames(self) -> Iterator[tuple[Frame, dict[str, Any]]]:
        """Each time point, and the keywords that pass its pixels to `srm` or `hierarchy`, with mask and range."""
        for time in range(self.image.times):
            frame = self.read(time, 0, self.image.shape[0])
            yield frame, frame_arguments(frame, self._reading.value_range)

    def settled_frames(self, q: Any) -> Iterator[tuple[Frame, dict[str, Any]]]:
        """As `frames`, with `q` too, and with both it and the range chosen. Time points share one choice."""
        chosen = self.settings(q) if self.image.times > 1 else {}
        for time in range(self.image.times):
            frame = self.read(time, 0, self.image.shape[0])
            if not chosen:
                with self.computing():
                    chosen = frame_settings(frame, q, self._reading.value_range)
            yield frame, frame_arguments(frame, chosen["value_range"]) | chosen

    def settings(self, q: Any) -> dict[str, Any]:
        """`q` and `value_range` for all the time points, which may be of any size."""
        image = self.image
        return series_settings(self._scan, image.times, image.dtype, image.rgb, q, self._reading.value_range)

    def read(self, time: int, start: int, stop: int) -> Frame:
        """Rows or slices of one time point, within the job's mask."""
        self._turns.check()
        frame = self.image.read(time, start, stop)
        if not self._reading.mask:
            return frame
        given = mask_source(self._reading.mask, self.image.shape).read(start, stop)
        return replace(frame, mask=given if frame.mask is None else np.logical_and(given, frame.mask))

    def _scan(self, time: int) -> Scan:
        shape, unit = self.image.shape, lcm(self.image.chunk_height, BAND_ROWS if len(self.image.shape) == 2 else 1)
        rows = max(SCANNED_AT_ONCE * shape[0] // self.load // unit, 1) * unit
        if rows >= shape[0]:
            return frame_scan(self.read(time, 0, shape[0]))
        starts = range(0, shape[0], rows)
        return lambda step: (
            found for start in starts for found in frame_scan(self.read(time, start, start + rows), start, shape)(step)
        )

    def computing(self) -> AbstractContextManager[None]:
        """Wait for a free core. Reading and writing happen outside this block, while other files compute."""
        return self._turns.computing(self.load)

    def output(self, suffix: str) -> Path:
        """Where to write the output called NAME + `suffix`. All of them take their names once the task has returned."""
        if self.load * self.image.times > _LONG_LOAD:
            self._claim.forewarn(suffix)
        return self._claim.path(suffix)

    def scratch(self) -> Path:
        """A folder beside the outputs. It goes when the task ends or, after a kill, with the next run."""
        return self._claim.scratch()


def process(job: Job, item: Item, turns: Turns) -> Outcome | None:
    """Never raises: a fault becomes the file's outcome. None means that the job was stopped first."""
    start = perf_counter()
    try:
        outcome = _process(job, item, turns)
    except Stopped:
        return None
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
            work = Work(image, reading, claim, turns)
            brevity.note(work.load * image.times)
            with turns.holding(work.load):
                found = job.task(work)
        details = {"backend": backends.last_used(), **found, "axes": image.axes}
        details["shape"] = [image.times] * (image.times > 1) + [*image.shape]
        return Outcome(item.source, "done", 0, details, list(map(str, claim.commit(details))), checksum=source.crc)
