"""Write the labels of a picture, a volume or a time series in each format that `--format` asks for."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from math import prod
from pathlib import Path

from gpuseg.data.flat_runs import HostLabels, planes_of
from gpuseg.io import coco
from gpuseg.io.labels import labels_suffix, labels_writer
from gpuseg.jobs.outputs.annotations import Annotations, Plane, encode, numbered_name
from gpuseg.jobs.work import Work


class LabelFiles(ExitStack):
    """Within the block, takes an input's labels. If they are `tracked`, a label means one region at all times."""

    def __init__(self, work: Work, formats: Collection[str], tracked: bool = False) -> None:
        super().__init__()
        self._work = work
        self._formats = formats
        if "coco" in formats:
            coco.check_size(work.image.shape)
        self._annotations = self.enter_context(Annotations(work.output, formats, tracked))

    def write(
        self,
        time_points: Iterable[HostLabels],
        infix: str = ".labels",
        time: int | None = None,
        category: str = "region",
    ) -> None:
        """Write NAME + `infix`: the labels of every time point, or of just one `time`. `category` is for COCO."""
        image = self._work.image
        times = image.times if time is None else 1
        alone = times == 1 and len(image.shape) == 2
        with ExitStack() as stack:
            stack_of_labels = None
            if "tif" in self._formats:
                path = self._work.output(infix + labels_suffix(image.geometry))
                stack_of_labels = stack.enter_context(labels_writer(path, image.shape, times, image.geometry))
            for now, labels in enumerate(time_points, time or 0):
                if stack_of_labels:
                    stack_of_labels.write(labels)
                for plane, flat in self._planes(labels, now):
                    self._annotations.add(encode(flat, self._formats), plane, infix, category, alone)

    def _planes(self, labels: HostLabels, time: int) -> Iterator[tuple[Plane, HostLabels]]:
        image = self._work.image
        slices = prod(image.shape[:-2])
        for depth, flat in enumerate(planes_of(labels)):
            position = {"frame_id": time} if image.times > 1 else {}
            position |= {"slice": depth} if len(image.shape) == 3 else {}
            name = numbered_name(*position.values()) if position else Path(self._work.name).name
            yield Plane(time * slices + depth, name, position), flat
