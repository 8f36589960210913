"""The edge map: every edge's weight, from the intensities or from their averages."""

from functools import partial

import numpy as np

from gpuseg.data.intensities import Intensities
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import flat, flat_mask, inline, inner, jit
from gpuseg.runtime.jit.signatures import Fields, Steps
from gpuseg.runtime.jit.simd import fields_for, vector_length
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import MISSING, steps_of
from gpuseg.sequential.windows import columns_in_window, radii, wide_averages

BLOCK_PIXELS = 2048
STRIP_ROWS = 64
MOST_COLUMNS = 48  # in a window; past that, `wide_averages` is faster


def edge_map(intensities: Intensities, delta: int) -> np.ndarray:
    shape = intensities.values.shape
    steps = steps_of(intensities.values.shape)
    pixels = intensities.values.size // shape[-1]
    keep = flat_mask(intensities.mask)
    compared = flat(averages(intensities, delta) if delta else intensities.values)
    with stage("weights"):
        edges = aligned(pixels * len(steps), np.uint16)
        fields = fields_for(shape[-1])
        threads.split(partial(_weigh, compared, keep, steps, edges, fields), pixels, pixels)
    return edges


def averages(intensities: Intensities, delta: int) -> np.ndarray:
    """Each sample's mean over the unmasked pixels within Manhattan distance `delta`, rounded half up."""
    values = intensities.values
    shape = intensities.values.shape
    depth, height, _, channels = shape
    with stage("averages"):
        if columns_in_window(shape, delta) > MOST_COLUMNS:
            return wide_averages(values, intensities.mask, delta)
        keep = np.ones(shape[:3], np.uint8) if intensities.mask is None else intensities.mask.view(np.uint8)
        if intensities.mask is not None:
            values = values * keep[..., None]
        window = min(sum(2 * r * (r + 1) + 1 for r in radii(delta, depth)), keep.size)
        # Column sums may wrap: their differences are right as long as a whole window's sum fits.
        kind = np.zeros(0, np.promote_types(np.min_scalar_type(255 * window), np.uint16))
        result = np.empty(shape, np.uint8)
        fields = fields_for(channels)
        arguments = flat(values), flat(keep), shape, delta, kind, result.ravel(), fields
        threads.split(lambda *span: _average(*arguments, *span), depth * height, keep.size)
    return result


@inline
def _differences(
    here: np.ndarray, there: np.ndarray, count: int, weights: np.ndarray, spare: np.ndarray, fields: Fields
) -> None:
    channels = len(fields) - 1
    if vector_length(fields) > 1:
        for i in range(count):
            weight = np.uint8(0)
            for channel in range(channels):
                a, b = here[i * channels + channel], there[i * channels + channel]
                weight = max(weight, np.uint8(max(a, b) - min(a, b)))
            weights[i] = weight
        return
    # With an unknown number of channels only flat loops vectorise, so take running maxima of doubling reach.
    largest = spare[0]
    wider = spare[1]
    samples = count * channels
    reach = 1
    for i in range(samples):
        largest[i] = max(here[i], there[i]) - min(here[i], there[i])
    while reach < channels:
        shift = min(reach, channels - reach)
        ahead = largest[shift:]
        for i in range(samples - shift):
            at = np.uint64(i)
            wider[at] = max(largest[at], ahead[at])
        largest, wider, reach = wider, largest, reach + shift
    for i in range(count):
        weights[i] = largest[np.uint64(i * channels)]


@jit
def _weigh(
    compared: np.ndarray, keep: np.ndarray, steps: Steps, edges: np.ndarray, fields: Fields, start: int, stop: int
) -> None:
    channels = len(fields) - 1
    dims = len(steps)
    pixels = len(edges) // dims
    weights = np.empty((dims, BLOCK_PIXELS), np.uint16)
    differences = np.empty((2, BLOCK_PIXELS * channels), np.uint8)
    for first in range(start, stop, BLOCK_PIXELS):
        last = min(first + BLOCK_PIXELS, stop)
        for direction in range(dims):
            step = steps[direction]
            period = steps[direction + 1] if direction + 1 < dims else pixels
            row = weights[direction]
            count = max(min(last, pixels - step) - first, 0)
            here, there = compared[first * channels :], compared[(first + step) * channels :]
            _differences(here, there, count, row, differences, fields)
            if len(keep):
                near, far = keep[first:], keep[first + step :]
                for i in range(count):
                    row[i] = row[i] if near[i] & far[i] else MISSING
            for wrap in range((first // period + 1) * period, last + step, period):
                row[max(wrap - step - first, 0) : min(wrap, last) - first] = MISSING
        out = edges[first * dims :]
        for i in range(last - first):
            for direction in range(dims):
                out[i * dims + direction] = weights[direction, i]


@jit
def _average(
    values: np.ndarray,
    keep: np.ndarray,
    shape: tuple,
    delta: int,
    kind: np.ndarray,
    result: np.ndarray,
    fields: Fields,
    start: int,
    stop: int,
) -> None:
    depth, height, width, _ = shape
    channels = len(fields) - 1
    strip = min(max(STRIP_ROWS, 4 * delta), height)
    sums = np.empty((strip, width * channels), kind.dtype)
    counts = np.empty((strip, width), kind.dtype)
    columns = np.empty((min(strip + 2 * delta, height) + 1, width * channels), kind.dtype)
    while start < stop:
        z, top = divmod(start, height)
        rows = min(strip, height - top, stop - start)
        sums[:] = 0
        counts[:] = 0
        for plane in range(max(z - delta, 0), min(z + delta + 1, depth)):
            radius = delta - abs(plane - z)
            offset = plane * height * width
            _add_diamonds(values[offset * channels :], height, top, rows, radius, channels, columns, sums)
            _add_diamonds(keep[offset:], height, top, rows, radius, 1, columns, counts)
        for row in range(rows):
            _divide(sums[row], counts[row], result[(start + row) * width * channels :], fields)
        start += rows


@inline
def _divide(sums: np.ndarray, counts: np.ndarray, means: np.ndarray, fields: Fields) -> None:
    channels = len(fields) - 1
    for x in range(len(counts)):
        # A mean that is no tie lies at least 1 / (2 count) from one, far more than the product's rounding error.
        share = 1 / max(np.float64(counts[x]), 1.0)
        for channel in range(channels):
            means[x * channels + channel] = np.int32(sums[x * channels + channel] * share + (0.5 + 1e-11))


@inner
def _add_diamonds(
    plane: np.ndarray,
    height: int,
    top: int,
    rows: int,
    radius: int,
    channels: int,
    columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each sample's diamond to `sums`, as differences of running sums down the columns."""
    length = sums.shape[1]
    low, high = max(top - radius, 0), min(top + rows + radius, height)
    columns[0] = 0
    for y in range(high - low):
        above = columns[y]
        below = columns[y + 1]
        line = plane[(low + y) * length :]
        for i in range(length):
            below[i] = above[i] + line[i]
    reach = min(radius, length // channels - 1)
    for y in range(top, top + rows):
        for dx in range(-reach, reach + 1):
            half = radius - abs(dx)
            shift = dx * channels
            upper = columns[max(y - half, low) - low][max(shift, 0) :]
            lower = columns[min(y + half + 1, high) - low][max(shift, 0) :]
            out = sums[y - top][max(-shift, 0) :]
            for i in range(length - abs(shift)):
                out[i] += lower[i] - upper[i]
