"""The Euclidean distance transform of many regions at once (Felzenszwalb and Huttenlocher, 2012)."""

import math

import numpy as np

from gpuseg.backends.cpu.changes import differences, run_ends
from gpuseg.data.gradient_weights import Spacing
from gpuseg.runtime.jit import inline, jit, wide

FARTHEST = 1 << 12  # pixels along a row, where a region has no outline in it


def squared_distances(regions: np.ndarray, spacing: Spacing) -> np.ndarray:
    """From each pixel of a region to the nearest outside it, as float32. The picture's frame is no outline."""
    squares = np.zeros(regions.shape, np.float32)
    width = regions.shape[2]
    _along_rows(regions.reshape(-1, width), squares.reshape(-1, width), spacing[2])
    for axis in (1, 0):
        lines = math.prod(regions.shape[:axis]), regions.shape[axis], -1
        if regions.shape[axis] > 1:
            _lower_envelopes(regions.reshape(lines), squares.reshape(lines), spacing[axis] ** 2)
    return squares


@jit
def _along_rows(regions: np.ndarray, squares: np.ndarray, step: float) -> None:
    width = regions.shape[1]
    unlike, ends = np.empty(width + 64, np.uint16), np.empty(width + 1, np.uint32)
    for y in range(len(regions)):
        stop = 0
        for last in ends[: run_ends(regions[y], unlike, ends)]:
            start, stop = stop, wide(last) + 1
            left, right = start - 1 if start else -FARTHEST, stop if stop < width else width + FARTHEST
            for x in range(start, stop if regions[y, last] else start):
                squares[y, x] = (step * min(x - left, right - x)) ** 2


@jit
def _lower_envelopes(regions: np.ndarray, squares: np.ndarray, weight: float) -> None:
    """Along the middle axis, for each run of one region."""
    _, length, lines = regions.shape
    places, heights, bounds = np.empty(length + 2), np.empty(length + 2), np.empty(length + 3)
    unlike, ended = np.empty(lines + 64, np.uint16), np.empty(lines, np.uint32)
    firsts, nothing = np.empty(lines, np.int64), np.zeros(lines, regions.dtype)  # where each line's run began
    for outer in range(len(regions)):
        firsts[:] = 0
        for stop in range(1, length + 1):
            following = regions[outer, stop] if stop < length else nothing
            for line in ended[: differences(regions[outer, stop - 1], following, unlike, ended)]:
                start, firsts[line] = firsts[line], stop
                if not regions[outer, start, line]:
                    continue
                last = -1
                for place in range(max(start - 1, 0), min(stop + 1, length)):
                    height = squares[outer, place, line] * (1 / weight) if start <= place < stop else 0.0
                    last = _add_parabola(places, heights, bounds, last, float(place), height)
                for place in range(stop - 1, start - 1, -1):
                    while bounds[last] > place:
                        last -= 1
                    squares[outer, place, line] = weight * (heights[last] + (place - places[last]) ** 2)


@inline
def _add_parabola(
    places: np.ndarray, heights: np.ndarray, bounds: np.ndarray, last: int, place: float, height: float
) -> int:
    bound = -np.inf
    while last >= 0:
        bound = (height - heights[last] + place * place - places[last] ** 2) / (2 * (place - places[last]))
        if bound > bounds[last]:
            break
        last -= 1
    places[last + 1], heights[last + 1], bounds[last + 1] = place, height, bound
    return last + 1
