"""The Ward criterion's passes: halve the picture, find the basins, sum their graph, and enlarge labels again."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.cpu import halving, ward_graph, ward_rounds
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.ward import INTENSITIES, PAIR, PLACE, SIZE, BasinGraph, Dendrogram
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.slabs.labels import in_raster_order, localised
from gpuseg.methods.hierarchy.slabs.passes import TABLES_SHARE, Passes
from gpuseg.methods.hierarchy.slabs.rasters import Pixels, Raster, Stored, coarser
from gpuseg.methods.hierarchy.ward import agglomeration, basins
from gpuseg.methods.hierarchy.ward.basins import GridPlan
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.methods.srm.slabs.layout import Span
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import MISSING


class Basins(NamedTuple):
    """The basins on their grid."""

    plan: GridPlan
    pixels: Pixels  # on the grid
    spans: list[Span]
    labels: Raster
    number: int

    def discard(self) -> None:
        self.labels.discard()
        if self.plan.strides != basins.WHOLE:
            self.pixels.values.discard()


def find_basins(passes: Passes, basin: int, spacing: tuple[float, ...] | None) -> Basins:
    pixels = passes.pixels
    plan = basins.plan_grid(pixels.values.shape[:3], pixels.mask is not None, basin, spacing)
    spans = coarser(passes.spans, plan.strides[passes.axis])
    if plan.strides != basins.WHOLE:
        with stage("halving"):
            pixels = Pixels(passes.raster("halving", halve, spans, pixels.values, plan.strides), None)
    return Basins(plan, pixels, spans, *passes.sweep(pixels, spans, partial(weigh, plan, passes.axis == 0), plan.least))


def agglomerate(passes: Passes, found: Basins, options: TreeOptions) -> tuple[Dendrogram, np.ndarray]:
    """The dendrogram, and the picture's contrast."""
    with stage("borders"):
        graph = _graph(passes, found)
    with stage("agglomeration"):
        passes.progress("merging", 0)
        contrasts = agglomeration.contrasts_of(graph.totals, backends.load_cpu())
        cost = agglomeration.cost_for(options, found.plan.pitch)
        return ward_rounds.merge(graph, contrasts, cost, passes.tables.allocate), contrasts


def enlarge(
    passes: Passes, found: Basins, read: Callable[[int, int], np.ndarray], reach: int, count: int
) -> tuple[Raster, np.ndarray]:
    """Labels at full size, and their table of raster order.

    `read(first, last)` gives them on the grid, from an even row on. They may be wrong within `reach` rows of a cut.
    """
    cpu = backends.load_cpu()
    values = passes.pixels.values
    strides = found.plan.strides
    stride = strides[passes.axis]

    def enlarged(span: Span) -> np.ndarray:
        first, last = found.labels.around(span, reach + 1, multiple=2)
        labels = read(first, last)
        if strides != basins.WHOLE:
            stack = Stack(values.read(first * stride, last * stride), None, passes.axis == 0)
            labels = halving.enlarge(labels, stack.differences(cpu), stack.values.shape[:3], strides)
        return values.rows_of(labels, (span.start - first) * stride, (span.stop - first) * stride)

    with stage("enlarging"):
        return in_raster_order(passes, "enlarging", enlarged, found.spans, count)


def halve(span: Span, values: Raster, strides: tuple[int, ...]) -> np.ndarray:
    stride = strides[values.axis]
    first = max(span.start - 1, 0)
    halved = halving.halve(values.read(first * stride, span.stop * stride), strides)
    return values.rows_of(halved, span.start - first, span.stop - first)


def weigh(
    plan: GridPlan, is_volume: bool, values: Array, mask: Array | None, origin: tuple[int, int, int], backend: Backend
) -> Array:
    return basins.sweep_weights(basins.grid_of(Stack(values, mask, is_volume), plan, backend), backend, origin)


def slab_graph(span: Span, found: Basins, folder: Path) -> tuple[Stored, Stored, Stored, np.ndarray]:
    """The slab's basins, their sums, and the rows and the totals of its borders, those with the next slab included."""
    raster = found.labels
    first, last = raster.around(span, 2)
    grid = basins.grid_of(Stack(*found.pixels.read(first, last), raster.axis == 0), found.plan, backends.load_cpu())
    labels, names = localised(raster.read(span.start, span.padded[1]))
    count = len(names) - 1

    own_values = raster.rows_of(grid.stack.values, span.start - first, span.stop - first)
    sums = ward_graph.sums_of(raster.rows_of(labels, 0, span.stop - span.start), count, own_values)[1:]
    sums[:, PLACE + raster.axis] += span.start * sums[:, SIZE]

    edges = grid.edges.reshape(last - first, -1)[span.start - first : span.padded[1] - first]
    if span.halo.after:
        edges[-1] = MISSING
    rows, totals = ward_graph.borders_of(labels, count, edges.ravel(), agglomeration.faces_of(found.plan.pitch))
    ends = rows[:, PAIR : PAIR + 1].view(np.int32)
    ends[:] = names[ends]  # in either order, since the rounds begin by renaming them
    return Stored.of(names[1:], folder), Stored.of(sums, folder), Stored.of(rows, folder), totals


def _graph(passes: Passes, found: Basins) -> BasinGraph:
    parts = list(passes.map("summing", slab_graph, found.spans, found, passes.folder))
    passes.tables.allow(int(TABLES_SHARE * passes.budget))
    columns = INTENSITIES + passes.channels
    rows = passes.tables.allocate(2 * sum(part[2].shape[0] for part in parts), np.int64).reshape(-1, 2)
    sums = passes.zeros((found.number + 1, columns), np.int64)
    used = 0
    for names, own_sums, own_rows, _ in parts:
        sums[names.take()] += own_sums.take()
        rows[used : used + own_rows.shape[0]] = own_rows.take()
        used += own_rows.shape[0]
    return BasinGraph(sums, rows, np.sum([totals for *_, totals in parts], axis=0))
