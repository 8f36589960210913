"""Write a clip's files as its frames are labelled. Each file is written in order, on a thread of its own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.analysis.measuring import regions_of_runs
from gpuseg.analysis.rendering import draw_on
from gpuseg.data.flat_runs import HostLabels
from gpuseg.data.picture import Array
from gpuseg.io import tables
from gpuseg.io.labels.tiff import CompressedPage, compress_page
from gpuseg.io.video.clip import ClipFrame, readers
from gpuseg.io.video.previews import for_encoder, preview_writer
from gpuseg.io.video.stacks import stack_writer
from gpuseg.jobs.outputs import annotations
from gpuseg.jobs.outputs.annotations import COCO_SUFFIX, Annotations, Encoded, Plane, numbered_name
from gpuseg.jobs.video.checkpoints import Checkpoint
from gpuseg.jobs.video.labelling import State
from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import behind
from gpuseg.typing import Style

STACK = ".labels.tif"
PNG_FOLDER = ".labels"
PREVIEW = ".preview.mp4"
TABLE = ".regions.csv"

_LABEL_SUFFIXES = {"tif": STACK, "png": PNG_FOLDER, "coco": COCO_SUFFIX}
_BACKLOG = 4  # frames that a writer may fall behind


class Labelled(NamedTuple):
    frame: ClipFrame
    labels: HostLabels
    state: State | None = None  # if one is due to be saved
    is_new: bool = True  # the checkpoint does not hold it yet


class Prepared(NamedTuple):
    """A frame, with all the work done on its outputs that need not be done in order."""

    frame: ClipFrame
    state: State | None
    page: CompressedPage | None
    encoded: Encoded
    rows: Any  # of the table, if there is one
    picture: Any  # of the preview, if there is one


@dataclass(frozen=True)
class Outputs:
    """Which files to write. The stack of labels grows in the checkpoint whether or not it is one of them."""

    formats: tuple[str, ...] = ()
    preview: Style | None = None
    table: bool = False
    marked: bool = False  # label 0 is then the background, which the preview shows

    @property
    def suffixes(self) -> list[str]:
        return [*map(_LABEL_SUFFIXES.__getitem__, self.formats), *[PREVIEW] * bool(self.preview), *[TABLE] * self.table]

    @property
    def need_earlier_frames(self) -> bool:
        """All but the stack are made anew after a resume, from the labels that were kept."""
        return bool(set(self.suffixes) - {STACK})

    @property
    def need_pixels(self) -> bool:
        return bool(self.preview or self.table)

    def prepare(self, value_range: Any, backend: str, item: Labelled) -> Prepared:
        frame = item.frame
        labels = item.labels
        rows: dict[str, Any] | None = None
        picture = None
        with threads.limit(threads.cores() // readers()):
            page = compress_page(labels) if item.is_new else None
            encoded = annotations.encode(labels, self.formats)
            if self.table:
                rows = {"frame": frame.number, "time": round(float(frame.time), 6)}
                rows |= regions_of_runs(labels, frame.pixels)
            if self.preview:
                draw = partial(self._drawn, frame.pixels, self.preview, value_range)
                picture = for_encoder(draw_on(backend, labels, draw))
        return Prepared(frame.without_pixels(), item.state, page, encoded, rows, picture)

    def _drawn(self, pixels: np.ndarray, style: Style, value_range: Any, labels: Array) -> Array:
        render = partial(gpuseg.render, image=pixels, channel_axis=-1, value_range=value_range)
        rgb = render(labels, style=style)
        if self.marked:  # so that one sees the parts of an object that were missed
            rgb |= render((labels == 0).view(np.uint8), style="image", borders=False) >> 1
        return rgb

    @property
    def _annotated(self) -> bool:
        return bool(set(self.formats) - {"tif"})

    @contextmanager
    def writing(
        self, output: Callable[[str], Path], checkpoint: Checkpoint, tracked: bool
    ) -> Iterator[Callable[[Prepared], None]]:
        """Give a function that hands a frame to each file's thread. `output` gives a suffix's path."""
        page_numbers = count(checkpoint.progress.frames + 1)
        plane_numbers = count()

        def write_page(item: Prepared) -> None:
            if item.page is not None:
                add_page(item.frame, item.page)
                frames = next(page_numbers)
                if item.state is not None:
                    checkpoint.save(frames, item.state)

        def write_annotations(item: Prepared) -> None:
            frame = item.frame
            position = {"frame_id": frame.number, "time": float(frame.time)}
            plane = Plane(next(plane_numbers), frame.file_name or numbered_name(frame.number), position)
            files.add(item.encoded, plane, PNG_FOLDER)

        def write(item: Prepared) -> None:
            for hand_over in on_threads:
                hand_over(item)

        with ExitStack() as stack:
            add_page = stack.enter_context(stack_writer(checkpoint.stack, append=checkpoint.progress.frames > 0))
            writers: list[Callable[[Prepared], None]] = [write_page]
            if self._annotated:
                files = stack.enter_context(Annotations(output, self.formats, tracked))
                writers.append(write_annotations)
            if self.table:
                add_rows = stack.enter_context(tables.table_writer(output(TABLE)))
                writers.append(lambda item: add_rows(item.rows))
            if self.preview:
                add_picture = stack.enter_context(preview_writer(output(PREVIEW)))
                writers.append(lambda item: add_picture(item.frame, item.picture))
            on_threads = [stack.enter_context(behind(writer, _BACKLOG)) for writer in writers]
            yield write
