"""The task behind `gpuseg segment --method follow`: a time series, labelled as a clip is, with a picture's outputs."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

from gpuseg import backends
from gpuseg.data.flat_runs import HostLabels
from gpuseg.jobs.outputs.label_files import LabelFiles
from gpuseg.jobs.outputs.measurements import Measurements, write_preview
from gpuseg.jobs.tasks.settings import picture_of
from gpuseg.jobs.video.keyframes import Markers
from gpuseg.jobs.video.labelling import Follow, Footage
from gpuseg.jobs.work import Work
from gpuseg.runtime import threads
from gpuseg.typing import Style


@dataclass(frozen=True)
class FollowSeries:
    name: ClassVar[str] = "segment"

    method: Follow
    preview: Style | None = None
    table: bool = False
    backend: str = "auto"
    polygons: bool = False
    formats: tuple[str, ...] = ("tif",)

    def __call__(self, work: Work) -> dict[str, Any]:
        with work.reserve_whole("following", frames=min(work.image.times, threads.allowed() + 2)):
            return self._follow(work)

    def _follow(self, work: Work) -> dict[str, Any]:
        image = work.image
        if image.times == 1 and len(image.shape) == 3:
            warnings.warn(f"{work.name} is one volume; if its pages are time points, pass --axes TYX", stacklevel=1)
        markers = None
        if work.markers:
            markers = Markers(
                work.markers, work.on_grid, lambda: work.budget.scratch or work.scratch(), len(image.shape)
            )
        footage = Footage(range(image.times), image.rgb, work.settings, markers, image.geometry.spacing)
        labeller = self.method.start(footage, self.backend)
        found: dict[str, Any] = {"regions": 0}

        def described() -> Iterator[HostLabels]:
            for time, (frame, ids) in enumerate(results):
                found.update(regions=max(found["regions"], int(ids.max())), backend=backends.last_used())
                is_previewed = self.preview is not None and time == 0
                if labeller.waits and (measurements.wanted or is_previewed):
                    frame = work.read(time, 0, image.shape[0])
                measurements.add(ids, frame.pixels, time)
                if self.preview and is_previewed:
                    value_range = labeller.settings["value_range"]
                    write_preview(work, ids, frame.pixels, self.preview, value_range, backend=self.backend)
                yield ids

        with (
            LabelFiles(work, self.formats, tracked=True) as label_files,
            Measurements(work, self.table, self.polygons) as measurements,
            work.computing(),
            closing(labeller.label(work.frames(), picture_of)) as results,
        ):
            label_files.write(described())
        return found | labeller.report() | measurements.details
