"""The task behind `gpuseg objects`: find the separate objects in one file, whole or in slabs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuseg.inputs.sources import ArraySource
from gpuseg.io.labels import labels_suffix, labels_writer
from gpuseg.jobs.outputs.label_files import LabelFiles
from gpuseg.jobs.outputs.measurements import Measurements
from gpuseg.jobs.tasks.objects.preview import ObjectsPreview
from gpuseg.jobs.tasks.objects.searches import Searches
from gpuseg.jobs.tasks.objects.spool import Spool
from gpuseg.jobs.tasks.slabs import SampledPreview, reserved_bytes, source_of, write_slabs
from gpuseg.jobs.work import Work
from gpuseg.methods.objects.search import LABEL_BYTES, TILE_BYTES, ObjectOptions
from gpuseg.runtime.memory import ALWAYS_FREE, Tables
from gpuseg.typing import BackendName, Style

MOST_WHOLE = 1 << 26  # pixels; a larger picture takes no longer in slabs, and far less memory
TABLE_SHARE = 0.25  # of the budget, past which the pages of the objects' rows are left to the scratch folder


@dataclass(frozen=True)
class Objects:
    name: ClassVar[str] = "objects"

    options: ObjectOptions
    preview: Style | None = None
    table: bool = False
    backend: BackendName = "auto"
    polygons: bool = False
    formats: tuple[str, ...] = ("tif",)

    def __call__(self, work: Work) -> dict[str, Any]:
        budget = work.budget
        needs = work.needs()
        searching = 2 * needs.reading + TILE_BYTES + LABEL_BYTES  # bytes a pixel, if all is one tile
        size = needs.pixels * (searching + needs.reading + LABEL_BYTES)
        fits = (budget.stated_memory is None and size <= ALWAYS_FREE) or size <= budget.memory
        if whole_only := [f"--format {name}" for name in self.formats if name != "tif"]:
            reservation = work.reserve_whole(whole_only[0], extra=searching, way_out="only --format tif")
        elif fits and needs.pixels <= MOST_WHOLE:
            reservation = budget.reserve(size)
        else:
            with budget.reserve(budget.memory), Measurements(work, self.table, self.polygons) as measurements:
                return self._in_slabs(work, measurements) | measurements.details
        memory = budget.stated_memory and needs.pixels * searching
        with reservation, Measurements(work, self.table, self.polygons) as measurements:
            return self._whole(work, measurements, memory) | measurements.details

    def _whole(self, work: Work, measurements: Measurements, memory: int | None) -> dict[str, Any]:
        image = work.image
        searches = Searches(work, self.options, self.backend)
        preview = ObjectsPreview(work, self.preview)
        counts = []

        def find_in_each() -> Iterator[np.ndarray]:
            for time, frame in enumerate(work.frames()):
                with work.computing():
                    search = searches.of(ArraySource(frame.pixels, frame.mask, -1, len(image.shape) == 3))
                    labels = np.concatenate(list(_shaped(search.slabs(memory), image.shape)))
                counts.append(int(labels.max()))
                measurements.add(labels, frame.pixels, time)
                if preview.is_due(time, counts[-1]):
                    preview.write(labels, frame.pixels, frame.mask, search)
                yield labels

        with LabelFiles(work, self.formats) as label_files:
            label_files.write(find_in_each(), category="object")
        return {"regions": sum(counts), **searches.reported}

    def _in_slabs(self, work: Work, measurements: Measurements) -> dict[str, Any]:
        """A table needs the number of objects from the start, so the labels wait in a file until all are found."""
        image = work.image
        resources = work.resources()
        assert resources.scratch is not None
        memory = max(work.budget.memory - reserved_bytes(work, self.preview is not None), 1)
        searches = Searches(work, self.options, self.backend)
        preview = ObjectsPreview(work, self.preview)
        path = work.output(f".labels{labels_suffix(image.geometry)}")
        count = 0
        with labels_writer(path, image.shape, image.times, image.geometry, pyramid=image.in_parts) as writer:
            for time in range(image.times):
                source = source_of(work, time)
                resources.progress("measuring the settings", 0)
                search = searches.in_slabs(source, time)
                tables = Tables(int(TABLE_SHARE * memory), resources.scratch)
                with closing(Spool(image.shape, resources.scratch, tables, resources.progress)) as spool:
                    spool.fill(_shaped(search.slabs(memory), image.shape))
                    sample = None
                    if preview.is_due(time, spool.count):
                        sample = SampledPreview(image.shape, len(image.channels), image.dtype)
                    write_slabs(spool, source, writer, measurements, True, time, sample)
                if sample is not None:
                    preview.write(sample.labels, sample.pixels, None, search)
                count += spool.count
        return {"regions": count, **searches.reported}


def _shaped(slabs: Iterator[np.ndarray], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Slabs with the picture's own axes."""
    for slab in slabs:
        yield slab.reshape(-1, *shape[1:])
