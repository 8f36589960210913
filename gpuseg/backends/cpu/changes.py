"""Where two rows differ, with no branch for each pixel."""

import numpy as np

from gpuseg.runtime.jit import inline
from gpuseg.runtime.jit.simd import lowest_bit, marked_bits


@inline
def differences(row: np.ndarray, other: np.ndarray, unlike: np.ndarray, found: np.ndarray) -> int:
    """List the places in `found`, 64 at a time, and count them. `unlike` is uint16 scratch, 64 longer than `row`."""
    for x in range(len(row)):
        unlike[x] = row[x] != other[x]
    for x in range(64):
        unlike[len(row) + x] = 0
    count = 0
    for start in range(0, len(row), 64):
        bits = marked_bits(unlike, start, np.uint16(1))
        while bits:
            found[np.uint64(count)] = start + lowest_bit(bits)
            bits &= bits - np.uint64(1)  # without its lowest bit
            count += 1
    return count


@inline
def run_ends(row: np.ndarray, unlike: np.ndarray, found: np.ndarray) -> int:
    """As `differences`, for the last place of each run of equal values."""
    count = differences(row[: len(row) - 1], row[1:], unlike, found)
    found[count] = len(row) - 1
    return count + 1
