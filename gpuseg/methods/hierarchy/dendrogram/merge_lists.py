"""Convert a list of merges to a cut's labels, a balanced forest, or SciPy's linkage matrix.

Labels run from 1, and in each merge the second, higher one joins the first.
"""

import numpy as np

from gpuseg.runtime.jit import jit
from gpuseg.sequential.numbering import renumber


def owners(merges: np.ndarray, basins: int) -> np.ndarray:
    """Each label's region after `merges`, numbered in order."""
    parents = np.arange(basins + 1)
    parents[merges[:, 1]] = merges[:, 0]
    return renumber(parents)


@jit
def balanced(merges: np.ndarray, levels: np.ndarray, basins: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's parent, and the level at which it joins it, in a forest of logarithmic depth."""
    parents = np.zeros(basins + 1, np.int32)
    joined = np.full(basins + 1, np.inf)
    roots = np.arange(basins + 1)
    sizes = np.ones(basins + 1, np.int32)
    for merge in range(len(merges)):
        large, small = roots[merges[merge, 0]], roots[merges[merge, 1]]
        if sizes[large] < sizes[small]:
            large, small = small, large
        parents[small] = large
        joined[small] = levels[merge]
        roots[merges[merge, 0]] = large
        sizes[large] += sizes[small]
    return parents, joined


@jit
def linkage(merges: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """SciPy's matrix, for merges that leave one region."""
    basins = len(merges) + 1
    matrix = np.empty((len(merges), 4))
    clusters = np.arange(-1, basins)
    sizes = np.ones(basins + 1, np.int32)
    for merge in range(len(merges)):
        kept, gone = merges[merge, 0], merges[merge, 1]
        sizes[kept] += sizes[gone]
        matrix[merge, 0], matrix[merge, 1] = min(clusters[kept], clusters[gone]), max(clusters[kept], clusters[gone])
        matrix[merge, 2], matrix[merge, 3] = levels[merge], sizes[kept]
        clusters[kept] = basins + merge
    return matrix
