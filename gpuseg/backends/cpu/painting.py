"""Tables and a tree's contour map, pixel by pixel."""

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit


def look_up(labels: np.ndarray, table: np.ndarray, in_place: bool = False, lowest: int = 0) -> np.ndarray:
    """`table` starts with the entry of the label `lowest`."""
    entries = labels if in_place else np.empty(labels.shape, np.int32)
    source, target = flat(labels), entries.reshape(-1)
    threads.split(
        lambda start, stop: _look_up(source[start:stop], table, lowest, target[start:]), labels.size, labels.size // 8
    )
    return entries


def contours(basins: np.ndarray, parents: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The level at which each pixel has joined all its next neighbours. Basin b joins `parents[b]` at `levels[b]`."""
    painted = np.zeros(basins.shape)
    arguments = flat(basins), basins.shape, parents, levels, painted.reshape(-1)
    threads.split(lambda *span: _contours(*arguments, *span), basins.shape[0] * basins.shape[1], basins.size)
    return painted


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
            own, others, target = basins[row * width :], basins[row * width + step :], painted[row * width :]
            for x in range(length):
                if own[x] != others[x]:
                    target[x] = max(target[x], _joining_level(own[x], others[x], parents, levels))


@inline
def _joining_level(one: int, other: int, parents: np.ndarray, levels: np.ndarray) -> float:
    level = 0.0
    while one != other and one and other:
        if levels[other] < levels[one]:
            one, other = other, one
        level, one = levels[one], parents[one]
    return level
