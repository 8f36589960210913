"""The task behind `gpuseg segment`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import gpuseg
from gpuseg import backends
from gpuseg.io.labels import labels_suffix, write_labels
from gpuseg.jobs.measuring import Measurements, write_preview
from gpuseg.jobs.work import Work
from gpuseg.methods.merging import Options


@dataclass(frozen=True)
class Segment:
    name: ClassVar[str] = "segment"

    options: Options
    preview: str | None = None  # the style of `render`
    table: bool = False
    backend: str = "auto"
    polygons: bool = False

    def __call__(self, work: Work) -> dict[str, Any]:
        image = work.image
        found: dict[str, Any] = {"regions": 0}
        labels_path = work.output(f".labels{labels_suffix(image.geometry)}")
        with Measurements(work, self.table, self.polygons) as measurements:

            def segment_each() -> Iterator[np.ndarray]:
                for time, (frame, arguments) in enumerate(work.settled_frames(self.options.q)):
                    with work.computing():
                        labels = gpuseg.srm(frame.pixels, **vars(self.options) | arguments, backend=self.backend)
                    found.update(regions=found["regions"] + int(labels.max()), backend=backends.last_used())
                    found.update(q=arguments["q"], value_range=arguments["value_range"])
                    measurements.add(labels, frame.pixels, time)
                    if self.preview is not None and time == 0:
                        write_preview(work, labels, frame.pixels, self.preview, arguments["value_range"])
                    yield labels

            write_labels(labels_path, segment_each(), image.shape, image.times, image.geometry)
        return found | measurements.details
