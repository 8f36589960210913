"""The task behind `gpuseg segment --method follow`."""

import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gpuseg import backends
from gpuseg.data.picture import Picture
from gpuseg.inputs.settings import PAPERS_Q
from gpuseg.io.label_images import read_label_image
from gpuseg.io.labels import labels_suffix, write_labels
from gpuseg.jobs.outputs.measurements import Measurements, spacing_of, write_preview
from gpuseg.jobs.tasks.settings import picture_of
from gpuseg.jobs.work import Work
from gpuseg.methods.video.follow import Follower, check_options
from gpuseg.runtime import threads
from gpuseg.typing import Style


@dataclass(frozen=True)
class FollowSeries:
    name: ClassVar[str] = "segment"

    level: float
    scale: float | None
    markers: Path | None
    preview: Style | None = None
    table: bool = False
    backend: str = "auto"
    polygons: bool = False

    def __post_init__(self) -> None:
        check_options(self.level, self.scale)

    def __call__(self, work: Work) -> dict[str, Any]:
        with work.reserve_whole("following", frames=min(work.image.times, threads.allowed() + 2)):
            return self._follow(work)

    def _follow(self, work: Work) -> dict[str, Any]:
        image, waiting = work.image, deque[np.ndarray]()
        if image.times == 1 and len(image.shape) == 3:
            warnings.warn(f"{work.name} is one volume; if its pages are time points, pass --axes TYX", stacklevel=1)
        labels_path = work.output(f".labels{labels_suffix(image.geometry)}")
        value_range = work.settings(PAPERS_Q)["value_range"]
        found: dict[str, Any] = {"regions": 0, "value_range": value_range}
        follower = Follower(
            self.level,
            read_label_image(self.markers) if self.markers else None,
            self.scale,
            color_space="ycbcr" if image.rgb else "native",
            spacing=spacing_of(image.geometry),
            value_range=value_range,
            backend=self.backend,
        )

        def pictures() -> Iterator[Picture]:
            for frame in work.frames():
                waiting.append(frame.pixels)
                yield picture_of(frame)

        def follow_each() -> Iterator[np.ndarray]:
            for time, ids in enumerate(results):
                pixels = waiting.popleft()
                found.update(regions=max(found["regions"], int(ids.max())), backend=backends.last_used())
                measurements.add(ids, pixels, time)
                if self.preview is not None and time == 0:
                    write_preview(work, ids, pixels, self.preview, value_range)
                yield ids

        with (
            Measurements(work, self.table, self.polygons) as measurements,
            work.computing(),
            closing(follower.in_order(pictures())) as results,
        ):
            write_labels(labels_path, follow_each(), image.shape, image.times, image.geometry)
        return found | measurements.details
