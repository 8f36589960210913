"""The task behind `gpuseg segment`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import gpuseg
from gpuseg import backends
from gpuseg.io.images import Frame
from gpuseg.io.labels import labels_suffix, write_labels
from gpuseg.io.previews import write_png
from gpuseg.io.tables import table_writer
from gpuseg.jobs.work import Work
from gpuseg.methods.srm import Options


@dataclass(frozen=True)
class Segment:
    name: ClassVar[str] = "segment"

    options: Options
    preview: str | None = None  # the style of `render`
    table: bool = False
    backend: str = "auto"

    def __call__(self, work: Work) -> dict[str, Any]:
        image = work.image
        found: dict[str, Any] = {"regions": 0}
        labels_path = work.output(f".labels{labels_suffix(image.geometry)}")
        with ExitStack() as stack:
            add_rows = stack.enter_context(table_writer(work.output(".regions.csv"))) if self.table else None

            def segment_each() -> Iterator[np.ndarray]:
                for time, (frame, arguments) in enumerate(work.frames()):
                    with work.computing():
                        labels = gpuseg.srm(frame.pixels, **vars(self.options), **arguments, backend=self.backend)
                    found.update(regions=found["regions"] + int(labels.max()), backend=backends.last_used())
                    if add_rows is not None:
                        columns = gpuseg.regions(labels, frame.pixels, channel_axis=-1)
                        add_rows({"t": time, **columns} if image.times > 1 else columns)
                    if self.preview is not None and time == 0:
                        self._write_preview(work, labels, frame, arguments["value_range"])
                    yield labels

            write_labels(labels_path, segment_each(), image.shape, image.times, image.geometry)
        return found

    def _write_preview(self, work: Work, labels: np.ndarray, frame: Frame, value_range: Any) -> None:
        """A volume is shown by its middle slice."""
        middle = len(labels) // 2 if labels.ndim == 3 else ...
        picture = gpuseg.render(
            labels[middle], frame.pixels[middle], style=self.preview or "mean", channel_axis=-1, value_range=value_range
        )
        write_png(work.output(".preview.png"), picture)
