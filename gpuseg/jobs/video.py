"""Segment a clip into files, with reading, segmenting and each kind of writing on threads of their own."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.errors import InputError
from gpuseg.io import tables
from gpuseg.io.video.clip import Clip, ClipFrame
from gpuseg.io.video.writing import Writer, label_writer, preview_writer
from gpuseg.jobs.claims import Claim
from gpuseg.runtime.pipeline import behind, prefetched

LABELS, PREVIEW, TABLE = ".labels.tif", ".preview.mp4", ".regions.csv"
_BACKLOG = 4  # frames that a writer may fall behind


@dataclass(frozen=True)
class Outputs:
    """Which files to write."""

    labels: bool
    preview: bool
    table: bool

    def suffixes(self) -> list[str]:
        return [*compress((LABELS, PREVIEW, TABLE), (self.labels, self.preview, self.table))]


class Ending(NamedTuple):
    frames: int
    last: ClipFrame
    fault: InputError | None  # what stopped the clip before its end


def segment_clip(
    clip: Clip,
    claim: Claim,
    outputs: Outputs,
    options: dict[str, Any],
    *,
    tracking: bool,
    style: str,
    advance: Callable[[], None],
) -> Ending:
    """Run `stream` with `options`, and call `advance` after each frame. The caller commits the outputs.

    A fault in the input after the first frame is returned, and the frames before it are kept. Any other is raised.
    """
    with closing(_labelled(clip, options, tracking)) as results, ExitStack() as stack:
        first = next(results, None)
        if first is None:
            raise InputError("there are no frames in the chosen range")
        opened = _open_writers(stack, claim, outputs, style, clip.value_range)
        writers = [stack.enter_context(behind(write, _BACKLOG)) for write in opened]
        count, (frame, _) = 0, first
        try:
            for frame, labels in chain([first], results):
                for write in writers:
                    write(frame, labels)
                count += 1
                advance()
        except InputError as fault:
            return Ending(count, frame, fault)
        return Ending(count, frame, None)


def _labelled(
    clip: Clip, options: dict[str, Any], tracking: bool
) -> Generator[tuple[ClipFrame, np.ndarray], None, None]:
    waiting: deque[ClipFrame] = deque()

    def pictures() -> Iterator[np.ndarray]:
        for frame in clip.frames:
            waiting.append(frame)
            yield frame.pixels

    label_frames = gpuseg.stream(pictures(), channel_axis=-1, value_range=clip.value_range, **options)
    with closing(label_frames), prefetched(label_frames) as ready:  # so that tracking never holds up a GPU
        for labels in gpuseg.track(ready) if tracking else ready:
            yield waiting.popleft(), labels


def _open_writers(stack: ExitStack, claim: Claim, outputs: Outputs, style: str, value_range: Any) -> list[Writer]:
    paths = {suffix: claim.path(suffix) for suffix in outputs.suffixes()}
    for suffix in paths:
        claim.forewarn(suffix)

    def write_preview(frame: ClipFrame, labels: np.ndarray) -> None:
        rgb = gpuseg.render(labels, frame.pixels, style=style, channel_axis=-1, value_range=value_range)
        encode(frame, rgb)

    def write_rows(frame: ClipFrame, labels: np.ndarray) -> None:
        regions = gpuseg.regions(labels, frame.pixels, channel_axis=-1)
        append({"frame": frame.number, "time": round(float(frame.time), 6), **regions})

    writers: list[Writer] = []
    if outputs.table:
        append = stack.enter_context(tables.table_writer(paths[TABLE]))
        writers.append(write_rows)
    if outputs.labels:
        writers.append(stack.enter_context(label_writer(paths[LABELS])))
    if outputs.preview:
        encode = stack.enter_context(preview_writer(paths[PREVIEW]))
        writers.append(write_preview)
    return writers
