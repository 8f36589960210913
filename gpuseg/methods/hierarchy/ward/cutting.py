"""Cut a Ward dendrogram into a stated number of regions, without leaving the back end's memory.

The merges are ordered by height, and then by the number of the region that joins. A cut leaves out the last ones. Its
regions are named by their *tops*: the numbers of the regions whose merges it leaves out, or which never merge.
"""

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.ward import PLACE, SIZE, Dendrogram
from gpuseg.methods.hierarchy.dendrogram.tree import shares_of_size

LOW_HALF = (1 << 32) - 1


def merge_order(dendrogram: Dendrogram, backend: Backend) -> Array:
    """The basins, in the order in which their regions join others. Those that never do come last, in raster order."""
    order = _sorted_with_places(dendrogram.heights, backend)[1:]  # row 0, of height 0, is no basin
    order &= LOW_HALF
    return order


def tops_of(
    dendrogram: Dendrogram, wanted: np.ndarray, size: float | None, backend: Backend
) -> tuple[Array, np.ndarray]:
    """The tops of the cut into `wanted` regions in each picture, picture by picture, and how many each has.

    Each connected component keeps a region. With `size`, each gets its own share of them.
    """
    components = dendrogram.components
    if len(wanted) == 1 and (size is None or components == 1):
        count = max(int(wanted[0]), components)
        keys = _with_places(dendrogram.heights, backend)
        keys.partition(len(keys) - count)
        return backend.xp.sort(keys[-count:] & LOW_HALF), np.array([count])  # neighbours then lie near in memory

    order = merge_order(dendrogram, backend)
    roots = order[-components:]
    sums = backend.to_host(dendrogram.sums[roots, : PLACE + 1])
    pictures = sums[:, PLACE] // sums[:, SIZE] if len(wanted) > 1 else np.zeros(components, np.int64)
    if size is None or components == len(wanted):
        counts = np.maximum(wanted, np.bincount(pictures))
        return _last_of_each(order, _groups(dendrogram, roots, pictures, backend), counts, backend)
    groups = _groups(dendrogram, roots, np.arange(components), backend)
    tops, counts = _last_of_each(order, groups, shares_of_size(size, sums[:, SIZE]), backend)
    return tops, np.bincount(pictures, counts).astype(np.int64)


def _groups(dendrogram: Dendrogram, roots: Array, group_of_root: np.ndarray, backend: Backend) -> Array:
    """Each basin's group, which is that of its connected component."""
    components = backend.ward_rounds.owners(dendrogram.parents, roots)
    return backend.painting.look_up(components, np.append(0, group_of_root).astype(np.int32), in_place=True)


def _last_of_each(order: Array, groups: Array, counts: np.ndarray, backend: Backend) -> tuple[Array, np.ndarray]:
    """The last `counts` basins of each group in `order`, or all that it has; and how many those are."""
    keys = _sorted_with_places(groups[order], backend)
    ends = backend.to_host(backend.xp.searchsorted(keys, backend.xp.arange(1, len(counts) + 1, dtype=np.int64) << 32))
    counts = np.minimum(counts, np.diff(ends, prepend=0))
    places = np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
    return order[keys[backend.to_device(places)] & LOW_HALF], counts


def _sorted_with_places(values: Array, backend: Backend) -> Array:
    """Many times faster than a stable `argsort`."""
    keys = _with_places(values, backend)
    keys.sort()
    return keys


def _with_places(values: Array, backend: Backend) -> Array:
    """Each value · 2³² + its place."""
    keys = values.astype(np.int64)
    keys <<= 32
    keys |= backend.xp.arange(len(keys), dtype=np.int32)
    return keys
