"""Which edges must be evaluated again after a region changes.

Each half-edge lies in one of its region's *invalidation buckets*, by how much change its key tolerates. Bucket 0 is
emptied by any change. The next are emptied each time the region's total drift passes a multiple of 2⁻²³, 2⁻²², … 1,
and the last when its label changes.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.hierarchy.graph import bucket_queue
from gpuseg.methods.hierarchy.graph.bucket_queue import NONE, Chains
from gpuseg.runtime.jit import inline, wide

ANY_CHANGE = 0
WIDEST = 24  # the bucket of a drift of 1
NEW_LABEL = WIDEST + 1


class Buckets(NamedTuple):
    lists: Chains  # of half-edges, by bucket and then by region
    drifts: np.ndarray  # by region
    has_bounds: np.ndarray  # by region: it has used a bucket above 0


def new_buckets(halves: int, regions: int) -> Buckets:
    return Buckets(
        bucket_queue.new_lists((NEW_LABEL + 1) * regions, halves), np.zeros(regions), np.zeros(regions, np.bool_)
    )


@inline
def bucket_for(tolerance: float) -> int:
    """The highest bucket that is emptied before a region drifts further than `tolerance`."""
    return max(WIDEST + math.floor(math.log2(min(tolerance, 1.0))), ANY_CHANGE) if tolerance > 0 else ANY_CHANGE


@inline
def put(buckets: Buckets, half: int, region: int, bucket: int) -> None:
    bucket_queue.put(buckets.lists, half, bucket * len(buckets.drifts) + region)
    buckets.has_bounds[region] |= bucket != ANY_CHANGE


@inline
def discard(buckets: Buckets, half: int) -> None:
    bucket_queue.discard(buckets.lists, half)


@inline
def due(buckets: Buckets, region: int, drift: float, relabelled: bool, found: np.ndarray) -> int:
    """Put in `found` the half-edges that this change of the region concerns, and count them."""
    start = buckets.drifts[region]
    stop = buckets.drifts[region] = start + drift
    count = _list(buckets, region, ANY_CHANGE, found, wide(0))
    scale = 2.0 ** (WIDEST - 1)
    for bucket in range(1, WIDEST + 1):
        if math.floor(start * scale) == math.floor(stop * scale):
            break
        count = _list(buckets, region, bucket, found, count)
        scale /= 2
    return _list(buckets, region, NEW_LABEL, found, count) if relabelled and buckets.has_bounds[region] else count


@inline
def _list(buckets: Buckets, region: int, bucket: int, found: np.ndarray, count: int) -> int:
    half = bucket_queue.first(buckets.lists, bucket * len(buckets.drifts) + region)
    while half != NONE:
        found[count] = half
        count += 1
        half = bucket_queue.following(buckets.lists, half)
    return count
