"""Optical flow by block matching, in integers. Every place beyond an edge counts as the nearest inside."""

import numpy as np

from gpuseg.backends.cpu import tracking
from gpuseg.backends.interface.motion import BLOCK, DISCONTINUITY, SMOOTHNESS, STILL, WINDOW, Probes
from gpuseg.runtime.jit import flat, inline, jit, tight, wide
from gpuseg.runtime.jit.reductions import absolute_difference

MARGIN = (WINDOW - BLOCK) // 2


def thumbnail(planes: np.ndarray, side: int) -> np.ndarray:
    """The means of the unmasked cells of `gradients.shrink`'s planes, in cubes of `side`.

    Fewer than three channels are repeated, and of more, every third is averaged.
    """
    cells = np.empty((*(-(-length // side) for length in planes.shape[1:]), 4), np.uint8)
    _thumbnail(planes, side, cells)
    return cells


def match(now: np.ndarray, before: np.ndarray, coarse: np.ndarray, shift: int, radius: int) -> np.ndarray:
    """The flow between two thumbnails. The `coarse` flow has cells 2 ** `shift` times as wide.

    A block takes the cheapest of no step and the coarse steps around it, and then the cheapest within `radius` of
    that, at an extra cost of 1 for each cell. The earliest wins a tie.
    """
    flow = np.empty((*(-(-length // BLOCK) for length in now.shape[:3]), 4), np.int32)
    own, other = (
        np.pad(cells.view(np.uint32)[..., 0], ((0, 0), (0, 0), (WINDOW,) * 2), "edge") for cells in (now, before)
    )
    _match(flat(own), flat(other), now.shape[:3], coarse, shift, radius, np.zeros((27, 3), np.int64), flow)
    return flow


def probe(
    values: np.ndarray, basins: np.ndarray, count: int, before: np.ndarray, flow: np.ndarray, factor: int, side: int
) -> Probes:
    """Follow one pixel from each cube of `side` back along the `flow`, whose cells are `factor` pixels a side.

    The pixel's place in its cube changes from cube to cube, so that a thin, straight basin is not missed.
    """
    shape = tuple(-(-length // side) for length in basins.shape)
    own = np.empty(shape, np.int32)
    earlier = np.empty(shape, np.int32)
    readings = np.empty((*shape, 6), np.uint8)
    _probe(flat(values), flat(basins), flat(before), values.shape, flow, factor, side, own, earlier, readings)
    return Probes(own, readings, *tracking.overlaps(*(tracking.encode(labels.ravel()) for labels in (own, earlier))))


@inline
def _within(place: int, length: int) -> int:
    return min(max(place, 0), length - 1)


@tight
def _thumbnail(planes: np.ndarray, side: int, cells: np.ndarray) -> None:
    channels, depth, height, width = planes.shape
    for z, y, x in np.ndindex(cells.shape[:3]):
        for colour in range(3):
            total = count = 0
            for channel in range(colour % channels if channels < 3 else colour, channels, 3):
                for at_z in range(z * side, min((z + 1) * side, depth)):
                    for at_y in range(y * side, min((y + 1) * side, height)):
                        for at_x in range(x * side, min((x + 1) * side, width)):
                            cell = planes[channel, np.uint64(at_z), np.uint64(at_y), np.uint64(at_x)]
                            total += cell
                            count += cell != 0
            cells[z, y, x, colour] = (total // count if count > 1 else total) + 63 >> 7
            cells[z, y, x, 3] = count > 0


_row_difference = absolute_difference(4 * WINDOW)  # of a row of a window, whose cells have four bytes each


@inline
def _difference(now: np.ndarray, before: np.ndarray, shape: tuple, block: tuple, step: tuple) -> int:
    """Over a block's window. Rows have WINDOW more cells at each end."""
    depth, height, width = shape
    top = BLOCK * block[1] - MARGIN
    left = BLOCK * block[2] - MARGIN
    stride = width + 2 * WINDOW
    start = left + WINDOW
    other_start = _within(left + step[2] + WINDOW, width + WINDOW + 1)
    total = 0
    for z in range(BLOCK * block[0], min(BLOCK * (block[0] + 1), depth)):
        other_z = _within(z + step[0], depth)
        for row in range(WINDOW):
            own = z * height + _within(top + row, height)
            other = other_z * height + _within(top + row + step[1], height)
            total += _row_difference(now, own * stride + start, before, other * stride + other_start)
    return total


@inline
def _smoothness_cost(around: np.ndarray, step: tuple) -> int:
    total = 0
    for row in range(len(around)):
        apart = abs(step[0] - around[row, 0]) + abs(step[1] - around[row, 1]) + abs(step[2] - around[row, 2])
        total += min(apart, DISCONTINUITY)
    return SMOOTHNESS * total


@tight
def _match(
    now: np.ndarray,
    before: np.ndarray,
    shape: tuple[int, int, int],
    coarse: np.ndarray,
    shift: int,
    radius: int,
    steps: np.ndarray,
    flow: np.ndarray,
) -> None:
    around = steps[: 27 if len(coarse) > 1 else 9]
    reach = min(radius, shape[0] - 1), min(radius, shape[1] - 1), min(radius, shape[2] - 1)
    for block in np.ndindex(flow.shape[:3]):
        for row in range(len(around)):
            z = _within((block[0] >> shift) + row // 9 - 1, coarse.shape[0])
            y = _within((block[1] >> shift) + row // 3 % 3 - 1, coarse.shape[1])
            x = _within((block[2] >> shift) + row % 3 - 1, coarse.shape[2])
            for axis in range(3):
                around[row, axis] = wide(coarse[z, y, x, axis]) << shift
        best = tried = wide(0), wide(0), wide(0)
        residual = _difference(now, before, shape, block, best)
        least = residual + _smoothness_cost(around, best)
        for row in range(len(around)):
            step = around[row, 0], around[row, 1], around[row, 2]
            if step != best and step != tried:
                tried = step
                found = _difference(now, before, shape, block, step)
                if found < least and found + _smoothness_cost(around, step) < least:
                    best = step
                    residual = found
                    least = found + _smoothness_cost(around, step)
        centre = best
        for dz in range(-reach[0], reach[0] + 1 if radius and least else -reach[0]):
            for dy in range(-reach[1], reach[1] + 1):
                for dx in range(-reach[2], reach[2] + 1):
                    step = centre[0] + dz, centre[1] + dy, centre[2] + dx
                    found = _difference(now, before, shape, block, step)
                    cost = found + abs(dz) + abs(dy) + abs(dx)
                    if cost < least and cost + _smoothness_cost(around, step) < least:
                        best = step
                        residual = found
                        least = cost + _smoothness_cost(around, step)
        for column, value in enumerate((*best, residual)):
            flow[(*block, column)] = value


@jit
def _probe(
    values: np.ndarray,
    basins: np.ndarray,
    before: np.ndarray,
    shape: tuple[int, ...],
    flow: np.ndarray,
    factor: int,
    side: int,
    own: np.ndarray,
    earlier: np.ndarray,
    readings: np.ndarray,
) -> None:
    depth, height, width, channels = shape
    span, cube = np.uint32(BLOCK * factor), np.uint32(side)  # narrow numbers divide faster
    for cell in np.ndindex(own.shape):
        z = min(cell[0] * side + wide(np.uint32(cell[1] + cell[2]) % cube), depth - 1)
        y = min(cell[1] * side + wide(np.uint32(cell[0] + cell[2]) % cube), height - 1)
        x = min(cell[2] * side + wide(np.uint32(cell[0] + cell[1]) % cube), width - 1)
        block = np.uint32(z) // span, np.uint32(y) // span, np.uint32(x) // span
        step_z, step_y, step_x = flow[(*block, 0)], flow[(*block, 1)], flow[(*block, 2)]
        row = _within(z + factor * step_z, depth) * height + _within(y + factor * step_y, height)
        pixel = (z * height + y) * width + x
        own[cell] = basins[pixel]
        earlier[cell] = before[row * width + _within(x + factor * step_x, width)]
        for colour in range(3):
            total = count = 0
            for channel in range(colour % channels if channels < 3 else colour, channels, 3):
                total += values[pixel * channels + channel]
                count += 1
            readings[(*cell, colour)] = total // count if count > 1 else total
            readings[(*cell, 3 + colour)] = _within(STILL + wide(flow[(*block, colour)]), wide(256))
