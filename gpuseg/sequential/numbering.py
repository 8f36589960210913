"""Labels in raster order of each region's first pixel."""

import numpy as np

from gpuseg.runtime.jit import jit, tight, wide

NO_PIXEL = 0xFFFFFFFF


def rank_regions(regions: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, int]:
    """Each atom's label, and the number of regions. `firsts` holds a region's first pixel under its number."""
    keys = np.empty(len(firsts), np.int64)
    labels = np.empty(len(regions), np.int32)
    keys = keys[: _list_keys(firsts, keys)]
    keys.sort()
    _label_atoms(regions, keys, np.empty_like(labels), labels)
    return labels, len(keys)


@jit
def renumber(parents: np.ndarray) -> np.ndarray:
    """Each label's new label after some unions. Each kept the lower label, so raster order carries over."""
    table = np.zeros(len(parents), np.int32)
    count = 0
    for label in range(1, len(parents)):
        count += parents[label] == label
        table[label] = count if parents[label] == label else table[parents[label]]
    return table


@tight
def _list_keys(firsts: np.ndarray, keys: np.ndarray) -> int:
    count = 0
    for region in range(len(firsts)):
        keys[count] = wide(firsts[region]) << 32 | region
        count += firsts[region] != NO_PIXEL
    return count


@tight
def _label_atoms(regions: np.ndarray, keys: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> None:
    for rank in range(len(keys)):
        ranks[keys[rank] & NO_PIXEL] = rank + 1
    for atom in range(len(regions)):
        labels[atom] = ranks[regions[atom]]
