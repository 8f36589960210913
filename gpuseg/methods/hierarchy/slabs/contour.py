"""The contour criterion's passes: measure the scale, find and polish the basins, and sum their cues."""

from functools import partial
from pathlib import Path

import numpy as np

from gpuseg import backends
from gpuseg.backends.cpu import ward_graph
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import least_basin
from gpuseg.data.picture import Array
from gpuseg.data.ward import INTENSITIES, SIZE
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import agglomeration, basins, gradients, scales
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.hierarchy.graph.adjacency import Merges, new_merges
from gpuseg.methods.hierarchy.graph.borders import Borders
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.slabs.labels import SlabLabels, in_raster_order, localised, renamed
from gpuseg.methods.hierarchy.slabs.passes import POLISHING_REACH, TABLES_SHARE, WEIGHTS_REACH, GraphNeeds, Passes
from gpuseg.methods.hierarchy.slabs.rasters import Pixels, Raster, Stored, cells_of
from gpuseg.methods.hierarchy.tallies import BasinTallies, Channels, Counting
from gpuseg.methods.srm.slabs.layout import Needs, Span, cut
from gpuseg.runtime.stages import stage

BASIN_BYTES = 200  # that merging holds for each basin, besides its histograms
BORDER_BYTES = 150  # and for each border
BORDERS_A_BASIN = {2: 3, 3: 9}  # by the number of axes
RESIDENT_BYTES = 100  # of all those, for each basin, that cannot move to the disk
RESIDENT_SHARE = 0.4  # of the budget
PYRAMID_SHARE = 0.9  # of the budget; the workers are idle meanwhile
PYRAMID_COPIES = 4  # of its first level, which measuring the scale holds at once


def needs_of(plain: Needs, options: TreeOptions) -> GraphNeeds:
    cells = plain.channels * int(options.bins) + 2 * tallies.TEXTURE_BINS
    counters = cells + 2 * plain.channels
    basin_bytes = 2 * 8 * counters + 4 * cells + BASIN_BYTES + BORDER_BYTES * BORDERS_A_BASIN[plain.dims]
    usual = View(options.scale or scales.largest_scale(plain.pixels, plain.dims), plain.dims)
    least = max(scales.SMALLEST_BASIN, min(least_basin(plain.pixels), scales.LARGEST_BASIN))
    cell = gradients.grid_for(usual, (1, *plain.shape)[-3:]).factor
    sizes = (options.basin or least, options.basin or basins.least_size(usual, plain.pixels))
    return GraphNeeds.beyond(plain, max(1 + WEIGHTS_REACH, cell), basin_bytes, *map(int, sizes))


def merged_basins(passes: Passes, options: TreeOptions, spacing: tuple[float, ...] | None) -> tuple[SlabLabels, Merges]:
    with stage("scale"):
        view = _view(passes, options, spacing)
    size = min(int(options.basin or basins.least_size(view, passes.count)), int(np.prod(passes.shape)))
    raster, count = passes.sweep(passes.pixels, passes.spans, partial(weigh, view), size)
    if count < 2:
        return SlabLabels(passes, raster.read, count), new_merges(0)
    passes.check_holds(count * RESIDENT_BYTES, RESIDENT_SHARE, f"merging {count:,} basins")

    ranks = np.arange(count + 1, dtype=np.int32)
    if basins.are_polished(view, passes.axis == 0):
        with stage("polishing"):
            raster, ranks = _polished(passes, raster, count)
    with stage("gradients"):
        counting, cues = _cues(passes, view, options)
    with stage("histograms"):
        tallied = _tallies(passes, raster, ranks, counting, cues, options)
    cues.discard()
    with stage("agglomeration"):
        passes.progress("merging", 0)
        merges = agglomeration.agglomerate(tallied, allocate=passes.tables.allocate)
    return SlabLabels(passes, renamed(raster.read, ranks), count), merges


def weigh(view: View, values: Array, mask: Array | None, _origin: tuple[int, int, int], backend: Backend) -> Array:
    return basins.edge_map(Intensities(values, mask, 0), view, backend)


# The scale


