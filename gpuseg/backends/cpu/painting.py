"""Tables, runs, a tree's contour map, and the markers in its basins, pixel by pixel."""

import numpy as np

from gpuseg.backends.interface.trees import NO_MARKER
from gpuseg.data.flat_runs import FlatRuns
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, jit
from gpuseg.sequential.joining import joining_level

BLOCK_PIXELS = 128


def look_up(labels: np.ndarray, table: np.ndarray, in_place: bool = False, lowest: int = 0) -> np.ndarray:
    """`table` starts with the entry of the label `lowest`."""
    entries = labels if in_place else np.empty(labels.shape, np.int32)
    source = flat(labels)
    target = entries.reshape(-1)
    threads.split(
        lambda start, stop: _look_up(source[start:stop], table, lowest, target[start:]), labels.size, labels.size // 8
    )
    return entries


def from_runs(runs: FlatRuns) -> np.ndarray:
    return runs.pixels()


def contours(basins: np.ndarray, parents: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The level at which each pixel has joined all its next neighbours. Basin b joins `parents[b]` at `levels[b]`."""
    painted = np.zeros(basins.shape)
    arguments = flat(basins), basins.shape, parents, levels, painted.reshape(-1)
    threads.split(lambda *span: _contours(*arguments, *span), basins.shape[0] * basins.shape[1], basins.size)
    return painted


def marker_range(basins: np.ndarray, count: int, markers: np.ndarray) -> np.ndarray:
    """uint64 (2, count + 1): the least and the greatest of the unsigned `markers` in each basin, 0 aside."""
    own, marks = flat(basins), flat(markers)

    def survey(start: int, stop: int) -> np.ndarray:
        extremes = np.zeros((2, count + 1), np.uint64)
        extremes[0] = NO_MARKER
        _widen_ranges(own[start:stop], marks[start:stop], *extremes)
        return extremes

    # Each thread has a table of its own, which must stay small beside its share of the pixels.
    worthwhile = min(basins.size // 8, basins.size // (4 * count + 1) * threads.SMALLEST_SHARE)
    parts = np.array(threads.split(survey, basins.size, worthwhile))
    return np.stack([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)])


def pixels_in(basins: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The flat indices of the pixels whose basins are `chosen`, in order."""
    inside = np.empty(basins.size, np.bool_)
    own = flat(basins)
    threads.split(lambda start, stop: _look_up(own[start:stop], chosen, 0, inside[start:]), own.size, own.size // 8)
    return np.flatnonzero(inside)


@jit
def _widen_ranges(basins: np.ndarray, markers: np.ndarray, least: np.ndarray, greatest: np.ndarray) -> None:
    for start in range(0, len(basins), BLOCK_PIXELS):
        own = basins[start:]
        marks = markers[start : start + BLOCK_PIXELS]
        marked = False
        for pixel in range(len(marks)):  # in vectors, since most blocks hold no marker
            marked |= marks[pixel] != 0
        last_basin = -1
        last_marker = np.uint64(0)
        for pixel in range(len(marks) if marked else 0):
            basin = own[pixel]
            marker = np.uint64(marks[pixel])
            if marker and (basin != last_basin or marker != last_marker):
                least[basin], greatest[basin] = min(least[basin], marker), max(greatest[basin], marker)
                last_basin = basin
                last_marker = marker


@jit
def _look_up(labels: np.ndarray, table: np.ndarray, lowest: int, entries: np.ndarray) -> None:
    for pixel in range(len(labels)):
        entries[pixel] = table[np.uint32(labels[pixel] - lowest)]


@jit
def _contours(
    basins: np.ndarray,
    shape: tuple[int, ...],
    parents: np.ndarray,
    levels: np.ndarray,
    painted: np.ndarray,
    start: int,
    stop: int,
) -> None:
    depth, height, width = shape
    for row in range(start, stop):
        z, y = divmod(row, height)
        for step, length in (
            (1, width - 1),
            (width, width * (y + 1 < height)),
            (height * width, width * (z + 1 < depth)),
        ):
            own = basins[row * width :]
            others = basins[row * width + step :]
            target = painted[row * width :]
            for x in range(length):
                if own[x] != others[x]:
                    target[x] = max(target[x], joining_level(own[x], others[x], parents, levels))
