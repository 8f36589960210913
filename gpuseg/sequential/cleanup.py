"""Merge the regions that are smaller than `min_size` into their neighbours."""

from collections.abc import Iterable

import numpy as np

from gpuseg.runtime.jit import inline, tight, wide
from gpuseg.sequential.numbering import renumber


@inline
def find(parents: np.ndarray, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region


def absorb_small(totals: np.ndarray, borders: Iterable[np.ndarray], min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge across each pair of labels, in order, if either side is smaller than `min_size`.

    It returns the new labels, and which rows of `totals` now hold those of a whole region.
    """
    parents = np.arange(len(totals))
    for pairs in borders:
        _absorb(parents, totals, np.ascontiguousarray(pairs), min_size)
    table = renumber(parents)
    return table, np.append(True, table[1:] > np.maximum.accumulate(table)[:-1])


@tight
def _absorb(parents: np.ndarray, totals: np.ndarray, borders: np.ndarray, min_size: int) -> None:
    for i in range(len(borders)):
        a, b = find(parents, wide(borders[i, 0])), find(parents, wide(borders[i, 1]))
        if a != b and min(totals[a, 0], totals[b, 0]) < min_size:
            parents[max(a, b)] = min(a, b)
            for field in range(totals.shape[1]):
                totals[min(a, b), field] += totals[max(a, b), field]
