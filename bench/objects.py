"""The score for pictures of separate objects on a background."""

import numpy as np

from gpuseg import metrics


def f1(table: metrics.Overlap) -> float:
    """An object is found by a region whose IoU with it is above a half. All regions but one count as detections.

    The truth's lowest label is its background.
    """
    union = table.segment_sizes[table.segments] + table.region_sizes[table.regions] - table.shared
    found = np.count_nonzero((2 * table.shared > union) & (table.regions > 0))
    return 2 * found / (len(table.segment_sizes) + len(table.region_sizes) - 2)
