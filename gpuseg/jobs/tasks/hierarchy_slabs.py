"""Write the outputs of `gpuseg hierarchy` for one time point that goes through in slabs."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.inputs.sources import RowSource
from gpuseg.io.labels import LabelsWriter, labels_suffix, labels_writer
from gpuseg.io.previews import write_png
from gpuseg.jobs.outputs.measurements import Measurements, shown_pixels
from gpuseg.jobs.tasks.slabs import Labelled, SampledPreview, write_slabs
from gpuseg.jobs.work import Work
from gpuseg.methods.hierarchy import Tree
from gpuseg.methods.hierarchy.dendrogram.contact_sheet import contact_sheet
from gpuseg.typing import Style


@dataclass
class SlabOutputs:
    work: Work
    source: RowSource
    time: int
    when: str  # that time, in the outputs' names
    _sample: SampledPreview | None = None

    def write_cut(
        self, name: str, labels: Labelled, table: bool, polygons: bool, style: Style | None, for_sheet: bool
    ) -> dict[str, Any]:
        """The labels and what goes with them. Gives what the report should say."""
        image = self.work.image
        infix = f".{name}{self.when}"
        samples = style is not None or (for_sheet and self._sample is None)
        if samples and self._sample is None:
            self._sample = SampledPreview(image.shape, len(image.channels), image.dtype)
        with self._writer(infix, np.int32) as writer, Measurements(self.work, table, polygons, infix) as measurements:
            write_slabs(labels, self.source, writer, measurements, True, self.time, self._sample if samples else None)
        if style is not None and self._sample is not None:
            self._sample.write(self.work, style, infix)
        return measurements.details

    def write_contours(self, slabs: Iterable[np.ndarray]) -> None:
        with self._writer(f".contours{self.when}", np.float32) as writer:
            for slab in slabs:
                writer.write(slab.reshape(-1, *self.source.shape[1:]))

    def write_sheet(self, tree: Tree) -> None:
        """After a cut that was written `for_sheet`, whose pass sampled the pixels."""
        assert self._sample is not None
        shown = shown_pixels(self.work, self._sample.pixels, self._sample.labels != 0, self.work.reading.value_range)
        write_png(self.work.output(f".sheet{self.when}.png"), contact_sheet(tree, shown))

    def _writer(self, infix: str, dtype: type) -> AbstractContextManager[LabelsWriter]:
        image = self.work.image
        path = self.work.output(infix + labels_suffix(image.geometry))
        return labels_writer(path, image.shape, 1, image.geometry, dtype, pyramid=image.in_parts)