def _view(passes: Passes, options: TreeOptions, steps: tuple[float, ...] | None) -> View:
    """The pyramid's first level is small enough to hold whole."""
    shape = passes.pixels.values.shape[:3]
    spacing = scales.spacing_of(shape, steps)
    axes = scales.axes_of(shape)
    if options.scale is not None:
        return View(float(options.scale), axes, spacing)
    cell = scales.first_cell(spacing)
    size = 2 * passes.channels * int(np.prod(-(-np.array(shape) // cell)))
    passes.check_holds(PYRAMID_COPIES * size, PYRAMID_SHARE, "measuring the objects' size, without --scale,")
    level = passes.raster("shrinking", shrink, _with_cells(passes, cell[passes.axis]), passes.pixels, cell, None)
    planes = _as_planes(level.read(0, level.height))
    level.discard()
    return View(scales.scale_of(planes, passes.count, axes, spacing, backends.load_cpu()), axes, spacing)


def shrink(span: Span, pixels: Pixels, cell: tuple[int, int, int], options: TreeOptions | None) -> np.ndarray:
    """The cells that start in the span, with their channels last. With `options`, they are in its colour space."""
    cpu = backends.load_cpu()
    height = cell[pixels.values.axis]
    first, last = cells_of(span, height)
    values, mask = pixels.read(first * height, last * height)
    values = values if options is None else tallies.converted(values, options, cpu)
    return np.moveaxis(cpu.gradients.shrink(values, mask, cell), 0, -1)


def _with_cells(passes: Passes, height: int) -> list[Span]:
    return [span for span in passes.spans if np.subtract(*cells_of(span, height))]


def _as_planes(cells: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(cells, -1, 0))


# Polishing


def _polished(passes: Passes, raster: Raster, count: int) -> tuple[Raster, np.ndarray]:
    sums = passes.zeros((count + 1, 1 + passes.channels), np.int64)
    differences = np.zeros(passes.channels + 1, np.int64)
    for names, own_sums, own in passes.map("averaging", sum_basins, passes.spans, passes.pixels, raster, passes.folder):
        sums[names.take()] += own_sums.take()
        differences += own
    means = basins.rounded_means(sums[:, 1:], sums[:, 0])
    pulls = basins.pulls_of(differences)

    def polished(span: Span) -> np.ndarray:
        first, last = raster.around(span, POLISHING_REACH + 1, multiple=2)
        labels = raster.read(first, last)
        backends.load_cpu().polishing.polish(labels, passes.pixels.values.read(first, last), means, pulls)
        return raster.rows_of(labels, span.start - first, span.stop - first)

    result = in_raster_order(passes, "polishing", polished, passes.spans, count)
    raster.discard()
    return result


def sum_basins(span: Span, pixels: Pixels, raster: Raster, folder: Path) -> tuple[Stored, Stored, np.ndarray]:
    """A picture's slab: its basins, their sizes and summed intensities, and its sample of differences."""
    values, mask = pixels.read(span.start, span.padded[1])
    rows = span.stop - span.start
    labels, names = localised(raster.read(span.start, span.stop))
    sums = ward_graph.sums_of(labels, len(names) - 1, values[:, :rows])

    width = values.shape[2]
    firsts = basins.sampled_pixels(raster.height * width) - span.start * width
    own_firsts = firsts[(firsts >= 0) & (firsts < rows * width)]
    differences = basins.sampled_differences(Intensities(values, mask, 0), own_firsts, backends.load_cpu())
    columns = [SIZE, *range(INTENSITIES, sums.shape[1])]
    return Stored.of(names[1:], folder), Stored.of(sums[1:, columns], folder), differences


# The cues


def _cues(passes: Passes, view: View, options: TreeOptions) -> tuple[Counting, Raster]:
    """The cues on their grid, and all else that the tallies need of the whole picture."""
    extremes = [found for found in passes.map("surveying", survey, passes.spans, passes.pixels, options) if found]
    least, greatest = np.moveaxis(np.array(extremes), 1, 0)
    channels = Channels.of(least.min(axis=0), greatest.max(axis=0), options)

    grid = gradients.grid_for(view, passes.pixels.values.shape[:3])
    shrinking = _with_cells(passes, grid.factor)
    shrunk = passes.raster("shrinking", shrink, shrinking, passes.pixels, (grid.factor,) * 3, options)
    spans = cut(shrunk.height, max(span.stop - span.start for span in passes.spans))
    fine = passes.raster("blurring", blur, spans, shrunk, grid)
    shrunk.discard()

    firsts = np.cumsum([0, *passes.map("sampling", count_cells, spans, fine)]).tolist()
    chosen = gradients.spread_evenly(firsts[-1], gradients.SAMPLES)
    first_of = {span.start: first for span, first in zip(spans, firsts, strict=False)}
    ranges = gradients.ranges_of(np.concatenate(list(passes.map("sampling", sample, spans, fine, chosen, first_of))).T)

    cues = passes.raster("describing", describe, spans, fine, grid, channels, ranges)
    fine.discard()
    return Counting(channels, view, ranges, int(options.bins), grid.factor), cues


def survey(span: Span, pixels: Pixels, options: TreeOptions) -> tuple[np.ndarray, np.ndarray] | None:
    cpu = backends.load_cpu()
    values, mask = pixels.read(span.start, span.stop)
    if mask is not None and not mask.any():
        return None
    return tallies.extremes(tallies.converted(values, options, cpu), mask, cpu)


def blur(span: Span, shrunk: Raster, grid: gradients.Grid) -> np.ndarray:
    first, last = shrunk.around(span, gradients.reach_of(grid, shrunk.axis))
    planes = gradients.finely_blurred(_as_planes(shrunk.read(first, last)), grid, backends.load_cpu())
    return shrunk.rows_of(np.moveaxis(planes, 0, -1), span.start - first, span.stop - first)


def count_cells(span: Span, fine: Raster) -> int:
    """Those that are not masked."""
    return int(np.count_nonzero(fine.read(span.start, span.stop)[..., 0]))


def sample(span: Span, fine: Raster, chosen: np.ndarray, first_of: dict[int, int]) -> np.ndarray:
    """`chosen` counts the picture's unmasked cells, and `first_of` says where each span's first row is among them."""
    cells = fine.read(span.start, span.stop).reshape(-1, fine.shape[-1])
    unmasked = np.flatnonzero(cells[:, 0])
    places = chosen - first_of[span.start]
    return cells[unmasked[places[(places >= 0) & (places < len(unmasked))]]]


def describe(span: Span, fine: Raster, grid: gradients.Grid, channels: Channels, ranges: np.ndarray) -> np.ndarray:
    first, last = fine.around(span, gradients.reach_of(grid, fine.axis))
    cues = channels.gradient_cues(_as_planes(fine.read(first, last)), grid, ranges, backends.load_cpu())
    return fine.rows_of(cues, span.start - first, span.stop - first)


# The tallies


def _tallies(
    passes: Passes, raster: Raster, ranks: np.ndarray, counting: Counting, cues: Raster, options: TreeOptions
) -> BasinTallies:
    """`ranks` gives the number of each basin of `raster`. The tables are read once, and so lie on the disk."""
    arguments = passes.pixels, raster, counting, cues, options, passes.folder
    parts = list(passes.map("summing", tally, passes.spans, *arguments))
    count = len(ranks) - 1
    tables = [passes.zeros((count, *stored.shape[1:]), np.int64) for stored in parts[0][2:]]
    rows = passes.zeros((sum(part[1].shape[0] for part in parts), parts[0][1].shape[1]), np.int64)
    used = 0
    for names, own_rows, *own_tables in parts:
        places = ranks[names.take()] - 1
        for table, own in zip(tables, own_tables, strict=True):
            table[places] += own.take()
        rows[used : used + own_rows.shape[0]] = own_rows.take()
        used += own_rows.shape[0]
    passes.tables.allow(max(int(TABLES_SHARE * passes.budget) - count * RESIDENT_BYTES, 0))
    keys = passes.tables.allocate(len(rows), np.int64)
    keys[:] = rows[:, 0]
    repeated = Borders(keys.view(np.int32).reshape(-1, 2), rows)
    colours, textures, moments = tables
    touching = borders.joined(repeated, ranks, rows.shape[1] - 1, passes.tables.allocate)
    return counting.tallies(colours, textures, moments, touching)


def tally(
    span: Span, pixels: Pixels, raster: Raster, counting: Counting, cues: Raster, options: TreeOptions, folder: Path
) -> list[Stored]:
    """The slab's basins, the rows of its borders with those to the next slab, and its basins' three tables."""
    cpu = backends.load_cpu()
    factor = counting.factor
    faces, _ = tallies.faces(counting.view)
    own, names = localised(raster.read(span.start, span.padded[1]))
    count = len(names) - 1

    def on_cells(labels: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Labels from row `start` on, after as many masked rows as make them start with a cell; and their cues."""
        widths = [(start % factor * (axis == raster.axis), 0) for axis in range(3)]
        stop = start + labels.shape[raster.axis]
        return np.pad(labels, widths), cues.read(start // factor, -(-stop // factor))

    labels, own_cues = on_cells(own, span.start)
    rows = cpu.adjacency.borders(labels, count, own_cues, factor, faces)
    if span.halo.after:  # the borders within the next slab's first row are that slab's, so take them back
        next_row, next_cues = on_cells(raster.rows_of(own, span.stop - span.start, own.shape[raster.axis]), span.stop)
        surplus = cpu.adjacency.borders(next_row, count, next_cues, factor, faces)
        surplus[:, 1:] *= -1
        rows = np.concatenate([rows, surplus])
    ends = rows[:, :1].view(np.int32)
    ends[:] = names[ends]

    first = span.start - span.start % factor
    values = tallies.converted(pixels.values.read(first, span.stop), options, cpu)
    counts = counting.of_basins(raster.rows_of(labels, 0, span.stop - first), count, values, own_cues, cpu)
    return [Stored.of(array, folder) for array in (names[1:], rows, *counts)]
