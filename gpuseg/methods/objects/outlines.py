"""Move each region's outline, a pixel at a time, to where the signal has the height that suits it.

A height runs from 0, for the ground just outside the region, to 1, for the region's own mean.
"""

import numpy as np

from gpuseg.backends.cpu.changes import run_ends
from gpuseg.methods.objects.nodes import Field
from gpuseg.runtime.jit import flat, inline, jit, wide
from gpuseg.sequential.contraction import MISSING

GROUND_DISTANCE = 4  # pixels from the outline, which is past most of its blur
OWN_WEIGHT = 4  # of a pixel in the blur that keeps noise from fraying the outline, beside 1 for each neighbour


class Outlines:
    """Of the regions in `labels`, which it changes in place. Only outlines against the background move."""

    def __init__(self, labels: np.ndarray, count: int, field: Field) -> None:
        _, height, width = labels.shape
        self._labels = labels.reshape(-1)
        self._signal = flat(field.signal)
        self._grid = flat(field.edges), (1, width, width * height)
        inside, outside = np.zeros((2, count + 1, 2))  # a sum and a count
        self._rim = _survey(self._labels, self._signal, *self._grid, inside, outside)
        self.means = inside[:, 0] / np.maximum(inside[:, 1], 1)
        self.grounds = outside[:, 0] / np.maximum(outside[:, 1], 1)
        self._stands_out = (outside[:, 1] > 0) & (self.means > self.grounds)

    def settle(self, heights: np.ndarray, passes: int) -> None:
        """`heights` are by label. Each pass moves an outline by a pixel at most, and a region may come apart."""
        thresholds = np.where(self._stands_out, self.grounds + heights * (self.means - self.grounds), np.nan)
        blurred = _blurred(self._signal, *self._grid)
        for _ in range(passes):
            self._rim = _move(self._labels, blurred, *self._grid, thresholds, self._rim)


def fill_holes(labels: np.ndarray, allowance: np.ndarray, field: Field) -> None:
    """Give each object the background that it alone encloses, such as a nucleolus, up to its `allowance` of pixels."""
    _, height, width = labels.shape
    _fill_holes(labels.reshape(-1), allowance, flat(field.edges), (1, width, width * height))


@inline
def _neighbour(edges: np.ndarray, axes: int, steps: tuple, pixel: int, side: int) -> int:
    """The pixel across one of the 2 × `axes` faces, or the pixel itself where there is none."""
    direction = side >> 1
    other = pixel + steps[direction] if side & 1 else pixel - steps[direction]
    return other if other >= 0 and not edges[min(pixel, other) * axes + direction] & MISSING else pixel


@jit
def _blurred(signal: np.ndarray, edges: np.ndarray, steps: tuple) -> np.ndarray:
    axes = len(edges) // len(signal)
    result, flows = signal.astype(np.float32), np.zeros(len(signal), np.float32)
    for direction in range(axes):
        step, share = steps[direction], np.float32(1 / (OWN_WEIGHT + 2 * axes))
        beyond, own_edges, targets = signal[step:], edges[direction:], result[step:]
        for pixel in range(len(beyond)):
            is_present = own_edges[np.uint64(pixel * axes)] < MISSING
            flows[pixel] = share * (np.float32(beyond[pixel]) - np.float32(signal[pixel])) * np.float32(is_present)
            result[pixel] += flows[pixel]
        for pixel in range(len(beyond)):
            targets[pixel] -= flows[pixel]
    return result


@jit
def _survey(
    labels: np.ndarray, signal: np.ndarray, edges: np.ndarray, steps: tuple, inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Sum the signal inside each region and on the ground around it. Gives the regions' pixels that face the ground."""
    axes = len(edges) // len(labels)
    rim, count = np.empty(len(labels), np.int32), 0
    for pixel in range(len(labels)):
        label = labels[pixel]
        if not label:
            continue
        inside[label, 0] += signal[pixel]
        inside[label, 1] += 1
        is_on_rim = False
        for side in range(2 * axes):
            other = _neighbour(edges, axes, steps, pixel, side)
            if labels[other]:
                continue
            is_on_rim = True
            for _ in range(GROUND_DISTANCE - 1):
                other = _neighbour(edges, axes, steps, other, side)
            if not labels[other]:
                outside[label, 0] += signal[other]
                outside[label, 1] += 1
        rim[count] = pixel
        count += is_on_rim
    return rim[:count]


@jit
def _move(
    labels: np.ndarray, signal: np.ndarray, edges: np.ndarray, steps: tuple, thresholds: np.ndarray, rim: np.ndarray
) -> np.ndarray:
    """One pass. A pixel of the `rim` below its threshold leaves, and one above takes in its neighbours that are too.

    Gives the pixels at which the next pass may move something.
    """
    axes = len(edges) // len(labels)
    moves, count = np.empty((2 * axes * len(rim), 2), np.int32), 0  # a pixel and its new label
    for index in range(len(rim)):
        pixel = wide(rim[index])
        label = labels[pixel]
        if signal[pixel] < thresholds[label]:
            moves[count, 0], moves[count, 1] = pixel, 0
            count += 1
            continue
        for side in range(2 * axes):
            other = _neighbour(edges, axes, steps, pixel, side)
            if not labels[other] and signal[other] >= thresholds[label]:
                moves[count, 0], moves[count, 1] = other, label
                count += 1

    moved, found = np.empty(2 * axes * count, np.int32), 0
    for move in range(count):
        pixel, label = wide(moves[move, 0]), moves[move, 1]
        if bool(labels[pixel]) == bool(label):  # another move came first
            continue
        labels[pixel] = label
        for side in range(1 if label else 2 * axes):
            moved[found] = pixel if label else _neighbour(edges, axes, steps, pixel, side)
            found += 1
    return moved[:found]


@jit
def _fill_holes(labels: np.ndarray, allowance: np.ndarray, edges: np.ndarray, steps: tuple) -> None:
    """Gaps between two runs of one object are marked with its label, negated, until they prove to lead outside."""
    axes, width = len(edges) // len(labels), steps[1]
    unlike, ends = np.empty(width + 64, np.uint16), np.empty(width + 1, np.uint32)
    gaps, count = np.empty(len(labels), np.int32), 0
    for start in range(0, len(labels), width):
        row = labels[start : start + width]
        for run in range(1, run_ends(row, unlike, ends) - 1):
            first, stop = wide(ends[run - 1]) + 1, wide(ends[run]) + 1
            if not row[first] and row[first - 1] == row[stop]:
                for x in range(first, stop):
                    row[x], gaps[count] = -row[stop], start + x
                    count += 1

    leaks, waiting = np.empty(count, np.int32), 0
    for gap in gaps[:count]:
        for side in range(2 * axes if labels[gap] else 0):
            other = _neighbour(edges, axes, steps, wide(gap), side)
            if other == gap or abs(labels[other]) != -labels[gap]:
                labels[gap], leaks[0], waiting = 0, gap, 1
                break
        while waiting:
            waiting -= 1
            leak = wide(leaks[waiting])
            for side in range(2 * axes):
                other = _neighbour(edges, axes, steps, leak, side)
                if labels[other] < 0:
                    labels[other], leaks[waiting] = 0, other
                    waiting += 1

    sizes = np.zeros(len(allowance))
    for gap in gaps[:count]:
        sizes[-labels[gap]] += 1
    for gap in gaps[:count]:
        labels[gap] = -labels[gap] if sizes[-labels[gap]] <= allowance[-labels[gap]] else 0
