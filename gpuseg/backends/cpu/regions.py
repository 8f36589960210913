"""Sums over labelled regions, and pictures of them. Labels come in long runs, so the loops work run by run."""

from itertools import chain

import numpy as np

from gpuseg.data.runs import DIFFERENCES, MAXIMUM, MINIMUM, MOMENTS, PIVOT, SQUARES, moment_type, run_starts
from gpuseg.data.tallies import AREA, COORDINATE_SUMS, GREATEST, LEAST, Tallies, blank_tallies
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit, tight
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for, vector_length

BLOCK_PIXELS = 1 << 19  # whose comparisons stay in the cache


def tally(labels: np.ndarray, count: int, values: np.ndarray | None = None) -> Tallies:
    """The geometry of labels 0..count, and their sums of `values`."""
    values = np.empty((*labels.shape, 0), np.uint8) if values is None else values
    source = flat(labels), labels.shape, flat(values), fields_for(values.shape[-1])

    def part(start: int, stop: int) -> Tallies:
        tallies = blank_tallies(np, count, values)
        _tally(*source, *tallies, start, stop)
        return tallies

    # Each thread has its own tables, which must stay small beside the picture.
    worthwhile = min(labels.size, labels.size // (32 * count + 1) * threads.SMALLEST_SHARE)
    (geometry, sums), *others = threads.split(part, labels.shape[0] * labels.shape[1], worthwhile)
    for other in others:
        sums += other.sums
        geometry[:, :LEAST] += other.geometry[:, :LEAST]
        np.minimum(geometry[:, LEAST:GREATEST], other.geometry[:, LEAST:GREATEST], out=geometry[:, LEAST:GREATEST])
        np.maximum(geometry[:, GREATEST:], other.geometry[:, GREATEST:], out=geometry[:, GREATEST:])
    return Tallies(geometry, sums)


def runs(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = lines.shape
    step = -(-BLOCK_PIXELS // width)

    def part(start: int, stop: int) -> list[tuple[np.ndarray, np.ndarray]]:
        found = []
        for top in range(start, stop, step):
            starts = run_starts(lines[top : min(top + step, stop)], np) + top * width
            found.append((starts, lines.take(starts)))
        return found

    starts, labels = zip(*chain.from_iterable(threads.split(part, height, lines.size)), strict=True)
    return np.concatenate([*starts, [lines.size]]), np.concatenate(labels)


def moments(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    channels = values.shape[-1]
    pixels = int(starts[-1] - starts[0])
    result = np.empty((len(starts) - 1, MOMENTS, channels))

    def part(start: int, stop: int) -> None:
        first, last = np.searchsorted(starts, starts[0] + [start, stop])
        sums = np.empty((MOMENTS, channels), moment_type(values.dtype))
        _moments(flat(values), starts[first:], fields_for(channels), sums, result[first:last])

    threads.split(part, pixels, pixels * channels)
    return result


def colour(labels: np.ndarray, colours: np.ndarray, by_label: bool, borders: bool) -> np.ndarray:
    """RGB from `colours`, which has a row for each label or for each pixel, with white borders on request."""
    picture = np.empty((*labels.shape, 3), np.uint8)
    source = flat(labels), labels.shape, flat(colours), by_label, borders, picture.ravel()
    threads.split(lambda *span: _colour(*source, *span), labels.shape[0] * labels.shape[1], labels.size)
    return picture


@inline
def _run_end(row: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop + 8 <= len(row):
        differences = 0
        for i in range(8):
            differences |= row[np.uint64(stop + i)] ^ row[np.uint64(start)]
        if differences:
            break
        stop += 8
    while stop < len(row) and row[np.uint64(stop)] == row[np.uint64(start)]:
        stop += 1
    return stop


@jit
def _tally(
    labels: np.ndarray,
    shape: tuple,
    values: np.ndarray,
    fields: Fields,
    geometry: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = shape
    channels = len(fields) - 1
    for line in range(start, stop):
        z, y = divmod(line, height)
        row = labels[line * width : (line + 1) * width]
        samples = values[line * width * channels :]
        x = 0
        while x < width:
            label = np.uint64(row[x])
            end = _run_end(row, x)
            length = end - x
            geometry[label, AREA] += length
            for axis, (low, high) in enumerate(((z, z), (y, y), (x, end - 1))):
                geometry[label, COORDINATE_SUMS + axis] += (low + high) * length // 2
                geometry[label, LEAST + axis] = min(geometry[label, LEAST + axis], low)
                geometry[label, GREATEST + axis] = max(geometry[label, GREATEST + axis], high)
            for channel in range(channels):
                total = sums[label, channel]
                for i in range(x, end):
                    total += samples[np.uint64(i * channels + channel)]
                sums[label, channel] = total
            x = end


@tight
def _moments(values: np.ndarray, starts: np.ndarray, fields: Fields, sums: np.ndarray, result: np.ndarray) -> None:
    channels = len(fields) - 1
    zero = sums.dtype.type(0)
    for run in range(len(result)):
        samples = values[starts[run] * channels :]
        length = starts[run + 1] - starts[run]
        if vector_length(fields) > 1:  # few channels: one at a time, in registers
            for channel in range(channels):
                pivot = zero + samples[channel]
                minimum = maximum = samples[channel]
                differences = squares = zero
                for pixel in range(length):
                    sample = samples[np.uint64(pixel * channels + channel)]
                    difference = sample - pivot
                    differences += difference
                    squares += difference * difference
                    minimum = sample if sample < minimum else minimum
                    maximum = sample if sample > maximum else maximum
                result[run, PIVOT, channel] = pivot
                result[run, DIFFERENCES, channel] = differences
                result[run, SQUARES, channel] = squares
                result[run, MINIMUM, channel] = minimum
                result[run, MAXIMUM, channel] = maximum
            continue
        for channel in range(channels):
            sums[PIVOT, channel] = sums[MINIMUM, channel] = sums[MAXIMUM, channel] = samples[channel]
            sums[DIFFERENCES, channel] = sums[SQUARES, channel] = zero
        for pixel in range(1, length):
            for channel in range(channels):
                value = sums.dtype.type(samples[np.uint64(pixel * channels + channel)])
                difference = value - sums[PIVOT, channel]
                sums[DIFFERENCES, channel] += difference
                sums[SQUARES, channel] += difference * difference
                sums[MINIMUM, channel] = value if value < sums[MINIMUM, channel] else sums[MINIMUM, channel]
                sums[MAXIMUM, channel] = value if value > sums[MAXIMUM, channel] else sums[MAXIMUM, channel]
        for moment in range(MOMENTS):
            for channel in range(channels):
                result[run, moment, channel] = sums[moment, channel]


@jit
def _colour(
    labels: np.ndarray,
    shape: tuple,
    colours: np.ndarray,
    by_label: bool,
    borders: bool,
    picture: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = shape
    for line in range(start, stop):
        row = labels[line * width : (line + 1) * width]
        out = picture[line * width * 3 :]
        x = 0
        below = labels[(line + ((line + 1) % height != 0)) * width :]
        while x < width:
            label = row[x]
            end = _run_end(row, x)
            run = out[3 * x : 3 * end]
            if by_label:
                red, green, blue = colours[3 * label], colours[3 * label + 1], colours[3 * label + 2]
                for i in range(end - x):
                    run[3 * i] = red
                    run[3 * i + 1] = green
                    run[3 * i + 2] = blue
            else:
                own = colours[3 * (line * width + x) :]
                for i in range(len(run)):
                    run[i] = own[i] if label else 0
            if borders and label:
                for i in range(x, end):
                    if below[np.uint64(i)] != label or i + 1 == end != width:
                        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = 255
            x = end
