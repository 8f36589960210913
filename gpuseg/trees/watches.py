"""Which edges must be priced again after a region changes.

Each half-edge waits on one rung of its region. Rung 0 is emptied by any change. The next rungs are emptied each
time the region's total drift passes a multiple of 2⁻²³, 2⁻²², … 1, and the last when its label changes.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.jit import inline
from gpuseg.trees.compiling import wide

NONE = -1
ANY_CHANGE = 0
WIDEST = 24  # the rung of a drift of 1
NEW_LABEL = WIDEST + 1


class Watches(NamedTuple):
    first: np.ndarray  # by rung and region: one more than a half-edge, so that unused rungs are untouched zero pages
    before: np.ndarray  # by half-edge
    after: np.ndarray  # by half-edge
    homes: np.ndarray  # by half-edge: its index in `first`
    drifts: np.ndarray  # by region
    patient: np.ndarray  # by region: it has used a rung above 0


def new_watches(halves: int, regions: int) -> Watches:
    first, homes = np.zeros((NEW_LABEL + 1) * regions, np.int32), np.full(halves, NONE, np.int64)
    before, after = np.empty((2, halves), np.int32)
    return Watches(first, before, after, homes, np.zeros(regions), np.zeros(regions, np.bool_))


@inline
def rung_for(tolerance: float) -> int:
    """The highest rung that is emptied before a region drifts further than `tolerance`."""
    return max(WIDEST + math.floor(math.log2(min(tolerance, 1.0))), ANY_CHANGE) if tolerance > 0 else ANY_CHANGE


@inline
def watch(watches: Watches, half: int, region: int, rung: int) -> None:
    unwatch(watches, half)
    home = rung * len(watches.drifts) + region
    after = watches.first[home] - 1
    watches.homes[half], watches.before[half], watches.after[half], watches.first[home] = home, NONE, after, half + 1
    if after != NONE:
        watches.before[after] = half
    watches.patient[region] |= rung != ANY_CHANGE


@inline
def unwatch(watches: Watches, half: int) -> None:
    home, before, after = watches.homes[half], watches.before[half], watches.after[half]
    if home == NONE:
        return
    watches.homes[half] = NONE
    if before == NONE:
        watches.first[home] = after + 1
    else:
        watches.after[before] = after
    if after != NONE:
        watches.before[after] = before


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
    half = watches.first[rung * len(watches.drifts) + region] - 1
    while half != NONE:
        found[count], half = half, watches.after[half]
        count += 1
    return count
