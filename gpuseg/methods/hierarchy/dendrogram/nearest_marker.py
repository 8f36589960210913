"""Give unmarked pixels the nearest marker, where the dendrogram cannot choose one."""

import numpy as np

from gpuseg.runtime.jit import inline, jit

# What a distance transform costs, in comparisons of two pixels: for each pixel of its box, and for each call.
TRANSFORM_COST = 50
CALL_COST = 100_000


def nearest_markers(places: np.ndarray, markers: np.ndarray, groups: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`markers`, with each 0 replaced by the marker of the same group that is nearest in Euclidean distance.

    `places` has a row of indices for each axis, and `steps` a pixel's size along it. Every group must have a marker.
    """
    order = np.lexsort((markers == 0, groups))
    places = places.take(order, axis=1)
    filled = markers[order]
    bounds = np.append(np.flatnonzero(np.diff(groups[order], prepend=-1)), len(order))
    for group in np.flatnonzero(~_compare_pairs(places, filled, bounds, steps)):
        span = slice(bounds[group], bounds[group + 1])
        filled[span] = _transformed(places[:, span], filled[span], steps)
    markers = np.empty_like(filled)
    markers[order] = filled
    return markers


def _transformed(places: np.ndarray, markers: np.ndarray, steps: np.ndarray) -> np.ndarray:
    from scipy.ndimage import distance_transform_edt

    places = places - places.min(axis=1, keepdims=True)
    box = np.zeros(places.max(axis=1) + 1, markers.dtype)
    box[*places] = markers
    sources = distance_transform_edt(box == 0, steps, return_distances=False, return_indices=True)
    return box[*sources[:, *places]]


@jit
def _compare_pairs(places: np.ndarray, markers: np.ndarray, bounds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Fill the groups for which that is quicker than a transform, and tell which. Their marked pixels come first."""
    done = np.zeros(len(bounds) - 1, np.bool_)
    for group in range(len(done)):
        start = unmarked = bounds[group]
        stop = bounds[group + 1]
        while unmarked < stop and markers[unmarked]:
            unmarked += 1
        done[group] = (unmarked - start) * (stop - unmarked) <= TRANSFORM_COST * _box(places, start, stop) + CALL_COST
        for pixel in range(unmarked, stop if done[group] else 0):
            least = np.inf
            for seed in range(start, unmarked):
                squared = 0.0
                for axis in range(3):
                    squared += (steps[axis] * (places[axis, np.uint64(seed)] - places[axis, pixel])) ** 2
                if squared < least:
                    least = squared
                    markers[pixel] = markers[seed]
    return done


@inline
def _box(places: np.ndarray, start: int, stop: int) -> int:
    pixels = 1
    for axis in range(3):
        low = high = places[axis, start]
        for pixel in range(start, stop):
            low, high = min(low, places[axis, pixel]), max(high, places[axis, pixel])
        pixels *= high - low + 1
    return pixels
