"""Passes over a picture in slabs, within a budget: the workers, the scratch folder, and the sweep that finds basins."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_GRAPH_BASINS, check_basins
from gpuseg.data.picture import Array, Picture, on_host
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.samples import checked_ranges, load_slab
from gpuseg.inputs.settings import Settings, choose
from gpuseg.inputs.sources import Rows, RowSource
from gpuseg.methods.hierarchy.slabs.rasters import Pixels, Raster, Stored
from gpuseg.methods.srm.slabs import segmenting, tasks
from gpuseg.methods.srm.slabs.labelling import SlabCanvas
from gpuseg.methods.srm.slabs.layout import Layout, Needs, Span, cut
from gpuseg.methods.srm.slabs.segmenting import SPARE, Progress, Resources
from gpuseg.methods.srm.slabs.spill import Spilled
from gpuseg.methods.srm.slabs.workers import Workers
from gpuseg.runtime import memory
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import Rule, size_rule

Result = TypeVar("Result")
# From a window's intensities, its mask, and the place of its first pixel, to its edge map. It must pickle.
Weigh = Callable[[Array, Array | None, tuple[int, int, int], Backend], Array]

WEIGHTS_REACH = 3  # rows past a halo that the weights of either criterion depend on
POLISHING_REACH = 2
# Shares of the budget. The tables of merging are made while the workers are idle.
WORKERS_SHARE = 0.5
READING_SHARE = 0.6
TABLES_SHARE = 0.55  # further tables go to the disk,
RESIDENT_SHARE = 0.75  # and their pages are let go of from here on
WAITING_SLABS = 2  # that the workers may have read ahead
USUAL_BASIN = 2.5  # times the least size


@dataclass(frozen=True)
class GraphNeeds(Needs):
    """What a hierarchy takes: its pixels' share, and that of its graph."""

    basin_bytes: int = 0
    least_basin: int = 1  # pixels, in any picture
    basin: int = 1  # and in a photograph

    @classmethod
    def beyond(cls, plain: Needs, reach: int, basin_bytes: int, least_basin: int, basin: int) -> "GraphNeeds":
        own: dict[str, Any] = asdict(plain) | {"reach": reach}
        return cls(**own, basin_bytes=basin_bytes, least_basin=least_basin, basin=basin)

    @property
    def typical(self) -> int:
        return super().typical + math.ceil(self.basin_bytes / (USUAL_BASIN * self.basin))

    @property
    def worst_case(self) -> int:
        return super().worst_case + math.ceil(self.basin_bytes / self.least_basin)

    @property
    def scratch(self) -> int:
        """The intensities and the mask, and then either the walk's files and the basins, or two rasters of labels."""
        return self.channels + 1 + super().scratch + 4 + math.ceil(self.basin_bytes / (USUAL_BASIN * self.basin))


@dataclass(frozen=True)
class Passes:
    """A picture whose intensities lie in scratch files."""

    shape: tuple[int, ...]  # of the labels
    pixels: Pixels
    count: int  # of unmasked pixels
    spans: list[Span]
    reading_spans: list[Span]  # taller ones, for the picture's own file
    workers: Workers
    choice: str  # of back end, for the contraction
    folder: Path
    budget: int
    tables: memory.Tables
    progress: Progress

    @property
    def axis(self) -> int:
        return self.pixels.values.axis

    @property
    def channels(self) -> int:
        return self.pixels.values.shape[-1]

    def on_this_machine(self) -> "Passes":
        """For passes that read the host's tables."""
        return replace(self, workers=self.workers.local())

    def map(self, phase: str, step: Callable[..., Result], spans: Sequence[Span], *more: Any) -> Iterator[Result]:
        """`step(span, *more)` for each span, in order."""
        return self._run(len(spans), phase, (partial(step, span, *more) for span in spans))

    def raster(self, phase: str, step: Callable[..., np.ndarray], spans: Sequence[Span], *more: Any) -> Raster:
        """Of the rows that `step(span, *more)` gives."""
        return Raster.of(self.axis, list(self.map(phase, store_rows, spans, self.folder, step, *more)))

    def sweep(self, pixels: Pixels, spans: Sequence[Span], weigh: Weigh, least: int) -> tuple[Raster, int]:
        """The basins of at least `least` pixels, in raster order, and their number."""
        if len(spans) == 1:  # nothing to join, and the walk needs a seam
            return self._sweep_one_slab(pixels, weigh, least)
        rule = size_rule(least)
        run = partial(self._run, len(spans))
        contracting = (partial(contract_slab, span, pixels, weigh, rule, self.choice, self.folder) for span in spans)
        labels = segmenting.merge_slabs(
            contracting, rule, int(TABLES_SHARE * self.budget), self.folder, run, self.progress
        )
        check_basins(labels.count, 0, MAX_GRAPH_BASINS)
        painting = (
            partial(paint_basins, canvas, labels.of_atoms(number), self.folder)
            for number, canvas in enumerate(labels.canvases)
        )
        with stage("labels"):
            basins = Raster.of(self.axis, list(run("painting basins", painting)))
        for canvas in labels.canvases:
            canvas.spilled.stem.with_suffix(".maps").unlink()
        return basins, labels.count

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """An array in the scratch folder, whose pages count against the budget only while there is enough."""
        return self.tables.on_disk(math.prod(shape), dtype).reshape(shape)

    def check_holds(self, size: int, share: float, what: str) -> None:
        """Refuse what must lie in memory, if it takes more than its share of the budget."""
        if size > share * self.budget:
            raise InputError(
                f"{what} would take {in_words(int(size / share))} of memory, and there is {in_words(self.budget)} for "
                "it; allow more (--memory), or use larger basins (--basin) or superpixels"
            )

    def _sweep_one_slab(self, pixels: Pixels, weigh: Weigh, least: int) -> tuple[Raster, int]:
        cpu = backends.load_cpu()
        values, mask = pixels.read(0, pixels.values.height)
        labels, count = cpu.ward_basins.sweep(Intensities(values, mask, 0), weigh(values, mask, (0, 0, 0), cpu), least)
        return Raster.of(self.axis, [Stored.of(labels, self.folder)]), count

    def _run(self, total: int, phase: str, work: Iterable[partial[Result]]) -> Iterator[Result]:
        return segmenting.counted(self.workers, work, total, phase, self.progress)


