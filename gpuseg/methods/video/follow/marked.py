"""The first frame's regions, where the user has marked the objects to follow."""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.tallies import GREATEST, LEAST
from gpuseg.methods.hierarchy.dendrogram import markers as marking
from gpuseg.methods.hierarchy.dendrogram.tree import Tree


class Marked(NamedTuple):
    basins: Array  # split wherever two markers shared one
    finest: int  # their number
    owners: np.ndarray  # by basin
    markers: np.ndarray  # by region


def mark(basins: Array, tree: Tree, owners: np.ndarray, markers: Array, backend: Backend) -> Marked:
    """Cut the regions in `owners` along the borders of `tree.cut(markers=markers)`.

    That cut leaves no background unless the user marked it. So if there is only one marker, or none lies in a region
    that reaches the frame's edge, the regions that hold no mark get 0.
    """
    markers = backend.to_device(beside(markers, basins)).reshape(basins.shape)
    cut = marking.cut(basins, markers, marking.lay_out(basins, tree.finest, tree.merges, tree.costs, backend), backend)
    names = (basins.astype(np.uint64) << np.uint64(32)) | cut.astype(np.uint64)
    split, count = backend.adjacency.renumber(names, basins != 0)
    region, marker = owners[_greatest(split, count, basins, backend)], _greatest(split, count, cut, backend)

    holds_mark = np.bincount(region, _greatest(split, count, markers, backend))[region] > 0
    holds_mark[0] = False
    geometry = backend.to_host(backend.regions.tally(split, count).geometry)
    low, high = geometry[1:, LEAST:GREATEST], geometry[1:, GREATEST:]
    at_edge = (((low == low.min(0)) | (high == high.max(0))) & (low.min(0) < high.max(0))).any(axis=1)
    if len(np.unique(marker[1:])) == 1 or not (holds_mark[1:] & at_edge).any():
        marker = marker * holds_mark
    pairs, owners = np.unique(region.astype(np.int64) << 32 | marker, return_inverse=True)
    return Marked(split, int(count), owners, pairs.astype(np.int32))


def _greatest(basins: Array, count: int, values: Any, backend: Backend) -> np.ndarray:
    """In each basin, of `values` that are not negative."""
    greatest = backend.painting.marker_range(basins, count, values.view(f"u{values.dtype.itemsize}"))[1]
    greatest[0] = 0
    return greatest.astype(np.int32)
