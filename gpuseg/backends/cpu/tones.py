"""Measure samples and turn them into tones.

The loops run over blocks of whole pixels as flat samples, with one accumulator for each place in the block.
That vectorises whatever the number of channels.
"""

import numpy as np

from gpuseg.data.tones import Survey
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inner, jit

BLOCK_SAMPLES = 1024


def usable(values: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The mask less the pixels that are not finite, and how many remain."""
    keep = np.ones(values.shape[:3], bool) if mask is None else mask.copy()
    if values.dtype.kind == "f":
        samples, channels = flat(values), values.shape[-1]
        threads.split(lambda *span: _hide_unusable(samples, keep.ravel(), channels, *span), keep.size, keep.size)
    return keep, int(np.count_nonzero(keep))


def survey(values: np.ndarray, mask: np.ndarray | None, pairs: bool) -> Survey:
    """The extremes; those of neighbouring pixels only if `pairs`, and `off_grid` only for floats without."""
    depth, height, width, channels = values.shape
    pixels, block = depth * height * width, _block(channels)
    top = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    bottom = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    grid = values.dtype.kind == "f" and not pairs
    samples, keep = flat(values), flat(np.empty(0, bool) if mask is None else mask)

    def measure(start: int, stop: int) -> tuple[np.ndarray, bool]:
        extremes = np.array([top, bottom, top, bottom], values.dtype).repeat(block * channels).reshape(4, -1)
        return extremes, _survey(samples, keep, values.shape, pairs, grid, extremes, start, stop)

    parts, off_grid = zip(*threads.split(measure, pixels, pixels), strict=True)
    by_channel = np.concatenate(parts, axis=1).reshape(4, -1, channels)
    lows, highs = by_channel[::2].min(1).astype(np.float64), by_channel[1::2].max(1).astype(np.float64)
    return Survey(lows[0], highs[0], lows[1], highs[1], any(off_grid))


def convert(values: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Tones, given each channel's (shrink, low, span) as a column of `mapping`."""
    channels = values.shape[-1]
    tones, tiled = np.empty(values.shape, np.uint8), np.tile(mapping, _block(channels))
    samples, out, pixels = flat(values), tones.ravel(), values.size // channels

    def part(start: int, stop: int) -> None:
        _convert(samples[start * channels : stop * channels], tiled, out[start * channels : stop * channels])

    threads.split(part, pixels, pixels)
    return tones


def _block(channels: int) -> int:
    return max(BLOCK_SAMPLES // channels, 1)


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


@jit
def _survey(
    samples: np.ndarray,
    keep: np.ndarray,
    shape: tuple,
    pairs: bool,
    grid: bool,
    extremes: np.ndarray,
    start: int,
    stop: int,
) -> bool:
    depth, height, width, channels = shape
    block, pixels = extremes.shape[1] // channels, depth * height * width
    counts, off_grid = np.empty(extremes.shape[1], np.uint8), False
    for first in range(start, stop, block):
        last = min(first + block, stop)
        here = samples[first * channels : last * channels]
        _mark_pairs(counts, keep, first, last, 0, channels)
        _widen(extremes[0], extremes[1], here, here, counts)
        for i in range(len(here) if grid and not off_grid else 0):
            tone = np.float64(here[i]) * 255
            off_grid |= (counts[i] != 0) & (abs(tone - np.rint(tone)) > 0.01)
        for step, period in ((1, width), (width, width * height), (width * height, pixels)):
            end = min(last, pixels - step)
            if not pairs or end <= first:
                continue
            _mark_pairs(counts, keep, first, end, step, channels)
            for wrap in range((first // period + 1) * period, end + step, period):  # no neighbour past an axis's end
                counts[max(wrap - step - first, 0) * channels : (min(wrap, end) - first) * channels] = 0
            _widen(extremes[2], extremes[3], here, samples[(first + step) * channels : (end + step) * channels], counts)
    return off_grid


@inner
def _widen(lows: np.ndarray, highs: np.ndarray, here: np.ndarray, there: np.ndarray, counts: np.ndarray) -> None:
    """Lower `lows` to the greater of each pair that counts, and raise `highs` to the lesser."""
    for i in range(len(there)):
        a, b, low, high = here[i], there[i], lows[i], highs[i]
        greater, lesser = (a if a > b else b), (b if a > b else a)
        lows[i] = greater if (counts[i] != 0) & (greater < low) else low
        highs[i] = lesser if (counts[i] != 0) & (lesser > high) else high


@inner
def _mark_pairs(counts: np.ndarray, keep: np.ndarray, first: int, last: int, step: int, channels: int) -> None:
    """Mark the samples of the pixels that are unmasked, as is the pixel `step` further on."""
    for i in range(len(counts)):
        counts[i] = 1
    for pixel in range(first, last if len(keep) else first):
        if not (keep[pixel] and keep[pixel + step]):
            for channel in range(channels):
                counts[(pixel - first) * channels + channel] = 0


@jit
def _convert(samples: np.ndarray, mapping: np.ndarray, tones: np.ndarray) -> None:
    shrink, low, span = mapping[0], mapping[1], mapping[2]
    for first in range(0, len(samples), len(low)):
        block, out = samples[first : first + len(low)], tones[first : first + len(low)]
        for i in range(len(block)):
            tone = (np.float64(block[i]) * shrink[i] - low[i]) * 255 / span[i] + 0.5
            out[i] = np.int32(min(tone, 255.0) if tone > 0 else 0.0)
