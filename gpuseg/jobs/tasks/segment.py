"""The task behind `gpuseg segment`: statistical region merging of one file."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from gpuseg import backends
from gpuseg.data.flat_runs import HostLabels
from gpuseg.io.labels import labels_suffix
from gpuseg.jobs.outputs.label_files import LabelFiles
from gpuseg.jobs.outputs.measurements import Measurements, write_preview
from gpuseg.jobs.tasks.segment_in_slabs import segment_in_slabs
from gpuseg.jobs.tasks.slabs import bytes_if_whole
from gpuseg.jobs.work import Work
from gpuseg.methods.merging import Options
from gpuseg.methods.srm import segment_array
from gpuseg.runtime.jit import precompiling
from gpuseg.typing import BackendName, Style

ENCODING_BYTES = 4  # a pixel, for a PNG's copy of the labels or for the runs of COCO's masks


@dataclass(frozen=True)
class Segment:
    name: ClassVar[str] = "segment"

    options: Options
    preview: Style | None = None
    table: bool = False
    backend: BackendName = "auto"
    polygons: bool = False
    formats: tuple[str, ...] = ("tif",)

    def __call__(self, work: Work) -> dict[str, Any]:
        if whole_only := [f"--format {name}" for name in self.formats if name != "tif"]:
            with (
                work.reserve_whole(whole_only[0], extra=ENCODING_BYTES, way_out="only --format tif"),
                Measurements(work, self.table, self.polygons) as measurements,
            ):
                return self._segment_whole(work, measurements) | measurements.details
        budget = work.budget
        needs = work.needs(self.options.reach)
        size = bytes_if_whole(work, needs, self.backend)
        path = work.output(f".labels{labels_suffix(work.image.geometry)}")
        if size is not None:
            # Whether it fits was judged by what a photograph takes, and some pictures take more.
            with (
                suppress(MemoryError) if needs.height > 1 else nullcontext(),
                budget.reserve(size),
                Measurements(work, self.table, self.polygons) as measurements,
            ):
                return self._segment_whole(work, measurements) | measurements.details
        with budget.reserve(budget.memory), Measurements(work, self.table, self.polygons) as measurements:
            found = segment_in_slabs(work, path, self.options, self.backend, self.preview, measurements)
            return found | measurements.details

    def _segment_whole(self, work: Work, measurements: Measurements) -> dict[str, Any]:
        image = work.image
        found: dict[str, Any] = {"regions": 0}
        scratch = work.budget.scratch or work.folder  # in case the library turns to slabs
        precompiling.expect("srm", len(image.shape), len(image.channels))  # the settings are compiled first

        def segment_each() -> Iterator[HostLabels]:
            for time, (frame, arguments) in enumerate(work.settled_frames(self.options.q)):
                options = self.options.with_choices(arguments)
                value_range = arguments["value_range"]
                layout = {name: arguments[name] for name in ("mask", "channel_axis", "volume", "value_range")}
                with work.computing():
                    labels = segment_array(
                        frame.pixels, options, **layout, backend=self.backend, scratch=scratch, as_runs=True
                    )
                found.update(regions=found["regions"] + int(labels.max()), backend=backends.last_used())
                found.update(options.reported, value_range=value_range)
                measurements.add(labels, frame.pixels, time)
                if self.preview is not None and time == 0:
                    write_preview(work, labels, frame.pixels, self.preview, value_range, backend=self.backend)
                yield labels

        with LabelFiles(work, self.formats) as label_files:
            label_files.write(segment_each())
        return found
