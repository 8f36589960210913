"""Segment a clip into files. Reading, segmenting and each kind of writing have threads of their own."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, count
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.errors import InputError
from gpuseg.io import tables
from gpuseg.io.labels.tiff import CompressedPage, compress_page
from gpuseg.io.video.clip import Clip, ClipFrame, readers
from gpuseg.io.video.previews import for_encoder, preview_writer
from gpuseg.io.video.stacks import read_pages, stack_writer
from gpuseg.jobs.outputs.transaction import Transaction
from gpuseg.jobs.video.checkpoints import Checkpoint, Resumed, State
from gpuseg.jobs.video.methods import Follow, Srm
from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import ahead, behind
from gpuseg.typing import Style

LABELS, PREVIEW, TABLE = ".labels.tif", ".preview.mp4", ".regions.csv"
_BACKLOG = 4  # frames that a writer may fall behind


@dataclass(frozen=True)
class Outputs:
    """Which files to write."""

    labels: bool
    preview: Style | None
    table: bool

    def suffixes(self) -> list[str]:
        return [*compress((LABELS, PREVIEW, TABLE), (self.labels, self.preview, self.table))]


class ClipJob(NamedTuple):
    open: Callable[[range], AbstractContextManager[Clip]]
    chosen: range
    method: Srm | Follow
    outputs: Outputs
    mask: np.ndarray | None
    value_range: Any
    backend: str
    resume: bool


class Ending(NamedTuple):
    frames: int
    kept: int  # of them, from an earlier run
    last: ClipFrame
    fault: InputError | None  # what stopped the clip before its end
    settings: dict[str, Any]  # that the frames shared


class Labelled(NamedTuple):
    frame: ClipFrame
    labels: np.ndarray
    state: State | None = None
    is_new: bool = True  # the stack does not hold it yet


class Ready(NamedTuple):
    """A frame, with all the work done on its outputs that need not be done in order."""

    frame: ClipFrame
    state: State | None
    page: CompressedPage | None
    rows: Any  # of the table, if there is one
    picture: Any  # of the preview, if there is one


FrameProgress = Callable[[int, int | None], AbstractContextManager[Callable[[], None]]]


def segment_clip(job: ClipJob, transaction: Transaction, progress: FrameProgress) -> Ending:
    """Write the outputs, for the caller to commit. `progress(done, total)` gives a function to call after each frame.

    A fault in the input after the first frame is returned, and the frames before it are kept. Any other is raised.
    """
    with closing(Checkpoint(transaction, job.resume)) as checkpoint:
        resumed = checkpoint.restore()
        kept = resumed.frames if resumed else 0
        # A preview and a table are made anew from the labels that were kept, so they need all those frames again.
        skipped = 0 if job.outputs.preview or job.outputs.table else max(kept - 1, 0)
        with job.open(job.chosen[skipped:]) as clip, ExitStack() as stack:
            settings = job.method.settings(clip, job.value_range)
            results = stack.enter_context(closing(_labelled(job, clip, settings, checkpoint, resumed, skipped)))
            prepared = partial(_prepare, job.outputs, settings["value_range"])
            ready = stack.enter_context(closing(ahead(prepared, results, readers())))
            if (first := next(ready, None)) is None:
                raise InputError("there are no frames in the chosen range")
            writers = _open_writers(stack, transaction, job.outputs, checkpoint, kept)
            advance = stack.enter_context(progress(skipped, clip.count and skipped + clip.count))
            done, fault, frame = skipped, None, first.frame
            try:
                for item in chain([first], ready):
                    for write in writers:
                        write(item)
                    done, frame = done + 1, item.frame
                    advance()
            except InputError as error:
                fault = error
        if job.outputs.labels:
            checkpoint.stack.replace(transaction.path(LABELS))
        return Ending(done, kept, frame, fault, settings)


def _labelled(
    job: ClipJob, clip: Clip, settings: dict[str, Any], checkpoint: Checkpoint, resumed: Resumed | None, skipped: int
) -> Generator[Labelled, None, None]:
    waiting: deque[ClipFrame] = deque()

    def pictures() -> Iterator[np.ndarray]:
        for frame in clip.frames:
            waiting.append(frame)
            yield frame.pixels

    if resumed:
        old = read_pages(checkpoint.stack, range(skipped, resumed.frames))
        yield from (Labelled(frame, labels, is_new=False) for labels, frame in zip(old, clip.frames, strict=False))
    keywords = {**settings, "mask": job.mask, "backend": job.backend}
    with closing(job.method.label(pictures(), keywords, checkpoint.is_due, resumed)) as results:
        for labels, state in results:
            yield Labelled(waiting.popleft(), labels, state)


def _prepare(outputs: Outputs, value_range: Any, item: Labelled) -> Ready:
    frame, labels, rows, picture = item.frame, item.labels, None, None
    with threads.limit(threads.cores() // readers()):
        if outputs.table:
            regions = gpuseg.regions(labels, frame.pixels, channel_axis=-1)
            rows = {"frame": frame.number, "time": round(float(frame.time), 6), **regions}
        if outputs.preview:
            rgb = gpuseg.render(labels, frame.pixels, style=outputs.preview, channel_axis=-1, value_range=value_range)
            picture = for_encoder(rgb)
        return Ready(frame, item.state, compress_page(labels) if item.is_new else None, rows, picture)


def _open_writers(
    stack: ExitStack, transaction: Transaction, outputs: Outputs, checkpoint: Checkpoint, kept: int
) -> list[Callable[[Ready], None]]:
    paths = {suffix: transaction.path(suffix) for suffix in outputs.suffixes()}
    for suffix in paths:
        transaction.warn_if_refused(suffix)
    pages = count(kept + 1)

    def write_labels(item: Ready) -> None:
        if item.page is not None:
            frames, length = next(pages), add_page(item.frame, item.page)
            if item.state is not None:
                checkpoint.save(frames, length, item.state)

    add_page = stack.enter_context(stack_writer(checkpoint.stack, append=kept > 0))
    writers = [write_labels]
    if outputs.table:
        add_rows = stack.enter_context(tables.table_writer(paths[TABLE]))
        writers.append(lambda item: add_rows(item.rows))
    if outputs.preview:
        add_picture = stack.enter_context(preview_writer(paths[PREVIEW]))
        writers.append(lambda item: add_picture(item.frame, item.picture))
    return [stack.enter_context(behind(write, _BACKLOG)) for write in writers]
