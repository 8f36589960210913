"""Grow clicks and strokes into a mask, along the frame's hierarchy."""

from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.tallies import GREATEST, LEAST
from gpuseg.methods.hierarchy.dendrogram import markers as marking
from gpuseg.methods.video.follow.regions import identities
from gpuseg.methods.video.follow.regions.one_frame import Basins


def grown(markers: Array, basins: Basins, level: float, backend: Backend) -> Array:
    """`tree.cut(markers=markers)`, as int32.

    That cut leaves no background unless the user marked it. So if there is only one marker, or none lies in a region
    at this `level` that reaches the frame's edge, the regions that hold no mark get 0.
    """
    tree = identities.tree_of(basins.tallied, basins.number)
    layout = marking.lay_out(basins.labels, basins.number, tree.merges, tree.costs, backend)
    cut = marking.cut(basins.labels, markers, layout, backend)
    parts, count = split(basins.labels, cut, backend)
    region = identities.owners_at(tree, level)[greatest_in(parts, count, basins.labels, backend)]
    marker = greatest_in(parts, count, cut, backend)

    holds_mark = np.bincount(region, greatest_in(parts, count, markers, backend))[region] > 0
    holds_mark[0] = False
    geometry = backend.to_host(backend.regions.tally(parts, count).geometry)
    low = geometry[1:, LEAST:GREATEST]
    high = geometry[1:, GREATEST:]
    at_edge = (((low == low.min(0)) | (high == high.max(0))) & (low.min(0) < high.max(0))).any(axis=1)
    if len(np.unique(marker[1:])) == 1 or not (holds_mark[1:] & at_edge).any():
        return backend.painting.look_up(parts, marker * holds_mark)
    return cut


def split(regions: Array, mask: Array, backend: Backend) -> tuple[Array, int]:
    """The regions, divided wherever the `mask` changes its label, and their number."""
    pairs = (regions.astype(np.uint64) << np.uint64(32)) | mask.astype(np.uint64)
    parts, count = backend.adjacency.renumber(pairs, regions != 0)
    return parts, int(count)


def greatest_in(regions: Array, count: int, values: Any, backend: Backend) -> np.ndarray:
    """By region from 0, of `values` that are not negative."""
    greatest = backend.painting.marker_range(regions, count, values.view(f"u{values.dtype.itemsize}"))[1]
    greatest[0] = 0
    return greatest.astype(np.int32)
