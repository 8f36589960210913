"""Measure a picture's contrast, and its fine and coarse gradients at the objects' scale, for the contour criterion."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.methods.hierarchy.contour.scales import View

REFERENCE_WIDTH = {2: 393, 3: 200}  # by the number of axes; a photograph of 481 × 321 pixels is as large
LARGEST_CELL = {2: 128, 3: 32}  # in pixels a side, so that its sum fits 32 bits
SMALLEST_BLUR = 0.7  # pixels; a narrower window has no finer detail to look at
WIDEST_BLUR = 16  # cells; only a scale far beyond the picture's size gets there
FINE_SIGMA = 0.7  # in pixels of the reference
COARSE_SIGMA = 5.0
DIFFERENCE_VARIANCE = 1 / 3  # the blur of a central difference itself, which does not scale
COARSE_GAIN = 8
TAP_SUM = 4096
FULL_STRETCH = 16

PER_INTENSITY = 128  # the planes' unit
LOW, MEDIAN, HIGH = range(3)  # the columns of the ranges
SAMPLES = 1 << 15
TAIL = 0.001  # of the samples lie beyond each end of a range
NARROWEST_RANGE = 12 * PER_INTENSITY  # a narrower one holds little but rounding
GOLDEN_STEP = 2654435769  # 2³² over the golden ratio


class Grid(NamedTuple):
    """Arrays are along z, y and x."""

    factor: int  # pixels along the side of a cell
    fine: np.ndarray  # the width in cells of a pixel of the reference
    coarse: np.ndarray  # the same, but it may be far less than a cell


def blur_of(view: View) -> float:
    """The width of a pixel of the reference."""
    return max(view.width / REFERENCE_WIDTH[view.axes], SMALLEST_BLUR)


def grid_for(view: View, shape: tuple[int, ...]) -> Grid:
    widths = blur_of(view) / np.array(view.spacing)
    factor = max(int(min(widths[np.greater(shape, 1)], default=1) + 0.3), 1)
    factor = min(factor, max(shape), LARGEST_CELL[view.axes])
    widths = np.minimum(widths / factor, WIDEST_BLUR)
    return Grid(factor, np.maximum(widths, SMALLEST_BLUR), np.maximum(widths, SMALLEST_BLUR / COARSE_SIGMA))


def spread_evenly(length: int, most: int) -> np.ndarray:
    """All of `range(length)`, or `most` of them, in a pattern that no picture repeats."""
    if length <= most:
        return np.arange(length)
    shares = np.arange(most) * GOLDEN_STEP & 0xFFFFFFFF
    high, low = divmod(length, 1 << 16)  # shares * length >> 32, which could pass 64 bits
    return shares * high + (shares * low >> 16) >> 16


def fine_planes(values: Array, mask: Array | None, grid: Grid, backend: Backend) -> Array:
    return finely_blurred(backend.gradients.shrink(values, mask, (grid.factor,) * 3), grid, backend)


def finely_blurred(planes: Array, grid: Grid, backend: Backend) -> Array:
    sigmas = np.sqrt(grid.fine**2 * (FINE_SIGMA**2 + DIFFERENCE_VARIANCE) - DIFFERENCE_VARIANCE)
    return _blurred(planes, sigmas, backend, False)


def reach_of(grid: Grid, axis: int) -> int:
    """How many cells away along z, y or x either blur, and then the cues, can look."""
    return len(_taps(max(COARSE_SIGMA * float(grid.coarse[axis]), float(grid.fine[axis])), False)) // 2 + 2


def ranges(planes: Array, masked: bool, backend: Backend) -> np.ndarray:
    """Each channel's low end, median and high end, in the planes' unit. A few damaged pixels cannot move them."""
    cells = planes.reshape(planes.shape[0], -1)
    unmasked = backend.xp.flatnonzero(cells[0]) if masked else None
    chosen = backend.to_device(spread_evenly(cells.shape[1] if unmasked is None else len(unmasked), SAMPLES))
    return ranges_of(backend.to_host(cells.take(chosen if unmasked is None else unmasked[chosen], axis=1)))


def ranges_of(samples: np.ndarray) -> np.ndarray:
    """From the unmasked cells that `spread_evenly` chooses, with a row for each channel."""
    samples = np.sort(samples, kind="stable")  # by radix: the default is slow on 16 bits without AVX-512
    tail = int(TAIL * samples.shape[1])
    found = samples[:, [tail, samples.shape[1] // 2, -1 - tail]].astype(np.int64) - 1
    lacking = np.maximum(NARROWEST_RANGE - (found[:, HIGH] - found[:, LOW]), 0)
    return found + lacking[:, None] // 2 * [-1, 0, 1]


def gain(of_channels: np.ndarray) -> float:
    """What stretches the widest of these ranges to all the intensities."""
    return 255 * PER_INTENSITY / int((of_channels[:, HIGH] - of_channels[:, LOW]).max())


def gradient_cues(planes: Array, grid: Grid, weights: np.ndarray, gain: float, backend: Backend) -> Array:
    """Each cell's cues. A fine strength is 16·√(intensities per pixel of the reference), after the `gain`."""
    coarse = _blurred(planes, COARSE_SIGMA * grid.coarse, backend, True)
    widths = np.array([grid.fine, grid.coarse])
    widest = widths.max(axis=1, keepdims=True)
    stretches = np.maximum(np.rint(FULL_STRETCH * widths / widest), 1).astype(np.int32)
    fine_gain, coarse_gain = (gain / FULL_STRETCH * widest.ravel()).tolist()
    return backend.gradients.describe(planes, coarse, weights, stretches, (fine_gain, COARSE_GAIN * coarse_gain))


def _blurred(planes: Array, sigmas: np.ndarray, backend: Backend, smooth: bool) -> Array:
    for axis in (3, 2, 1):
        if planes.shape[axis] > 1:
            planes = backend.gradients.blur(planes, _taps(float(sigmas[axis - 1]), smooth), axis)
    return planes


@lru_cache(maxsize=16)
def _taps(sigma: float, smooth: bool) -> np.ndarray:
    apart = 2 if smooth and sigma > 2.5 else 1  # on planes that are already smooth, every other tap will do
    radius = apart * max(round(2.5 * sigma / apart), 1)
    offsets = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 * (offsets / sigma) ** 2) * (offsets % apart == 0)
    return np.rint(bell / bell.sum() * TAP_SUM).astype(np.int32)
