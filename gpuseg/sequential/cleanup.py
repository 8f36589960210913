"""The `min_size` sweep."""

import numpy as np

from gpuseg.runtime.jit import inline, jit, wide
from gpuseg.sequential.numbering import renumber


@inline
def find(parents: np.ndarray, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region


@jit
def absorb_small(sizes: np.ndarray, borders: np.ndarray, min_size: int) -> np.ndarray:
    """Merge across each of `borders` in turn if either side is smaller than `min_size`; return the new labels."""
    parents, sizes = np.arange(len(sizes)), sizes.copy()
    for i in range(len(borders)):
        a, b = find(parents, wide(borders[i, 0])), find(parents, wide(borders[i, 1]))
        if a != b and min(sizes[a], sizes[b]) < min_size:
            parents[max(a, b)] = min(a, b)
            sizes[min(a, b)] += sizes[max(a, b)]
    return renumber(parents)
