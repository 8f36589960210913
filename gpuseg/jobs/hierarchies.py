"""The task behind `gpuseg hierarchy`."""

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
    contours: bool = True
    tree: bool = True
    sheet: bool = True
    backend: str = "auto"
    preview: str | None = None  # the style of `render`
    table: bool = False
    polygons: bool = False

    def __call__(self, work: Work) -> dict[str, Any]:
        image, initial = work.image, None if self.initial is None else read_label_image(self.initial)
        if self.polygons:
            check_polygons(image.shape)
        found: dict[str, Any] = {"regions": 0, "basins": 0}
        for time, (frame, arguments) in enumerate(work.frames()):
            each_time = initial is not None and initial.shape == (image.times, *image.shape)
            start = initial[time] if initial is not None and each_time else initial
            with work.computing():
                tree = hierarchy(frame.pixels, **asdict(self.options), initial=start, **arguments, backend=self.backend)
            found["backend"], cuts = backends.last_used(), self._cuts(tree)
            found["regions"] += next(iter(cuts.values()))
            found["basins"] += tree.finest

            when = f".t{time:0{len(str(image.times - 1))}}" if image.times > 1 else ""
            suffix = labels_suffix(image.geometry)
            for name, count in cuts.items():
                labels, infix = tree.cut(count), f".{name}{when}"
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

    def _cuts(self, tree: Tree) -> dict[str, int]:
        """The name and the region count of each cut to write."""
        cuts = {f"cut-{count}": count for count in self.regions}
        cuts |= {f"level-{np.format_float_positional(level, trim='-')}": tree.count(level) for level in self.levels}
        return cuts or {"cut": tree.automatic}
