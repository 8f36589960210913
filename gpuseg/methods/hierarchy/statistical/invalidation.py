"""Which edges must be priced again after a region changes.

Each half-edge waits on one rung of its region. Rung 0 is emptied by any change. The next rungs are emptied each
time the region's total drift passes a multiple of 2⁻²³, 2⁻²², … 1, and the last when its label changes.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import bucket_queue
from gpuseg.methods.hierarchy.graph.bucket_queue import NONE, Chains
from gpuseg.runtime.jit import inline, wide

ANY_CHANGE = 0
WIDEST = 24  # the rung of a drift of 1
NEW_LABEL = WIDEST + 1


class Watches(NamedTuple):
    rungs: Chains  # of half-edges, by rung and then by region
    drifts: np.ndarray  # by region
    patient: np.ndarray  # by region: it has used a rung above 0


def new_watches(halves: int, regions: int) -> Watches:
    return Watches(
        bucket_queue.new_lists((NEW_LABEL + 1) * regions, halves), np.zeros(regions), np.zeros(regions, np.bool_)
    )


@inline
def rung_for(tolerance: float) -> int:
    """The highest rung that is emptied before a region drifts further than `tolerance`."""
    return max(WIDEST + math.floor(math.log2(min(tolerance, 1.0))), ANY_CHANGE) if tolerance > 0 else ANY_CHANGE


@inline
def watch(watches: Watches, half: int, region: int, rung: int) -> None:
    bucket_queue.put(watches.rungs, half, rung * len(watches.drifts) + region)
    watches.patient[region] |= rung != ANY_CHANGE


@inline
def unwatch(watches: Watches, half: int) -> None:
    bucket_queue.discard(watches.rungs, half)


@inline
def due(watches: Watches, region: int, drift: float, relabelled: bool, found: np.ndarray) -> int:
    """Put in `found` the half-edges that this change of the region concerns, and count them."""
    start = watches.drifts[region]
    stop = watches.drifts[region] = start + drift
    count, scale = _list(watches, region, ANY_CHANGE, found, wide(0)), 2.0 ** (WIDEST - 1)
    for rung in range(1, WIDEST + 1):
        if math.floor(start * scale) == math.floor(stop * scale):
            break
        count, scale = _list(watches, region, rung, found, count), scale / 2
    return _list(watches, region, NEW_LABEL, found, count) if relabelled and watches.patient[region] else count


@inline
def _list(watches: Watches, region: int, rung: int, found: np.ndarray, count: int) -> int:
    half = bucket_queue.first(watches.rungs, rung * len(watches.drifts) + region)
    while half != NONE:
        found[count], half = half, bucket_queue.following(watches.rungs, half)
        count += 1
    return count
