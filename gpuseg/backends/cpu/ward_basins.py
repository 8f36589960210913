"""Ward's basins: the weights that order the edges, the sweep over them, and raster order for any labels."""

from functools import partial

import numpy as np

from gpuseg.backends.cpu import phases
from gpuseg.backends.cpu.changes import differences
from gpuseg.data.intensities import Intensities
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import flat, inline, inner, jit
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for, lower_to
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import MISSING, WEIGHTS
from gpuseg.sequential.numbering import NO_PIXEL, rank_regions
from gpuseg.sequential.rule import size_rule
from gpuseg.sequential.walk import walk

BLOCK_PIXELS = 4096


def sweep_weights(
    values: np.ndarray, edges: np.ndarray, cells: tuple[int, ...], origin: tuple[int, ...], slopes: bool
) -> np.ndarray:
    """An edge map of the length of the gradient at each edge, in the channel where it is greatest, rounded.

    Along the edge, the gradient is its two pixels' difference. With `slopes`, it also has a part along each other
    axis: the least of the four differences before and after the two pixels, if they all have one sign. So the slope
    of a soft border counts in full, and a sharp step or a thin line beside the edge not at all.

    An edge between two boxes of `cells` pixels along z, y and x weighs one more, where the first pixel lies at
    `origin` among those boxes. The edges that are MISSING in `edges` stay so.
    """
    weights = aligned(len(edges), np.uint16)
    arguments = flat(values), values.shape, edges, cells, origin, slopes, weights, fields_for(values.shape[-1])
    threads.split(partial(_weigh, *arguments), values.shape[0] * values.shape[1], len(edges) // 2)
    return weights


def sweep(intensities: Intensities, weights: np.ndarray, least: int) -> tuple[np.ndarray, int]:
    rule = size_rule(least)
    contraction = phases.contract(intensities, weights, rule, False)
    walked = walk(contraction, rule)
    with stage("labels"):
        return phases.paint(contraction.canvas, walked)


def raster_ranks(labels: np.ndarray, count: int) -> np.ndarray:
    firsts = np.full(count + 1, NO_PIXEL, np.uint32)
    threads.split(partial(_first_pixels, flat(labels), firsts), labels.size - 1, labels.size // 8)
    firsts[labels.flat[0]] = 0
    firsts[0] = NO_PIXEL
    table, _ = rank_regions(np.arange(count + 1, dtype=np.uint32), firsts)
    table[0] = 0
    return table


@jit
def _weigh(
    values: np.ndarray,
    shape: tuple,
    edges: np.ndarray,
    cells: tuple,
    origin: tuple,
    slopes: bool,
    weights: np.ndarray,
    fields: Fields,
    start: int,
    stop: int,
) -> None:
    depth, height, width, _ = shape
    channels = len(fields) - 1
    dims = len(edges) // (depth * height * width)
    row_samples = width * channels
    strides = (channels, row_samples, height * row_samples)  # from a sample to the next along x, y and z
    squares = np.empty(row_samples, np.int32)
    lengths = np.empty((dims, width), np.uint16)
    for row in range(start, stop):
        z, y = divmod(row, height)
        first = row * row_samples
        has_next = (True, y + 1 < height, z + 1 < depth)
        is_inside = (True, 0 < y < height - 1, 0 < z < depth - 1)
        for axis in range(dims):
            if not has_next[axis]:
                continue
            step = strides[axis]
            samples = row_samples - channels * (axis == 0)
            _square_differences(values[first:], values[first + step :], squares[:samples])
            for across in range(dims if slopes else 0):
                if across != axis and is_inside[across]:
                    rim = channels * (across == 0)
                    _add_slopes(values, first + rim, step, strides[across], squares[rim : samples - rim])
            _roots(squares, lengths[axis, : width - (axis == 0)], fields)
        for x in range((-1 - origin[2]) % cells[2], width, cells[2]):
            lengths[0, x] += 1
        for axis, place in ((1, origin[1] + y), (2, origin[0] + z)):
            if axis < dims and (place + 1) % cells[2 - axis] == 0:
                for x in range(width):
                    lengths[axis, x] += 1
        if dims == 2:  # a constant lets the compiler use vectors
            _interleave(lengths, edges[row * width * 2 :], weights[row * width * 2 :], 2)
        else:
            _interleave(lengths, edges[row * width * 3 :], weights[row * width * 3 :], 3)


@inline
def _square_differences(here: np.ndarray, there: np.ndarray, squares: np.ndarray) -> None:
    for i in range(len(squares)):
        difference = np.int32(np.int32(there[i]) - np.int32(here[i]))
        squares[i] = difference * difference


@inner
def _add_slopes(values: np.ndarray, first: int, step: int, across: int, squares: np.ndarray) -> None:
    before, here, after = values[first - across :], values[first:], values[first + across :]
    first += step
    next_before, there, next_after = values[first - across :], values[first:], values[first + across :]
    for i in range(len(squares)):
        a, b = _difference(before[i], here[i]), _difference(here[i], after[i])
        c = _difference(next_before[i], there[i])
        d = _difference(there[i], next_after[i])
        rising = min(min(a, b), min(c, d))
        falling = np.int16(-max(max(a, b), max(c, d)))
        slope = np.int32(max(max(rising, falling), np.int16(0)))
        squares[i] += slope * slope


@inline
def _difference(earlier: int, later: int) -> np.int16:
    return np.int16(np.int16(later) - np.int16(earlier))


@inline
def _roots(squares: np.ndarray, lengths: np.ndarray, fields: Fields) -> None:
    channels = len(fields) - 1
    for x in range(len(lengths)):
        greatest = np.int32(0)
        for channel in range(channels):
            greatest = max(greatest, squares[x * channels + channel])
        lengths[x] = np.int32(np.sqrt(np.float32(greatest)) + np.float32(0.5))


@inline
def _interleave(lengths: np.ndarray, edges: np.ndarray, weights: np.ndarray, dims: int) -> None:
    for x in range(lengths.shape[1]):
        for axis in range(dims):
            weight = min(lengths[axis, x], np.uint16(WEIGHTS - 1))
            weights[x * dims + axis] = np.uint16(MISSING) if edges[x * dims + axis] == MISSING else weight


@jit
def _first_pixels(labels: np.ndarray, firsts: np.ndarray, start: int, stop: int) -> None:
    """Look at the pixels after those of the span. Only one that starts a run can be a region's first."""
    unlike = np.empty(BLOCK_PIXELS + 64, np.uint16)
    found = np.empty(BLOCK_PIXELS, np.uint32)
    for block in range(start, stop, BLOCK_PIXELS):
        following = labels[block + 1 : min(block + BLOCK_PIXELS, stop) + 1]
        for place in found[: differences(following, labels[block:], unlike, found)]:
            label = np.uint32(following[place])
            if block + 1 + place < firsts[label]:
                lower_to(firsts, label, block + 1 + place)
