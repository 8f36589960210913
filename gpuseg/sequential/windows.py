"""Averages over wide windows, in a time for each slice of the window that does not depend on its width.

Turned by 45°, with u = y + x and v = y − x, a diamond is a square. So it is four entries of a summed-area table, whose
entry F(u, v) sums a *cone*: the pixels above its apex and between the two diagonals. An apex lies on a pixel or on a
corner of four. If it lies outside the picture, the sums up to each diagonal alone give its cone.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, inner, tight

LARGEST_DELTA = 128
WIDEST = 2 * LARGEST_DELTA + 1  # slices in a window


class Cones(NamedTuple):
    """Sums may wrap: a diamond is right as long as its own sum fits."""

    at_pixels: np.ndarray  # [y + 1, x]
    at_corners: np.ndarray  # [y, x] for the top left corner of that pixel
    rising: np.ndarray  # [middle + k]: the pixels with y + x ≤ k
    falling: np.ndarray  # [middle + k]: the pixels with x − y ≥ k


def check_delta(shape: tuple[int, ...], delta: int) -> None:
    """`shape` is (depth, height, width)."""
    if delta > LARGEST_DELTA and min(shape) > WIDEST:
        raise InputError(f"delta may be at most {LARGEST_DELTA} in a volume whose sides all exceed {WIDEST} voxels")


def radii(delta: int, depth: int) -> list[int]:
    """Of a window's diamonds, slice by slice."""
    return [delta - abs(dz) for dz in range(-min(delta, depth - 1), min(delta, depth - 1) + 1)]


def columns_in_window(shape: tuple[int, ...], delta: int) -> int:
    """What each pixel costs a back end's own averages."""
    return sum(2 * min(radius, shape[2] - 1) + 1 for radius in radii(delta, shape[0]))


def wide_averages(values: np.ndarray, mask: np.ndarray | None, delta: int) -> np.ndarray:
    """As a back end's `averages`."""
    check_delta(values.shape[:3], delta)
    means = np.empty(values.shape, np.uint8)
    order = np.argsort(values.shape[:3], kind="stable")
    # A window is the same from every side, so cut the fewest slices and the longest rows.
    samples = values.transpose(*order, 3)
    transposed = means.transpose(*order, 3)
    keep = np.ones(samples.shape[:3], np.uint8) if mask is None else mask.view(np.uint8).transpose(order)
    window = math.prod(min(side, 2 * delta + 1) for side in keep.shape)
    dtype = np.uint32 if 255 * window < 2**32 else np.uint64
    counts = np.empty(keep.shape, dtype)
    sums = np.empty(keep.shape, dtype)
    rounded = np.empty(keep.size, np.uint8)
    _sum_windows(keep, delta, counts)
    for channel in range(values.shape[-1]):
        _sum_windows(samples[..., channel] * keep, delta, sums)
        _round(sums.ravel(), counts.ravel(), rounded)
        transposed[..., channel] = rounded.reshape(keep.shape)
    return means


def _sum_windows(samples: np.ndarray, delta: int, sums: np.ndarray) -> None:
    depth, height, width = samples.shape
    source = flat(np.ascontiguousarray(samples))

    def part(start: int, stop: int) -> None:
        diagonals = 4 * (height + width) + 3  # a radius is cut to height + width
        shapes = (height + 1, width), (height + 1, width + 1), diagonals, diagonals
        _add_slices(source, delta, Cones(*(np.zeros(shape, sums.dtype) for shape in shapes)), start, stop, sums)

    sums.fill(0)
    threads.split(part, depth, samples.size)


@tight
def _add_slices(samples: np.ndarray, delta: int, cones: Cones, start: int, stop: int, sums: np.ndarray) -> None:
    depth, height, width = sums.shape
    for plane in range(max(start - delta, 0), min(stop + delta, depth)):
        _fill(cones, samples[plane * height * width :], height, width)
        for z in range(max(plane - delta, start), min(plane + delta + 1, stop)):
            _add_diamonds(cones, min(delta - abs(z - plane), height + width), sums[z])


@inner
def _fill(cones: Cones, plane: np.ndarray, height: int, width: int) -> None:
    at_pixels, at_corners, rising, falling = cones
    middle = len(rising) // 2
    rising[:] = 0
    falling[:] = 0
    for y in range(height):
        row = plane[y * width :]
        above = at_pixels[y]
        own = at_pixels[y + 1]
        corners, below = at_corners[y], at_corners[y + 1]
        for x in range(width):
            own[x] = corners[x] + corners[x + 1] - above[x] + row[x]
        for x in range(width - 1):
            below[x + 1] = own[x] + own[x + 1] - corners[x + 1]
        below[0], below[width] = own[0], own[width - 1]
        _add(rising[middle + y :], row, width)
        _add(falling[middle - y :], row, width)
    for k in range(1, len(rising)):
        rising[k] += rising[k - 1]
        falling[len(rising) - 1 - k] += falling[len(rising) - k]


@inner
def _add_diamonds(cones: Cones, radius: int, sums: np.ndarray) -> None:
    """The cones at the bottom and above the top, less those beside the left and the right."""
    at_pixels, at_corners, rising, falling = cones
    height, width = sums.shape
    middle = len(rising) // 2
    outside = min(radius, width)  # the pixels of a row whose window passes one side
    for y in range(height):
        row = sums[y]
        if y + radius < height:
            _add(row, at_pixels[y + radius + 1], width)
        else:
            left = rising[middle + y + radius :]
            right = falling[middle - y - radius :]
            total = falling[0]
            for x in range(width):
                row[x] += left[x] + right[x] - total
        _add(row, at_pixels[max(y - radius, 0)], width)
        _subtract(row, rising[middle + y - radius - 1 :], outside)
        _subtract(row[outside:], at_corners[y], width - outside)
        _subtract(row, at_corners[y][outside + 1 :], width - outside)
        _subtract(row[width - outside :], falling[middle + width - outside - y + radius + 1 :], outside)


@inline
def _add(target: np.ndarray, source: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] += source[i]


@inline
def _subtract(target: np.ndarray, source: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] -= source[i]


@tight
def _round(sums: np.ndarray, counts: np.ndarray, means: np.ndarray) -> None:
    for i in range(len(means)):
        means[i] = np.int32(sums[i] / max(np.float64(counts[i]), 1.0) + 0.5)
