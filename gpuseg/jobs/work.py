"""One file, from its name to its outputs. The same function runs on a local thread and on a cluster's worker."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from math import ceil, prod
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.errors import InputError
from gpuseg.io.images import Frame, ImageFile, open_image
from gpuseg.io.masks import read_mask
from gpuseg.jobs import faults, receipts
from gpuseg.jobs.job import Item, Job, Outcome, Reading
from gpuseg.jobs.ranges import frame_arguments
from gpuseg.jobs.receipts import Origin, Receipt
from gpuseg.jobs.turns import Stopped, Turns


class Work:
    """What a task gets for one file: the picture, places for its outputs, and its turn on the cores."""

    def __init__(self, image: ImageFile, reading: Reading, item: Item, staging: Path, turns: Turns) -> None:
        self.image = image
        self._reading, self._item, self._turns = reading, item, turns
        self.staging = staging
        self.load = prod(image.shape) * ceil(len(image.channels) / 4)  # in pixels, of up to four channels
        self.staged: dict[Path, Path] = {}

    def frames(self) -> Iterator[tuple[Frame, dict[str, Any]]]:
        """Each time point, and the keywords that pass its pixels to `srm` or `hierarchy`, with mask and range."""
        given = read_mask(self._reading.mask, self.image.shape) if self._reading.mask else None
        for frame in self.image.frames():
            if given is not None:
                frame = replace(frame, mask=given if frame.mask is None else np.logical_and(given, frame.mask))
            yield frame, frame_arguments(frame, self._reading.value_range)

    def computing(self) -> AbstractContextManager[None]:
        """Wait for a free core. Reading and writing happen outside this block, while other files compute."""
        return self._turns.computing(self.load)

    def output(self, suffix: str) -> Path:
        """Where to write the output called NAME + `suffix`. All of them take their names once the task has returned."""
        final = Path(self._item.stem + suffix)
        if suffix.casefold() in self._item.inputs_beside:
            raise InputError(f"its result would overwrite the input {final}; choose another output folder")
        self.staging.mkdir(parents=True, exist_ok=True)
        return self.staged.setdefault(final, self.staging / f"{os.urandom(6).hex()}{final.suffix}")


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
    source, folder = Path(item.source), Path(item.stem).parent
    record = receipts.location(Path(item.stem), job.task.name)
    staging = folder / f".{record.name}~"
    shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
    earlier = receipts.load(record)
    if earlier is not None:
        same_work = job.resume and earlier.recipe == job.recipe
        if same_work and earlier.is_intact(folder) and earlier.origin.has_content_of(source):
            return Outcome(item.source, "skipped", 0, earlier.details, [str(folder / name) for name in earlier.sizes])
        _protect(earlier, source, folder)

    reading = job.reading
    with open_image(source, axes=reading.axes, channels=reading.channels, series=reading.series) as image:
        origin = Origin.of(source)
        work = Work(image, reading, item, staging, turns)
        try:
            with turns.holding(work.load):
                found = job.task(work)
            details = {"backend": backends.last_used(), **found, "axes": image.axes}
            details["shape"] = [image.times] * (image.times > 1) + [*image.shape]
            sizes = {final.name: temporary.stat().st_size for final, temporary in work.staged.items()}
            written = sorted({*sizes, *(earlier.written if earlier else ())})
            _commit(work, record, Receipt(origin, written, job.recipe, sizes, details))
        except OSError as error:
            error.filename = _final_name(error.filename, work.staged)
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return Outcome(item.source, "done", 0, details, [str(final) for final in work.staged])


def _protect(earlier: Receipt, source: Path, folder: Path) -> None:
    """Two runs into one folder may each have a picture of this name."""
    other = Path(earlier.origin.path)
    results = [folder / name for name in earlier.written if (folder / name).exists()]
    with suppress(FileNotFoundError):
        if results and not other.samefile(source) and not earlier.origin.has_content_of(source):
            raise InputError(
                f"{results[0]} is the result for {other}; choose another output folder, or give both in one command"
            )


def _commit(work: Work, record: Path, receipt: Receipt) -> None:
    """Old outputs go first and new ones come last, so that no kill leaves old ones that the new receipt vouches for."""
    draft = work.staging / os.urandom(6).hex()
    receipts.save(draft, receipt)
    record.parent.mkdir(exist_ok=True)
    for old in (*work.staged, record):  # the receipt too, as renaming over a file makes ext4 write at once
        old.unlink(missing_ok=True)
    draft.replace(record)
    for final, temporary in work.staged.items():
        temporary.replace(final)


def _final_name(filename: Any, staged: dict[Path, Path]) -> Any:
    return next((str(final) for final, temporary in staged.items() if str(temporary) == filename), filename)
