"""Small, even basins for the Ward criterion, and what it needs to know of them.

Where the basins are large enough they are found at half the resolution, which loses no accuracy: the blur does the
work of the Δ = 1 averages, and each border is placed to the pixel on the way back.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.superpixels import LABEL_BITS, WEIGHT_BITS
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import check_basins, least_basin
from gpuseg.data.picture import Array
from gpuseg.data.tallies import Tallies
from gpuseg.methods import merging
from gpuseg.methods.hierarchy.graph.adjacency import Merges
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.ward import agglomeration as ward
from gpuseg.runtime.jit import jit, wide
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import WEIGHTS
from gpuseg.sequential.rule import size_rule

WHOLE = (1, 1, 1)  # the strides of a picture that is not halved
SHORTEST_HALVED = 16  # pixels along an axis
LEAST_HALVED_BASIN = 3  # anchors
LEAST_PITCH = 1e-6  # of one axis beside another, which keeps every cost finite
USUAL_BASIN, FEWEST_BASINS = 16, 1024  # pixels; less if the picture would not hold so many
CELL_BASINS = 7  # a cell of the grid would hold so many basins of the least size


class BasinGrid(NamedTuple):
    """The picture at the resolution of its basins."""

    intensities: Intensities
    strides: tuple[int, ...]
    edges: Array
    pitch: np.ndarray  # a pixel's extent along each axis, over their geometric mean; 0 if the axis has one pixel


def build(
    intensities: Intensities,
    names: Array | None,
    options: TreeOptions,
    spacing: tuple[float, ...] | None,
    backend: Backend,
) -> tuple[Array, int, Merges]:
    """A hierarchy's basins, their number, and its merges. `names` are the basins, if the user gives them."""
    basin = int(
        options.basin or max(min(USUAL_BASIN, intensities.count // FEWEST_BASINS), least_basin(intensities.count))
    )
    with stage("basins"):
        grid = new_grid(intensities, basin if names is None else 1, spacing, backend)
        if names is None:
            labels, count = basins(grid, basin, backend)
            labels = enlarged(labels, grid, intensities, backend)
        else:
            labels, count = backend.adjacency.renumber(backend.to_device(names), intensities.mask)
    anchors = backend.to_device(labels[tuple(slice(None, None, stride) for stride in grid.strides)])
    found = survey(anchors, int(count), grid, options, backend)
    with stage("agglomeration"):
        return labels, int(count), ward.agglomerate(regions(found, grid, options), found.pairs)


def new_grid(intensities: Intensities, basin: int, spacing: tuple[float, ...] | None, backend: Backend) -> BasinGrid:
    lengths = np.array(intensities.values.shape[:3])
    pitch = np.array((1.0, 1.0, 1.0, *(spacing or ()))[-3:])
    pitch = np.maximum(pitch / pitch.max(), LEAST_PITCH)
    # An axis that is already much coarser than another stays as it is.
    halved = (lengths >= SHORTEST_HALVED) & (pitch < 2 * pitch[lengths == lengths.max()].min())
    if intensities.count < lengths.prod() or not halved.any() or basin < LEAST_HALVED_BASIN * 2 ** halved.sum():
        strides, edges = WHOLE, backend.edges.edge_map(intensities, 1 if basin > 2 else 0)
    else:
        strides = tuple((1 + halved).tolist())
        with stage("halving"):
            values = backend.halving.halve(intensities.values, strides)
        intensities = Intensities(values, None, math.prod(values.shape[:3]))
        edges = backend.edges.edge_map(intensities, 0)
    pitch, long = pitch * strides, lengths > 1
    return BasinGrid(intensities, strides, edges, long * pitch / np.exp(np.log(pitch[long]).sum() / max(long.sum(), 1)))


def basins(grid: BasinGrid, basin: int, backend: Backend) -> tuple[Array, int]:
    """Basins on the grid, of at least about `basin` pixels of the picture."""
    shape, least = grid.intensities.values.shape[:3], min(basin // math.prod(grid.strides), grid.intensities.count)
    side = (CELL_BASINS * least) ** (1 / max(int(np.count_nonzero(grid.pitch)), 1))
    # Edges between the cells of a coarse grid come one weight later, or a flat area would be a single basin.
    weights = grid.edges.reshape(*shape, -1)
    for axis in np.flatnonzero(grid.pitch).tolist():
        cell = max(round(min(side / grid.pitch[axis], shape[axis])), 1)
        between = weights[(slice(None),) * axis + (slice(cell - 1, None, cell), ..., 2 - axis)]
        between += between < WEIGHTS - 1
    labels, count = merging.merge(grid.intensities, grid.edges, size_rule(max(least, 1)), False, backend)
    return labels, int(count)


def enlarged(labels: Array, grid: BasinGrid, intensities: Intensities, backend: Backend) -> Array:
    """Labels on the grid as labels of the picture, in raster order."""
    with stage("enlarging"):
        if grid.strides != WHOLE:
            edges = backend.edges.edge_map(intensities, 0)
            labels = backend.halving.enlarge(labels, edges, intensities.values.shape[:3], grid.strides)
        return backend.adjacency.renumber(labels.view(np.uint32), intensities.mask)[0]


class BasinSurvey(NamedTuple):
    """On the host."""

    tallies: Tallies
    pairs: np.ndarray  # of labels that touch, in order
    borders: np.ndarray  # the length and the summed weights of each pair's border


def survey(labels: Array, count: int, grid: BasinGrid, options: TreeOptions, backend: Backend) -> BasinSurvey:
    check_basins(count, options.counters(grid.intensities.values.shape[-1]))
    with stage("histograms"):
        tallies = Tallies(*map(backend.to_host, backend.regions.tally(labels, count, grid.intensities.values)))
    with stage("borders"):
        return BasinSurvey(tallies, *_borders(backend.crossings.crossings(labels, grid.edges)))


def regions(found: BasinSurvey, grid: BasinGrid, options: TreeOptions) -> ward.WardRegions:
    in_colour = found.tallies.sums.shape[1] == 3 and options.color_space == "ycbcr"
    return ward.new_regions(*found, grid.pitch, float(options.compactness), in_colour)


@jit
def _borders(crossings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = last = 0
    for crossing in crossings:
        count, last = count + (crossing >> WEIGHT_BITS != last), crossing >> WEIGHT_BITS
    pairs, borders = np.empty((count, 2), np.int32), np.empty((count, 2))
    border, last, length, weight = -1, 0, 0, 0
    for crossing in crossings:  # with no branch, as borders are short
        pair = crossing >> WEIGHT_BITS
        goes_on = wide(pair == last)
        border, last = border + 1 - goes_on, pair
        length, weight = length * goes_on + 1, weight * goes_on + (crossing & WEIGHTS - 1)
        row = np.uint64(border)
        pairs[row, 0], pairs[row, 1] = pair >> LABEL_BITS, pair & (1 << LABEL_BITS) - 1
        borders[row, ward.LENGTH], borders[row, ward.WEIGHT] = length, weight
    return pairs, borders
