"""The task behind `gpuseg hierarchy`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gpuseg import backends
from gpuseg.io.label_images import read_label_image
from gpuseg.io.labels import labels_suffix, write_labels
from gpuseg.io.previews import write_png
from gpuseg.jobs.measuring import Measurements, check_polygons, write_preview
from gpuseg.jobs.work import Work
from gpuseg.methods.trees import Tree, hierarchy
from gpuseg.methods.trees.options import TreeOptions
from gpuseg.methods.trees.sheet import contact_sheet


@dataclass(frozen=True)
class Hierarchy:
    name: ClassVar[str] = "hierarchy"

    options: TreeOptions
    initial: Path | None = None
    regions: tuple[int, ...] = ()
    levels: tuple[float, ...] = ()
    sizes: tuple[int, ...] = ()
    markers: Path | None = None
    contours: bool = True
    tree: bool = True
    sheet: bool = True
    backend: str = "auto"
    preview: str | None = None  # the style of `render`
    table: bool = False
    polygons: bool = False

    def __call__(self, work: Work) -> dict[str, Any]:
        image = work.image
        starts, seeds = _by_time(self.initial, work), _by_time(self.markers, work)
        if self.polygons:
            check_polygons(image.shape)
        found: dict[str, Any] = {"regions": 0, "basins": 0}
        for time, (frame, arguments) in enumerate(work.frames()):
            with work.computing():
                tree = hierarchy(
                    frame.pixels, **asdict(self.options), initial=starts[time], **arguments, backend=self.backend
                )
            found["backend"] = backends.last_used()
            found["basins"] += tree.finest

            when = f".t{time:0{len(str(image.times - 1))}}" if image.times > 1 else ""
            suffix = labels_suffix(image.geometry)
            for number, (name, count, labels) in enumerate(self._cuts(tree, seeds[time])):
                found["regions"] += 0 if number else count
                infix = f".{name}{when}"
                write_labels(work.output(infix + suffix), [labels], image.shape, 1, image.geometry)
                with Measurements(work, self.table, self.polygons, infix) as measurements:
                    measurements.add(labels, frame.pixels, time)
                found |= measurements.details
                if self.preview is not None:
                    write_preview(work, labels, frame.pixels, self.preview, arguments["value_range"], infix)
            if self.contours:
                path = work.output(f".contours{when}{suffix}")
                write_labels(path, [tree.contours()], image.shape, 1, image.geometry, np.float32)
            if self.tree:
                tree.save(work.output(f".tree{when}.npz"))
            if self.sheet:
                sheet = contact_sheet(tree, frame.pixels, arguments["value_range"])
                write_png(work.output(f".sheet{when}.png"), sheet)
        return found

    def _cuts(self, tree: Tree, markers: np.ndarray | None) -> Iterator[tuple[str, int, np.ndarray]]:
        """The name, the region count and the labels of each cut to write."""
        cuts = {f"cut-{count}": count for count in self.regions}
        cuts |= {f"level-{np.format_float_positional(level, trim='-')}": tree.count(level) for level in self.levels}
        cuts |= {f"size-{size}": tree.count(size=size) for size in self.sizes}
        for name, count in (cuts if cuts or markers is not None else {"cut": tree.automatic}).items():
            yield name, count, tree.cut(count)
        if markers is not None:
            labels = tree.cut(markers=markers)
            yield "seeded", len(np.unique(labels[(markers != 0) & (labels != 0)])), labels


def _by_time(path: Path | None, work: Work) -> list[np.ndarray | None]:
    """A label image for each time point, from a file that holds one for each or one for all."""
    labels, image = None if path is None else read_label_image(path), work.image
    return (
        list(labels) if labels is not None and labels.shape == (image.times, *image.shape) else [labels] * image.times
    )
