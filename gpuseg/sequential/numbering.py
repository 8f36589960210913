"""Labels in raster order of each region's first pixel."""

import numpy as np

NO_PIXEL = 0xFFFFFFFF


def rank_regions(roots: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, int]:
    """Each atom's label, and the number of regions. `firsts` holds a region's first pixel at its root."""
    regions = (firsts != NO_PIXEL).nonzero()[0]
    labels = np.empty(len(roots), np.int32)
    labels[regions[firsts[regions].argsort()]] = np.arange(1, len(regions) + 1, dtype=np.int32)
    return labels.take(roots), len(regions)
