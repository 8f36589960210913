"""The task behind `gpuseg hierarchy`: build one file's tree of regions, and write its cuts."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gpuseg import backends
from gpuseg.inputs.overlay_files import Role
from gpuseg.io.labels import labels_suffix, write_labels
from gpuseg.io.previews import write_png
from gpuseg.jobs.outputs.label_files import LabelFiles
from gpuseg.jobs.outputs.measurements import Measurements, check_polygons, shown_pixels, write_preview
from gpuseg.jobs.tasks.settings import frame_arguments
from gpuseg.jobs.work import Work
from gpuseg.methods.hierarchy import Tree, hierarchy
from gpuseg.methods.hierarchy.contour.scales import LARGEST_BASIN
from gpuseg.methods.hierarchy.dendrogram.contact_sheet import contact_sheet
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.superpixels import superpixels
from gpuseg.typing import Style

BASIN_BYTES = 300  # for each `basin` pixels, of which a basin has several times as many
CONTOUR_BYTES = 12  # a pixel, for the contour map in float64 and in float32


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
    preview: Style | None = None
    table: bool = False
    polygons: bool = False
    color_space: str | None = None  # None goes by what the file calls its channels
    features: Path | str | None = None  # a file of them, or a model
    edges: Path | None = None
    formats: tuple[str, ...] = ("tif",)

    def __call__(self, work: Work) -> dict[str, Any]:
        basins = BASIN_BYTES / (self.options.basin or LARGEST_BASIN) * (self.initial is None)
        with (
            work.reserve_whole("a hierarchy", extra=basins + CONTOUR_BYTES * self.contours),
            LabelFiles(work, self.formats) as label_files,
        ):
            return self._build(work, label_files)

    def _build(self, work: Work, label_files: LabelFiles) -> dict[str, Any]:
        image = work.image
        files: dict[Role, Path | str | None] = {
            "initial": self.initial,
            "markers": self.markers,
            "features": self.features,
            "edges": self.edges,
        }
        overlays = {role: work.on_grid(path, role) for role, path in files.items() if isinstance(path, Path)}
        keywords = asdict(self.options)
        keywords |= {"color_space": self._color_space(work), "backend": self.backend}
        keywords["spacing"] = image.geometry.spacing
        if self.polygons:
            check_polygons(image.shape)
        found: dict[str, Any] = {"regions": 0, "basins": 0}
        for time, frame in enumerate(work.frames()):
            arguments = frame_arguments(frame, work.reading.value_range)
            guides: dict[str, Any] = {"features": self.features}  # a model stays a name
            guides |= {str(role): file.read(time) for role, file in overlays.items()}
            markers = guides.pop("markers", None)
            with work.computing():
                tree = hierarchy(frame.pixels, **keywords, **guides, **arguments)
            found["backend"] = backends.last_used()
            found["basins"] += tree.finest

            when = f".t{time:0{len(str(image.times - 1))}}" if image.times > 1 else ""
            suffix = labels_suffix(image.geometry)
            divide = partial(self._superpixels, work, frame.pixels, keywords, arguments)
            for number, (name, count, labels) in enumerate(self._cuts(tree, markers, divide)):
                found["regions"] += 0 if number else count
                infix = f".{name}{when}"
                label_files.write([labels], infix, time, category=name)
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
                middle = len(frame.pixels) // 2 if frame.pixels.ndim == 4 else ...
                mask = None if frame.mask is None else frame.mask[middle]
                sheet = contact_sheet(tree, shown_pixels(work, frame.pixels[middle], mask, arguments["value_range"]))
                write_png(work.output(f".sheet{when}.png"), sheet)
        return found

    @staticmethod
    def _superpixels(
        work: Work, pixels: np.ndarray, keywords: dict[str, Any], arguments: dict[str, Any], **choice: Any
    ) -> np.ndarray:
        shared = {name: keywords[name] for name in ("compactness", "color_space", "spacing", "backend")}
        with work.computing():
            return superpixels(pixels, **choice, **shared, **arguments)

    def _color_space(self, work: Work) -> str:
        """The paper's criteria take any three channels of 8 bits for RGB, whatever the file calls them."""
        as_published = self.options.criterion in ("kl", "bhattacharyya") and work.image.dtype == np.uint8
        return self.color_space or ("ycbcr" if work.image.rgb or as_published else "native")

    def _cuts(
        self, tree: Tree, markers: np.ndarray | None, divide: Callable[..., np.ndarray]
    ) -> Iterator[tuple[str, int, np.ndarray]]:
        """The name, the region count and the labels of each cut to write. No cut depends on which others there are.

        One that is finer than a Ward tree's own basins comes from `divide`, unless the user chose those basins.
        """
        may_divide = self.options.criterion == "ward" and self.options.basin is None and self.initial is None
        cuts: dict[str, dict[str, Any]] = {f"cut-{count}": {"regions": count} for count in self.regions}
        for level in self.levels:
            cuts[f"level-{np.format_float_positional(level, trim='-')}"] = {"regions": tree.count(level)}
        cuts |= {f"size-{size}": {"size": size} for size in self.sizes}
        if not cuts and markers is None:
            cuts["cut"] = {"regions": tree.automatic}
        for name, choice in cuts.items():
            labels = divide(**choice) if may_divide and not tree.can_cut(**choice) else tree.cut(**choice)
            yield name, int(labels.max()), labels
        if markers is not None:
            labels = tree.cut(markers=markers)
            yield "seeded", len(np.unique(labels[(markers != 0) & (labels != 0)])), labels