@contextmanager
def passes_over(
    source: RowSource,
    needs: GraphNeeds,
    value_range: Any,
    choice: str,
    resources: Resources,
    *,
    colours: bool = True,
    multiple: int = 1,
    reserved: int = 0,
    device_array: Array = None,
) -> Iterator[Passes]:
    """Read the picture into scratch files, which go when the block ends. The keywords are those of `srm`'s slabs."""
    if value_range is not None:
        checked_ranges(value_range, source.channels)
    own_memory = resources.memory or int(SPARE * memory.available())
    budget = max(own_memory - reserved, 0)
    not_for_workers = own_memory - int(WORKERS_SHARE * budget)
    layout, workers = segmenting.arrange(needs, own_memory, not_for_workers, resources, choice, device_array, multiple)
    progress = resources.progress
    with segmenting.scratch_folder(resources.scratch, needs) as folder:
        tables = memory.Tables(int(RESIDENT_SHARE * budget), folder)
        reading_spans = _reading_spans(needs, layout, int(READING_SHARE * budget))
        with stage("settings"):
            scan = segmenting.scan_of(source, layout._replace(spans=reading_spans), workers, progress, [])
            settings = choose(scan, value_range=value_range, colours=colours)
        reads = ((source.rows(span.start, span.stop, workers.client is not None), span.start) for span in reading_spans)
        reading = (partial(store_intensities, *read, source.shape, settings, folder) for read in reads)
        with stage("intensities"):
            stored = segmenting.counted(workers, reading, len(reading_spans), "reading", progress)
            values, masks, counts = zip(*stored, strict=True)
        axis = int(needs.dims == 2)
        pixels = Pixels(Raster.of(axis, values), Raster.of(axis, masks) if sum(counts) < needs.pixels else None)
        backends.note_used("cpu")
        with tables.trimming():
            spans = layout.spans, reading_spans
            count = sum(counts)
            yield Passes(source.shape, pixels, count, *spans, workers, choice, folder, budget, tables, progress)


def _reading_spans(needs: Needs, layout: Layout, budget: int) -> list[Span]:
    """Whole rows of the file's chunks, if they fit, since a low slab would decode each chunk many times over."""
    height = max(span.stop - span.start for span in layout.spans)
    reading = replace(needs, reach=0).reading
    row_bytes = needs.row * (layout.workers * reading + WAITING_SLABS * needs.stored)
    affordable = (budget - layout.workers * needs.mask_bytes) // row_bytes
    wanted = -(-height // needs.chunk_height) * needs.chunk_height
    while wanted > max(affordable, height):
        wanted = max(wanted // 2, height)
    return cut(needs.height, wanted)


def store_intensities(
    rows: Rows, start: int, shape: tuple[int, ...], settings: Settings, folder: Path
) -> tuple[Stored, Stored, int]:
    """A slab's intensities, its mask, and its number of unmasked pixels."""
    slab = rows()
    backend = backends.holding(slab.values)
    with backend.working_on(slab.values):
        intensities = settings.intensities(load_slab(slab, start, shape, backend), backend)
        values = on_host(intensities.values)
        mask = np.ones(values.shape[:3], np.bool_) if intensities.mask is None else on_host(intensities.mask)
    return Stored.of(values, folder), Stored.of(mask, folder), intensities.count


def store_rows(span: Span, folder: Path, step: Callable[..., np.ndarray], *more: Any) -> Stored:
    return Stored.of(step(span, *more), folder)


def contract_slab(
    span: Span, pixels: Pixels, weigh: Weigh, rule: Rule, choice: str, folder: Path
) -> tuple[Spilled, str]:
    first, last = pixels.values.around(span, 1 + WEIGHTS_REACH)
    values, mask = pixels.read(first, last)
    origin = (0, first, 0) if pixels.values.axis else (first, 0, 0)

    def weighed(backend: Backend) -> tuple[Intensities, Array]:
        own = Intensities(backend.to_device(values), None if mask is None else backend.to_device(mask), 0)
        return own, weigh(own.values, own.mask, origin, backend)

    slab = Picture(values, mask, values.shape[pixels.values.axis : 3])
    return tasks.contract_and_spill(slab, weighed, first, span, rule, False, choice, folder)


def paint_basins(canvas: SlabCanvas, atom_labels: np.ndarray, folder: Path) -> Stored:
    return Stored.of(canvas.paint(atom_labels), folder)
