"""Measure samples and turn them into intensities.

The loops run over blocks of whole pixels as flat samples, with one accumulator for each place in the block.
That vectorises whatever the number of channels.
"""

import numpy as np

from gpuseg.data.intensities import (
    BULK,
    EMPTY,
    FLAT,
    FOOT,
    LIMIT,
    LONGEST_SLOPE,
    PATCH_PIXELS,
    STEEPEST_SLOPE,
    TEXTURED,
    Lattice,
    Survey,
)
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, flat_mask, inline, inner, jit, prefetch, tight

BLOCK_SAMPLES = 1024


def usable(values: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The mask less the pixels that are not finite, and how many remain."""
    keep = np.ones(values.shape[:3], bool) if mask is None else mask.copy()
    if values.dtype.kind == "f":
        samples = flat(values)
        channels = values.shape[-1]
        threads.split(lambda *span: _hide_unusable(samples, keep.ravel(), channels, *span), keep.size, keep.size)
    return keep, int(np.count_nonzero(keep))


def classify(values: np.ndarray, mask: np.ndarray | None, lattice: Lattice) -> np.ndarray:
    """Whether each patch is TEXTURED, FLAT or EMPTY. Pixels are compared by their bytes."""
    kinds = np.empty(len(lattice.origins), np.uint8)
    arguments = _patch_arguments(values, mask, lattice)
    threads.split(lambda *span: _classify(*arguments, kinds, *span), len(kinds), len(kinds) * PATCH_PIXELS)
    return kinds


def gather(values: np.ndarray, mask: np.ndarray | None, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's pixels, and which of them are unmasked and inside the picture. The others hold 0."""
    seen = np.empty((len(lattice.origins), PATCH_PIXELS), bool)
    pixels = np.zeros((*seen.shape, values.shape[-1]), values.dtype)
    _gather(*_patch_arguments(values, mask, lattice), pixels.ravel().view(np.uint8), seen.ravel())
    return pixels, seen


def survey(values: np.ndarray, mask: np.ndarray | None, bounds: np.ndarray) -> Survey:
    """The extremes, with and without the outliers."""
    width, channels = values.shape[2:]
    samples = flat(values)
    keep = flat_mask(mask)
    pixels = values.size // channels
    limits = np.tile(_inside(bounds[LIMIT], values.dtype), _block(channels))
    top = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    bottom = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min

    def measure(start: int, stop: int) -> np.ndarray:
        within = np.array([top, bottom], values.dtype).repeat(limits.shape[1]).reshape(2, -1)
        found = np.array([-np.inf, -np.inf, 0]).repeat(2 * channels).reshape(3, 2, channels)
        _survey(
            samples, keep, width, flat(bounds), limits, np.empty(limits.shape, np.uint8), within, found, start, stop
        )
        low, high = within.reshape(2, -1, channels)
        low, high = low.min(0), high.max(0)
        found[:2] = np.maximum(found[:2], np.where(low <= high, [-low.astype(float), high.astype(float)], -np.inf))
        return found

    parts = np.array(threads.split(measure, pixels, pixels))
    return Survey(parts[:, 0].max(0), parts[:, 1].max(0), parts[:, 2].sum(0))


def convert(values: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Intensities, given each channel's (shrink, low, span) as a column of `mapping`."""
    channels = values.shape[-1]
    intensities = np.empty(values.shape, np.uint8)
    tiled = np.tile(mapping, _block(channels))
    samples = flat(values)
    out = intensities.ravel()
    pixels = values.size // channels

    def part(start: int, stop: int) -> None:
        _convert(samples[start * channels : stop * channels], tiled, out[start * channels : stop * channels])

    threads.split(part, pixels, pixels)
    return intensities


def _block(channels: int) -> int:
    return max(BLOCK_SAMPLES // channels, 1)


def _patch_arguments(
    values: np.ndarray, mask: np.ndarray | None, lattice: Lattice
) -> tuple[np.ndarray, int, np.ndarray, tuple, np.ndarray]:
    """Bytes, so that one compiled loop serves every type."""
    geometry = *values.shape[1:3], lattice.down, lattice.across
    size = values.shape[-1] * values.itemsize
    return flat(values).view(np.uint8), size, flat_mask(mask), geometry, flat(lattice.origins)


def _inside(limits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The least and the greatest value of `dtype` within the limits. Comparing in that type fills the vectors."""
    signs = np.array([[-1.0], [1.0]])
    if dtype.itemsize == 8:
        return limits * signs
    if dtype.kind != "f":
        return np.clip(np.floor(limits) * signs, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    nearest = np.minimum(limits, np.finfo(dtype).max).astype(dtype)
    return np.where(nearest > limits, np.nextafter(nearest, dtype.type(-np.inf)), nearest) * signs.astype(dtype)


@inline
def _patch_pixel(keep: np.ndarray, geometry: tuple, origins: np.ndarray, patch: int, k: int) -> int:
    """The index of a patch's pixel k, or -1 if it is masked or outside."""
    height, width, down, across = geometry
    y = origins[np.uint64(3 * patch + 1)] + (k >> 4) * down + (k >> 1 & 1)
    x = origins[np.uint64(3 * patch + 2)] + (k >> 2 & 3) * across + (k & 1)
    pixel = (origins[np.uint64(3 * patch)] * height + y) * width + x
    return pixel if y < height and x < width and (len(keep) == 0 or keep[np.uint64(pixel)]) else -1


@inline
def _prefetch_patch(data: np.ndarray, size: int, geometry: tuple, origins: np.ndarray, patch: int) -> None:
    """Its eight rows lie in as many pages, and waiting for each in turn would take most of the time."""
    height, width, down, across = geometry
    corner = (origins[3 * patch] * height + origins[3 * patch + 1]) * width + origins[3 * patch + 2]
    for row in range(8):
        start = (corner + ((row >> 1) * down + (row & 1)) * width) * size
        for column in range(4):
            prefetch(data, start + column * across * size)


@tight
def _classify(
    data: np.ndarray,
    size: int,
    keep: np.ndarray,
    geometry: tuple,
    origins: np.ndarray,
    kinds: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for patch in range(start, stop):
        if patch + 8 < stop:
            prefetch(data, _patch_pixel(keep[:0], geometry, origins, patch + 8, 0) * size)
        first = -1
        kind = EMPTY
        for byte in range(size):  # outermost, since a loop over so few bytes is slow to enter
            for k in range(PATCH_PIXELS):
                pixel = _patch_pixel(keep, geometry, origins, patch, k)
                if pixel >= 0:
                    first = pixel if first < 0 else first
                    kind = FLAT
                    if data[np.uint64(pixel * size + byte)] != data[np.uint64(first * size + byte)]:
                        kind = TEXTURED
                        break
            if kind != FLAT:
                break
        kinds[patch] = kind


@tight
def _gather(
    data: np.ndarray,
    size: int,
    keep: np.ndarray,
    geometry: tuple,
    origins: np.ndarray,
    out: np.ndarray,
    seen: np.ndarray,
) -> None:
    for at in range(len(seen)):
        if at % PATCH_PIXELS == 0 and at + 2 * PATCH_PIXELS < len(seen):
            _prefetch_patch(data, size, geometry, origins, at // PATCH_PIXELS + 2)
        pixel = _patch_pixel(keep, geometry, origins, at // PATCH_PIXELS, at % PATCH_PIXELS)
        seen[at] = pixel >= 0
        for byte in range(size if pixel >= 0 else 0):
            out[np.uint64(at * size + byte)] = data[np.uint64(pixel * size + byte)]


@jit
def _hide_unusable(samples: np.ndarray, keep: np.ndarray, channels: int, start: int, stop: int) -> None:
    for first in range(start, stop, BLOCK_SAMPLES):
        block = samples[first * channels : min(first + BLOCK_SAMPLES, stop) * channels]
        spoilt = False
        for i in range(len(block)):
            spoilt |= not np.isfinite(block[i])
        if spoilt:
            for i in range(len(block)):
                if not np.isfinite(block[i]):
                    keep[first + i // channels] = False


@tight
def _survey(
    samples: np.ndarray,
    keep: np.ndarray,
    width: int,
    bounds: np.ndarray,
    limits: np.ndarray,
    flags: np.ndarray,
    within: np.ndarray,
    found: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Widen `within` by the values within the limits, and `found`, whose rows are a survey's, by the others."""
    channels = found.shape[2]
    counts = flags[0]
    beyond = flags[1]
    least = limits[0]
    greatest = limits[1]
    lows = within[0]
    highs = within[1]
    for i in range(len(counts)):
        counts[i] = 1
    for first in range(start, stop, len(counts) // channels):
        here = samples[first * channels : min(first * channels + len(counts), stop * channels)]
        for pixel in range(len(here) // channels if len(keep) else 0):
            for channel in range(channels):
                counts[pixel * channels + channel] = keep[first + pixel]
        some = False
        for i in range(len(here)):
            value = here[i]
            low = lows[i]
            high = highs[i]
            inside = (value >= least[i]) & (value <= greatest[i])
            counted = counts[i] != 0
            lows[i] = value if counted & inside & (value < low) else low
            highs[i] = value if counted & inside & (value > high) else high
            some |= counted & (not inside)
        for i in range(len(here) if some else 0):
            beyond[i] = (counts[i] != 0) & ((here[i] < least[i]) | (here[i] > greatest[i]))
        for i in range(len(here) if some else 0):
            if beyond[i]:
                _note_outlier(samples, keep, width, bounds, found, first * channels + i, here[i] > greatest[i])


@inner
def _note_outlier(
    samples: np.ndarray, keep: np.ndarray, width: int, bounds: np.ndarray, found: np.ndarray, at: int, high: bool
) -> None:
    channels = found.shape[2]
    side = 1 if high else 0
    sign = 1.0 if high else -1.0
    pixel = at // channels
    channel = at % channels
    bulk, foot = bounds[(2 * BULK + side) * channels + channel], bounds[(2 * FOOT + side) * channels + channel]
    value = sign * samples[at]
    slopes = 0
    for step in range(-1, 2, 2):
        rise = value - bulk
        for distance in range(1, min(LONGEST_SLOPE, pixel % width if step < 0 else width - 1 - pixel % width) + 1):
            other = pixel + step * distance
            lower = sign * samples[other * channels + channel] - bulk
            if (len(keep) and not keep[other]) or lower == rise or lower * STEEPEST_SLOPE < rise:
                break
            rise = lower
            if rise <= foot:
                slopes += 1
                break
    found[0, side, channel] = max(found[0, side, channel], value)
    if slopes == 2:
        found[1, side, channel] = max(found[1, side, channel], value)
    else:
        found[2, side, channel] += 1


@jit
def _convert(samples: np.ndarray, mapping: np.ndarray, intensities: np.ndarray) -> None:
    shrink, low, span = mapping[0], mapping[1], mapping[2]
    for first in range(0, len(samples), len(low)):
        block = samples[first : first + len(low)]
        out = intensities[first : first + len(low)]
        for i in range(len(block)):
            intensity = (np.float64(block[i]) * shrink[i] - low[i]) * 255 / span[i] + 0.5
            out[i] = np.int32(min(intensity, 255.0) if intensity > 0 else 0.0)
