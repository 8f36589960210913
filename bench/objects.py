"""The score for pictures of separate objects on a background."""

import numpy as np

from gpuseg import metrics


def f1(table: metrics.Overlap, above: float = 0.5) -> float:
    """An object is found by a region whose IoU with it is `above` that share, which is at least a half.

    All regions but one count as detections. The truth's lowest label is its background.
    """
    union = table.segment_sizes[table.segments] + table.region_sizes[table.regions] - table.shared
    found = np.count_nonzero((table.shared > above * union) & (table.regions > 0))
    return 2 * found / (len(table.segment_sizes) + len(table.region_sizes) - 2)


def mean_f1s(tables: list[metrics.Overlap]) -> dict[str, float]:
    """Over the pictures, at the usual IoU of a half, and at one that only a good outline reaches."""
    return {f"F1 at {above}": float(np.mean([f1(table, above) for table in tables])) for above in (0.5, 0.8)}
