"""The level of a dendrogram at which two basins come to lie in one region."""

import numpy as np

from gpuseg.runtime.jit import inline


@inline
def joining_level(one: int, other: int, parents: np.ndarray, levels: np.ndarray) -> float:
    """Basin b joins `parents[b]` at `levels[b]`. A root has the parent 0 and an infinite level."""
    level = 0.0
    while one != other and one and other:
        if levels[other] < levels[one]:
            one, other = other, one
        level = levels[one]
        one = parents[one]
    return level
