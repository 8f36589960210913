"""A `Tree` of a picture in slabs, whose basins lie in a scratch file; and its cuts and contour map, slab by slab."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuseg import backends
from gpuseg.methods.hierarchy.building import new_tree
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.dendrogram.tree import Tree
from gpuseg.methods.hierarchy.graph.adjacency import Merges, new_merges
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.slabs import contour, ward
from gpuseg.methods.hierarchy.slabs.labels import SlabLabels, renamed
from gpuseg.methods.hierarchy.slabs.passes import WEIGHTS_REACH, GraphNeeds, Passes
from gpuseg.methods.hierarchy.ward import basins as ward_basins
from gpuseg.methods.hierarchy.ward.tree import list_merges
from gpuseg.methods.srm.slabs.layout import Needs, Span

CRITERIA = ("contour", "ward")
BORDERS_A_BASIN = {2: 4, 3: 16}  # rows, by the number of axes
TREE_BYTES = 72  # for each basin, in memory: the list of merges, and the tables that are made from it
TREE_SHARE = 0.4  # of the budget


def ward_needs(plain: Needs, basin: int) -> GraphNeeds:
    basin_bytes = 140 + 12 * plain.channels + 32 * BORDERS_A_BASIN[plain.dims]
    return GraphNeeds.beyond(plain, 1 + WEIGHTS_REACH, basin_bytes, basin, basin)


def needs_of(plain: Needs, options: TreeOptions) -> GraphNeeds:
    if options.criterion == "ward":
        return ward_needs(plain, int(options.basin or ward_basins.least_size(plain.pixels)))
    return contour.needs_of(plain, options)


def tree_in_slabs(passes: Passes, options: TreeOptions, spacing: tuple[float, ...] | None) -> Tree:
    """The tree that `hierarchy` gives. Its `cut` and `contours` would make whole arrays, so use those below."""
    basins = passes.zeros(passes.pixels.values.shape[:3], np.int32)
    count, merges = 0, new_merges(0)
    if passes.count:
        build = _ward_merges if options.criterion == "ward" else contour.merged_basins
        labels, merges = build(passes, options, spacing)
        count = labels.count
        for start, slab, _ in labels.slabs(lambda *_: None):
            passes.pixels.values.rows_of(basins, start, start + slab.shape[passes.axis])[:] = slab
    return replace(new_tree(basins.reshape(passes.shape), count, merges, options.criterion), spacing=spacing)


def cut_in_slabs(passes: Passes, tree: Tree, regions: int) -> SlabLabels:
    return SlabLabels(passes, renamed(lambda *rows: _basins(passes, tree, *rows), tree.owners(regions)), regions)


def contours_in_slabs(passes: Passes, tree: Tree) -> Iterator[np.ndarray]:
    """Each slab of `tree.contours()`, with the axes z, y and x."""
    forest = merge_lists.balanced(tree.merges, tree.levels, tree.finest)

    def contours(span: Span) -> np.ndarray:
        levels = backends.load_cpu().painting.contours(_basins(passes, tree, span.start, span.padded[1]), *forest)
        return passes.pixels.values.rows_of(levels, 0, span.stop - span.start)

    return passes.on_this_machine().map("drawing contours", contours, passes.spans)


def _basins(passes: Passes, tree: Tree, start: int, stop: int) -> np.ndarray:
    values = passes.pixels.values
    return values.rows_of(tree.basins.reshape(values.shape[:3]), start, stop)


def _ward_merges(passes: Passes, options: TreeOptions, spacing: tuple[float, ...] | None) -> tuple[SlabLabels, Merges]:
    found = ward.find_basins(passes, int(options.basin or ward_basins.least_size(passes.count)), spacing)
    passes.check_holds(TREE_BYTES * found.number, TREE_SHARE, f"a tree of {found.number:,} basins")
    dendrogram, _ = ward.agglomerate(passes, found, options)
    raster, ranks = ward.enlarge(passes, found, found.labels.read, 0, found.number)
    found.discard()
    merges = list_merges(dendrogram, ranks.copy(), backends.load_cpu())
    return SlabLabels(passes, renamed(raster.read, ranks), found.number), merges
