"""The task behind `gpuseg hierarchy`: build one file's tree of regions, and write its cuts."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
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
from gpuseg.jobs.tasks.hierarchy_slabs import SlabOutputs
from gpuseg.jobs.tasks.settings import frame_arguments
from gpuseg.jobs.tasks.slabs import bytes_if_whole, reserved_bytes, source_of
from gpuseg.jobs.work import Work
from gpuseg.methods.hierarchy import Tree, hierarchy
from gpuseg.methods.hierarchy.contour.scales import LARGEST_BASIN
from gpuseg.methods.hierarchy.dendrogram.contact_sheet import contact_sheet
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.slabs.building import CRITERIA, contours_in_slabs, cut_in_slabs, needs_of, tree_in_slabs
from gpuseg.methods.hierarchy.slabs.passes import GraphNeeds, passes_over
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.superpixels import slabs as superpixel_slabs
from gpuseg.methods.superpixels import superpixels
from gpuseg.methods.superpixels.dividing import Request
from gpuseg.typing import BackendName, ColorSpace, Style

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
    backend: BackendName = "auto"
    preview: Style | None = None
    table: bool = False
    polygons: bool = False
    color_space: ColorSpace | None = None  # None goes by what the file calls its channels
    features: Path | str | None = None  # a file of them, or a model
    edges: Path | None = None
    formats: tuple[str, ...] = ("tif",)

    def __call__(self, work: Work) -> dict[str, Any]:
        if self.polygons:
            check_polygons(work.image.shape)
        if (whole_only := self._needs_whole_picture()) is not None:
            basins = BASIN_BYTES / (self.options.basin or LARGEST_BASIN) * (self.initial is None)
            extra = basins + CONTOUR_BYTES * self.contours
            with (
                work.reserve_whole(f"a hierarchy with {whole_only}", extra=extra, way_out="a hierarchy without that"),
                LabelFiles(work, self.formats) as label_files,
            ):
                return self._build(work, label_files)

        needs = self._needs(work.needs())
        if (size := bytes_if_whole(work, needs, self.backend)) is not None:
            # Whether it fits was judged by what a photograph takes, and some pictures take more.
            with (
                suppress(MemoryError) if needs.height > 1 else nullcontext(),
                work.budget.reserve(size),
                LabelFiles(work, self.formats) as label_files,
            ):
                return self._build(work, label_files)
        with work.budget.reserve(work.budget.memory):
            return self._build_in_slabs(work)

    def _needs_whole_picture(self) -> str | None:
        """An option that does not work in slabs, if one is given."""
        files = {"initial": self.initial, "markers": self.markers, "features": self.features, "edges": self.edges}
        options = [f"--{name}" for name, path in files.items() if path is not None]
        options += [f"--format {name}" for name in self.formats if name != "tif"]
        options += [f"--criterion {self.options.criterion}"] * (self.options.criterion not in CRITERIA)
        return next(iter(options), None)

    def _needs(self, plain: Needs) -> GraphNeeds:
        """Of the tree, or of a finer cut by superpixels."""
        needs = [needs_of(plain, self.options)]
        if self._may_divide:
            requests = [Request(count, None, self.options, None) for count in self.regions]
            requests += [Request(None, size, self.options, None) for size in self.sizes]
            needs += [superpixel_slabs.needs_of(plain, request) for request in requests]
        return min(needs, key=lambda one: one.least_basin)

    @property
    def _may_divide(self) -> bool:
        """A cut that is finer than a Ward tree's basins is made of superpixels, unless the user chose the basins."""
        return self.options.criterion == "ward" and self.options.basin is None and self.initial is None

    def _build_in_slabs(self, work: Work) -> dict[str, Any]:
        image = work.image
        options = replace(self.options, color_space=self._color_space(work))
        value_range = work.reading.value_range
        keywords: dict[str, Any] = {"colours": image.rgb}
        keywords["reserved"] = reserved_bytes(work, self.preview is not None or self.sheet)
        found: dict[str, Any] = {"regions": 0, "basins": 0}
        for time in range(image.times):
            source = source_of(work, time)
            needs = self._needs(Needs.of(source, 0))
            with passes_over(source, needs, value_range, self.backend, work.resources(), **keywords) as passes:
                tree = tree_in_slabs(passes, options, image.geometry.spacing)
                found["backend"] = backends.last_used()
                found["basins"] += tree.finest
                outputs = SlabOutputs(work, source, time, _time_infix(work, time))
                for number, (name, choice) in enumerate(self._choices(tree).items()):
                    if self._may_divide and not tree.can_cut(**choice):
                        request = Request(choice.get("regions"), choice.get("size"), options, image.geometry.spacing)
                        labels = superpixel_slabs.divide_in_slabs(passes, request)
                    else:
                        regions = tree.count(size=choice["size"]) if "size" in choice else choice["regions"]
                        labels = cut_in_slabs(passes, tree, regions)
                    found["regions"] += 0 if number else labels.count
                    found |= outputs.write_cut(name, labels, self.table, self.polygons, self.preview, self.sheet)
                if self.contours:
                    outputs.write_contours(contours_in_slabs(passes, tree))
                if self.tree:
                    tree.save(work.output(f".tree{outputs.when}.npz"))
                if self.sheet:
                    outputs.write_sheet(tree)
        return found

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

            when = _time_infix(work, time)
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
            return superpixels(pixels, **choice, **shared, **arguments, scratch=work.budget.scratch or work.folder)

    def _color_space(self, work: Work) -> ColorSpace:
        """The paper's criteria take any three channels of 8 bits for RGB, whatever the file calls them."""
        as_published = self.options.criterion in ("kl", "bhattacharyya") and work.image.dtype == np.uint8
        return self.color_space or ("ycbcr" if work.image.rgb or as_published else "native")

    def _choices(self, tree: Tree) -> dict[str, dict[str, Any]]:
        """The name of each cut but that by markers, with its number of `regions` or its `size`."""
        cuts: dict[str, dict[str, Any]] = {f"cut-{count}": {"regions": count} for count in self.regions}
        for level in self.levels:
            cuts[f"level-{np.format_float_positional(level, trim='-')}"] = {"regions": tree.count(level)}
        cuts |= {f"size-{size}": {"size": size} for size in self.sizes}
        return cuts if cuts or self.markers is not None else {"cut": {"regions": tree.automatic}}

    def _cuts(
        self, tree: Tree, markers: np.ndarray | None, divide: Callable[..., np.ndarray]
    ) -> Iterator[tuple[str, int, np.ndarray]]:
        """The name, the region count and the labels of each cut to write. No cut depends on which others there are."""
        for name, choice in self._choices(tree).items():
            labels = divide(**choice) if self._may_divide and not tree.can_cut(**choice) else tree.cut(**choice)
            yield name, int(labels.max()), labels
        if markers is not None:
            labels = tree.cut(markers=markers)
            yield "seeded", len(np.unique(labels[(markers != 0) & (labels != 0)])), labels


def _time_infix(work: Work, time: int) -> str:
    times = work.image.times
    return f".t{time:0{len(str(times - 1))}}" if times > 1 else ""
