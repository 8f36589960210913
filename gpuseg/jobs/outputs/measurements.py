"""Write what goes with a label file: the table of regions, their polygons and the preview."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

import gpuseg
from gpuseg import backends
from gpuseg.analysis.encoding import EncodedSlab, encode, encode_on_host, renumbered
from gpuseg.analysis.outlines import Outlines
from gpuseg.analysis.region_table import RegionTable
from gpuseg.analysis.rendering import draw_on
from gpuseg.data.flat_runs import HostLabels, LabelRuns, painted, planes_of
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.settings.display import for_display
from gpuseg.io.polygons import MOST_COLUMNS, geojson_writer, geopackage_writer
from gpuseg.io.previews import write_png
from gpuseg.io.tables import table_writer
from gpuseg.jobs.outputs.columns import column_names, with_map_centroids, with_named_channels, without_extremes
from gpuseg.jobs.work import Work
from gpuseg.typing import Style


def check_polygons(shape: tuple[int, ...] = ()) -> None:
    """Refuse `--polygons` before any work, if it cannot succeed for labels of this shape."""
    if not (find_spec("shapely") and find_spec("pyogrio")):
        raise InputError("--polygons needs Shapely and pyogrio: install gpuseg's geo extra")
    if len(shape) == 3:
        raise InputError("--polygons outlines pictures, and this is a volume; --axes can make its slices time points")


class Measurements(ExitStack):
    """Within the block, writes NAME + `infix` + .regions.csv and the polygons, or whichever is wanted, or neither."""

    def __init__(self, work: Work, table: bool, polygons: bool, infix: str = "") -> None:
        super().__init__()
        self._image = work.image
        geometry = work.image.geometry
        self._add_features = self._add_rows = None
        if polygons:
            check_polygons(work.image.shape)
            self._add_features = self.enter_context(
                geojson_writer(work.output(f"{infix}.polygons.geojson"))
                if geometry.transform is None
                else geopackage_writer(work.output(f"{infix}.polygons.gpkg"), geometry)
            )
        if table:
            self._add_rows = self.enter_context(table_writer(work.output(f"{infix}.regions.csv")))
        self.wanted = table or polygons
        self.rows = 0  # of the table so far
        spacing = geometry.physical_spacing
        self.details = {"spacing": spacing, "unit": geometry.unit} if self.wanted and spacing else {}  # for the report

    def add(self, labels: HostLabels, pixels: np.ndarray, time: int = 0) -> None:
        """Measure one time point. The labels may be any that `regions` takes, and `pixels` has its channels last."""
        if self.wanted:
            slab, names = renumbered(encode_on_host(labels, pixels))
            self._accumulator(len(names) - 1, False, time, np.zeros, names.take)(slab)

    def in_slabs(
        self, count: int, connected: bool, time: int = 0, zeros: Callable[..., np.ndarray] = np.zeros
    ) -> Callable[[np.ndarray, np.ndarray], None]:
        """A function that takes each slab of one time point in order: int32 labels of 0..`count`, and their pixels.

        `connected` and `zeros` are as for `RegionTable`. Polygons go out as their regions end, and the table with the
        last slab.
        """
        if not self.wanted:
            return lambda _labels, _pixels: None
        add = self._accumulator(count, connected, time, zeros, np.asarray)
        return lambda labels, pixels: add(encode(labels, pixels, backends.load_cpu()))

    def of_labels(
        self, names: np.ndarray, ends: np.ndarray, time: int, zeros: Callable[..., np.ndarray]
    ) -> Callable[[np.ndarray, np.ndarray, np.ndarray | None], None]:
        """As `in_slabs`, for any labels, of which `names` lists all in order from 0.

        `ends` is as for `RegionTable`. The function takes the pixels' mask too.
        """
        add = self._accumulator(len(names) - 1, False, time, zeros, names.take, ends)

        def add_slab(labels: np.ndarray, pixels: np.ndarray, mask: np.ndarray | None) -> None:
            slab = encode(labels, pixels, backends.load_cpu(), mask)
            numbers = names.searchsorted(slab.runs.labels.astype(np.int64)).astype(np.int32)
            add(slab._replace(runs=slab.runs._replace(labels=numbers)))

        return add_slab

    def _accumulator(
        self,
        count: int,
        connected: bool,
        time: int,
        zeros: Callable[..., np.ndarray],
        rename: Callable,
        ends: np.ndarray | None = None,
    ) -> Callable[[EncodedSlab], None]:
        image = self._image
        geometry = image.geometry
        table = RegionTable(image.shape, count, len(image.channels), geometry.physical_spacing, connected, zeros, ends)
        outlines = Outlines(image.shape, connected) if self._add_features else None

        endings = column_names(image.channel_names)
        most_attributes = math.inf if geometry.transform is None else MOST_COLUMNS - 1  # a GeoPackage's, less the shape

        def named(columns: dict[str, np.ndarray], most: float = math.inf) -> dict[str, np.ndarray]:
            when = {"t": np.full(len(columns["label"]), time)} if image.times > 1 else {}
            placed = when | with_map_centroids(columns, geometry.transform) | {"label": rename(columns["label"])}
            full = with_named_channels(placed, endings)
            if len(full) <= most:
                return full
            return placed if len(placed) <= most else without_extremes(placed)

        def add(slab: EncodedSlab) -> None:
            table.add(slab)
            if self._add_features and outlines and (rings := outlines.add(slab.runs)):
                for some in rings.in_batches():
                    self._add_features(some, named(table.columns(some.labels), most_attributes))
            if self._add_rows and table.finished:
                for columns in table.parts():
                    self._add_rows(named(columns))
                    self.rows += len(columns["label"])

        return add


def write_preview(
    work: Work,
    labels: HostLabels,
    pixels: np.ndarray,
    style: Style,
    value_range: Any,
    infix: str = "",
    borders: bool = True,
    backend: str = "cpu",
) -> None:
    """A volume is shown by its middle slice."""
    if len(labels.shape) == 3:
        middle = labels.shape[0] // 2
        pixels = pixels[middle]
        labels = next(islice(planes_of(labels), middle, None))
    is_unmasked = isinstance(labels, LabelRuns) and labels.runs.label.all()
    shown = shown_pixels(work, pixels, None if is_unmasked else painted(labels) != 0, value_range)
    picture = draw_on(backend, labels, partial(gpuseg.render, image=shown, style=style, borders=borders))
    write_png(work.output(f"{infix}.preview.png"), picture)


def shown_pixels(work: Work, pixels: np.ndarray, mask: np.ndarray | None, value_range: Any) -> np.ndarray:
    """Up to three channels of (H, W, C) pixels in 8 bits: in `value_range`, brightened unless the user gave that."""
    ranges = None if value_range is None else np.reshape(value_range, (-1, 2))[:3]
    picture = as_picture(pixels[..., :3], mask, -1)
    return for_display(picture, ranges, work.image.rgb, brighten=work.reading.value_range is None)[0]
