"""Move a picture's borders by a pixel, towards smoother outlines and more uniform regions."""

from typing import Any

import numpy as np

from gpuseg.runtime.jit import flat, inline, jit
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for


def polish(labels: np.ndarray, values: np.ndarray, means: np.ndarray, pull: int) -> None:
    """Visit each pixel once, in place, but for those on the picture's rim. No region splits or vanishes.

    A pixel takes the label, of its own and then those above, left, right and below, that has the best score: `pull`
    for each of its eight neighbours with that label, less its distance from the label's uint8 `means`, summed over
    the channels. Pixels go in four turns, by the parity of y and then of x, so that none sees another of its turn.
    """
    _polish(labels.reshape(-1), labels.shape[1:], flat(values), means.reshape(-1), pull, fields_for(means.shape[1]))


@jit
def _polish(labels: np.ndarray, shape: tuple, values: np.ndarray, means: np.ndarray, pull: int, fields: Fields) -> None:
    height, width = shape
    channels, movable, found = len(fields) - 1, np.empty(width, np.uint8), np.empty(width, np.uint32)
    for parity in range(2):
        for y in range(2 - parity, height - 1, 2):
            above, row, below = labels[(y - 1) * width :], labels[y * width :], labels[(y + 1) * width :]
            for first in (1, 0):
                for x in range(width - 2):  # in vectors; x is the column to the pixel's left
                    movable[x] = _is_movable(_ring(above, row, below, x), row[x + 1])
                count = 0
                for x in range(first, width - 2, 2):
                    found[np.uint64(count)] = x
                    count += movable[np.uint64(x)]
                for x in found[:count]:
                    ring, at, pixel = _ring(above, row, below, x), np.uint64(x + 1), (y * width + x + 1) * channels
                    best = row[at], _score(row[at], ring, values, pixel, means, pull, fields)
                    best = _better(best, ring[0], _score(ring[0], ring, values, pixel, means, pull, fields))
                    best = _better(best, ring[6], _score(ring[6], ring, values, pixel, means, pull, fields))
                    best = _better(best, ring[2], _score(ring[2], ring, values, pixel, means, pull, fields))
                    row[at] = _better(best, ring[4], _score(ring[4], ring, values, pixel, means, pull, fields))[0]


@inline
def _ring(above: np.ndarray, row: np.ndarray, below: np.ndarray, x: Any) -> tuple:
    """The eight neighbours of column x + 1, clockwise from the one above."""
    left, middle, right = np.uint64(x), np.uint64(x + 1), np.uint64(x + 2)
    return above[middle], above[right], row[right], below[right], below[middle], below[left], row[left], above[left]


@inline
def _is_movable(ring: tuple, own: int) -> bool:
    """Whether the pixel lies on a border, and its neighbours in its region are joined without it."""
    up, right, down, left = ring[0] == own, ring[2] == own, ring[4] == own, ring[6] == own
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
    score, channels = pull * alike, len(fields) - 1
    for channel in range(channels):
        score -= abs(np.int64(values[np.uint64(pixel + channel)]) - means[np.uint64(label * channels + channel)])
    return score


@inline
def _better(best: tuple[int, int], label: int, score: int) -> tuple[int, int]:
    wins = (score > best[1]) & (label != 0)
    return label if wins else best[0], score if wins else best[1]
