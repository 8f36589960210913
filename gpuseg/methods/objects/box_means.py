"""Each pixel's mean over a box, by running sums. The picture is mirrored at its frame."""

import math

import numpy as np

from gpuseg.runtime.jit import flat, tight


def box_means(signal: np.ndarray, mask: np.ndarray | None, sides: tuple[int, ...], fill: float) -> np.ndarray:
    """As float32, for odd `sides` along z, y and x. Masked pixels count as `fill`."""
    means = (signal if mask is None else np.where(mask, signal, np.uint8(fill))).astype(np.float32, order="C")
    for axis, (length, side) in enumerate(zip(signal.shape, sides, strict=True)):
        if side == 1:
            continue
        places = np.pad(np.arange(length, dtype=np.uint32), side // 2, "symmetric")
        values, means = flat(means), np.empty_like(means)
        if (step := math.prod(signal.shape[axis + 1 :])) == 1:
            _along_rows(values, places, side, means.reshape(-1))
        else:
            _across_rows(values, places, side, np.empty(step), means.reshape(-1))
    return means


@tight
def _along_rows(values: np.ndarray, places: np.ndarray, side: int, means: np.ndarray) -> None:
    length = len(places) - side + 1
    for start in range(0, len(values), length):
        row, target = values[start:], means[start:]
        total = 0.0
        for place in places[: side - 1]:
            total += row[place]
        entering, left = places[side - 1 :], 0.0
        for x in range(length):
            total += row[entering[x]] - left
            target[x] = total / side
            left = np.float64(row[places[x]])


@tight
def _across_rows(values: np.ndarray, places: np.ndarray, side: int, totals: np.ndarray, means: np.ndarray) -> None:
    """All the lines of a row or a slice at once, which vectorises."""
    length, step = len(places) - side + 1, len(totals)
    for start in range(0, len(values), length * step):
        totals[:] = 0
        for place in places[: side - 1]:
            entering = values[start + place * step :]
            for line in range(step):
                totals[line] += entering[line]
        for at in range(length):
            entering, leaving = values[start + places[at + side - 1] * step :], values[start + places[at] * step :]
            target = means[start + at * step :]
            for line in range(step):
                total = totals[line] + entering[line]
                target[line] = total / side
                totals[line] = total - leaving[line]
