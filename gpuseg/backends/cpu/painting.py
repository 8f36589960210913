"""A tree's cuts and contour map, pixel by pixel."""

import numpy as np

from gpuseg import threads
from gpuseg.jit import flat, inline, jit


def paint(basins: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Each basin's entry in the host's int32 `table`."""
    labels = np.empty(basins.shape, np.int32)
    source, target = flat(basins), labels.reshape(-1)
    threads.split(lambda start, stop: _paint(source[start:stop], table, target[start:]), basins.size, basins.size // 8)
    return labels


def contours(basins: np.ndarray, parents: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The level at which each pixel has joined all its next neighbours. Basin b joins `parents[b]` at `levels[b]`."""
    painted = np.zeros(basins.shape)
    arguments = flat(basins), basins.shape, parents, levels, painted.reshape(-1)
    threads.split(lambda *span: _contours(*arguments, *span), basins.shape[0] * basins.shape[1], basins.size)
    return painted


@jit
def _paint(basins: np.ndarray, table: np.ndarray, labels: np.ndarray) -> None:
    for pixel in range(len(basins)):
        labels[pixel] = table[np.uint32(basins[pixel])]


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
