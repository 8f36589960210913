"""The edges that cross from one region to another, with their weights."""

import numpy as np

from gpuseg.backends.interface.superpixels import LABEL_BITS, WEIGHT_BITS
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, jit, wide
from gpuseg.sequential.contraction import MISSING, WEIGHTS, steps_of

BLOCK_PIXELS = 1 << 16


def crossings(labels: np.ndarray, edges: np.ndarray) -> np.ndarray:
    own, steps = flat(labels), np.array(steps_of(labels.shape))

    def part(start: int, stop: int) -> list[np.ndarray]:
        blocks = range(start, stop, BLOCK_PIXELS)
        return [_crossings(own, edges, steps, first, min(first + BLOCK_PIXELS, stop)) for first in blocks]

    found = np.concatenate([block for blocks in threads.split(part, own.size, own.size // 2) for block in blocks])
    found.sort()
    return found


@jit
def _crossings(labels: np.ndarray, edges: np.ndarray, steps: np.ndarray, start: int, stop: int) -> np.ndarray:
    dims, count = len(steps), 0
    found = np.empty(dims * (stop - start) + 1, np.int64)
    for direction in range(dims):
        own, others = labels[start:stop], labels[start + steps[direction] :]
        leaving = edges[start * dims + direction :]
        for pixel in range(min(len(own), len(others))):  # without a branch, which would be mispredicted at each border
            one, other, edge = wide(own[pixel]), wide(others[pixel]), wide(leaving[np.uint64(pixel * dims)])
            found[np.uint64(count)] = (min(one, other) << LABEL_BITS | max(one, other)) << WEIGHT_BITS | edge % WEIGHTS
            count += (one != other) & (edge & MISSING == 0)
    return found[:count].copy()
