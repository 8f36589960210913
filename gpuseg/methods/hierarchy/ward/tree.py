"""Build the basins and the list of merges for `hierarchy(criterion="ward")`."""

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_GRAPH_BASINS, check_basins
from gpuseg.data.picture import Array
from gpuseg.data.ward import Dendrogram
from gpuseg.methods.hierarchy.graph.adjacency import Merges, new_merges
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.ward import agglomeration, basins, cutting
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.runtime.jit import tight
from gpuseg.runtime.stages import stage


def build(
    intensities: Intensities,
    names: Array | None,
    options: TreeOptions,
    spacing: tuple[float, ...] | None,
    backend: Backend,
) -> tuple[Array, int, Merges]:
    """A hierarchy's basins, their number, and its merges. `names` are the basins, if the user gives them."""
    stack = Stack.of_one(intensities)
    with stage("basins"):
        if names is None:
            basin = int(options.basin or basins.least_size(intensities.count))
            grid = basins.new_grid(stack, basin, spacing, backend)
            labels, count = basins.find(grid, backend)
        else:
            grid = basins.new_grid(stack, 1, spacing, backend)
            labels, count = backend.adjacency.renumber(backend.to_device(names), intensities.mask)
            count = int(count)
    check_basins(count, options.counters(intensities.values.shape[-1]), MAX_GRAPH_BASINS)
    if not count:
        return labels, count, new_merges(0)
    dendrogram, _ = agglomeration.agglomerate(labels, count, grid, options, backend)
    with stage("enlarging"):
        labels = basins.enlarged(labels, grid, stack, backend)
    with stage("labels"):
        ranks = backend.ward_basins.raster_ranks(labels, count)
        return backend.painting.look_up(labels, ranks, in_place=True), count, list_merges(dendrogram, ranks, backend)


def list_merges(dendrogram: Dendrogram, ranks: Array, backend: Backend) -> Merges:
    """The merges in order, on the host. `ranks` holds each basin's label in the tree, and is used up."""
    joiners = cutting.merge_order(dendrogram, backend)[: -dendrogram.components].astype(np.int32)
    joiners, targets, heights = backend.all_to_host([joiners, dendrogram.parents[joiners], dendrogram.heights[joiners]])
    merges = new_merges(len(joiners))
    merges.costs[:] = heights.view(np.float32)
    _name_by_lowest(joiners, targets, backend.to_host(ranks), merges.pairs)
    return merges


@tight
def _name_by_lowest(joiners: np.ndarray, targets: np.ndarray, lowest: np.ndarray, pairs: np.ndarray) -> None:
    """In a tree, a region has the lowest label of its basins."""
    for merge in range(len(joiners)):
        one, other = lowest[joiners[merge]], lowest[targets[merge]]
        pairs[merge, 0] = lowest[targets[merge]] = min(one, other)
        pairs[merge, 1] = max(one, other)
