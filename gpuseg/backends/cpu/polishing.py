"""Move a picture's borders by a pixel, towards smoother outlines and more uniform regions."""

from functools import partial
from typing import Any

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for


def polish(labels: np.ndarray, values: np.ndarray, means: np.ndarray, pulls: np.ndarray) -> None:
    """Visit each pixel of each plane once, in place, but for those on its rim. No region splits or vanishes.

    A pixel takes the label, of its own and then those above, left, right and below, that has the best score: its
    plane's pull for each of its eight neighbours with that label, less its distance from the label's uint8 `means`,
    summed over the channels. Pixels go in four passes, by the parity of y and then of x, so that none sees another
    of its pass.
    """
    arguments = labels.reshape(-1), labels.shape, flat(values), means.reshape(-1), pulls, fields_for(means.shape[1])
    for parity in range(2):
        threads.split(partial(_polish, *arguments, parity), labels.shape[0] * labels.shape[1], labels.size)


@jit
def _polish(
    labels: np.ndarray,
    shape: tuple,
    values: np.ndarray,
    means: np.ndarray,
    pulls: np.ndarray,
    fields: Fields,
    parity: int,
    start: int,
    stop: int,
) -> None:
    _, height, width = shape
    channels = len(fields) - 1
    movable = np.empty(width, np.uint8)
    found = np.empty(width, np.uint32)
    for line in range(start, stop):
        z, y = divmod(line, height)
        if y % 2 != parity or not 0 < y < height - 1:
            continue
        pull = pulls[z]
        above, row, below = labels[(line - 1) * width :], labels[line * width :], labels[(line + 1) * width :]
        for first in (1, 0):
            for x in range(width - 2):  # in vectors; x is the column to the pixel's left
                movable[x] = _is_movable(_ring(above, row, below, x), row[x + 1])
            count = 0
            for x in range(first, width - 2, 2):
                found[np.uint64(count)] = x
                count += movable[np.uint64(x)]
            for x in found[:count]:
                ring = _ring(above, row, below, x)
                at = np.uint64(x + 1)
                pixel = (line * width + x + 1) * channels
                best = row[at], _score(row[at], ring, values, pixel, means, pull, fields)
                best = _better(best, ring[0], _score(ring[0], ring, values, pixel, means, pull, fields))
                best = _better(best, ring[6], _score(ring[6], ring, values, pixel, means, pull, fields))
                best = _better(best, ring[2], _score(ring[2], ring, values, pixel, means, pull, fields))
                row[at] = _better(best, ring[4], _score(ring[4], ring, values, pixel, means, pull, fields))[0]


@inline
def _ring(above: np.ndarray, row: np.ndarray, below: np.ndarray, x: Any) -> tuple:
    """The eight neighbours of column x + 1, clockwise from the one above."""
    left = np.uint64(x)
    middle = np.uint64(x + 1)
    right = np.uint64(x + 2)
    return above[middle], above[right], row[right], below[right], below[middle], below[left], row[left], above[left]


@inline
def _is_movable(ring: tuple, own: int) -> bool:
    """Whether the pixel lies on a border, and its neighbours in its region are joined without it."""
    up = ring[0] == own
    right = ring[2] == own
    down = ring[4] == own
    left = ring[6] == own
    sides = np.int32(up) + np.int32(right) + np.int32(down) + np.int32(left)
    joints = np.int32(up & right & (ring[1] == own)) + np.int32(right & down & (ring[3] == own))
    joints += np.int32(down & left & (ring[5] == own)) + np.int32(left & up & (ring[7] == own))
    return bool((np.int32(sides - joints) == 1) & (sides < 4) & (own != 0))


@inline
def _score(
    label: int, ring: tuple, values: np.ndarray, pixel: int, means: np.ndarray, pull: int, fields: Fields
) -> int:
    alike = (ring[0] == label) + (ring[1] == label) + (ring[2] == label) + (ring[3] == label)
    alike += (ring[4] == label) + (ring[5] == label) + (ring[6] == label) + (ring[7] == label)
    score = pull * alike
    channels = len(fields) - 1
    for channel in range(channels):
        score -= abs(np.int64(values[np.uint64(pixel + channel)]) - means[np.uint64(label * channels + channel)])
    return score


@inline
def _better(best: tuple[int, int], label: int, score: int) -> tuple[int, int]:
    wins = (score > best[1]) & (label != 0)
    return label if wins else best[0], score if wins else best[1]
