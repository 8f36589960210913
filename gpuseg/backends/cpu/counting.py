"""Each region's histograms, co-occurrence matrices and moments, as int64 host arrays with rows from label 1."""

from collections.abc import Callable

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit


def histograms(
    labels: np.ndarray, count: int, values: np.ndarray, cells: np.ndarray, bins: int, factor: int = 1
) -> np.ndarray:
    """(regions, channels, bins). `cells` maps the tones of the first channels of `values`, which may be a grid."""
    arguments = flat(values), values.shape, cells, factor
    return _summed(_histograms, labels, (count, len(cells), bins), *arguments)


def cooccurrences(
    labels: np.ndarray, count: int, values: np.ndarray, cells: np.ndarray, bins: int, axes: int
) -> np.ndarray:
    """(regions, channels, bins²): each pixel's cell with that of both neighbours along the last `axes` axes."""
    return _summed(_cooccurrences, labels, (count, len(cells), bins * bins), flat(values), cells, bins, axes)


def moments(labels: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """(regions, channels, 2): the sums of the tones and of their squares."""
    return _summed(_moments, labels, (count, values.shape[3], 2), flat(values))


def interpolated(labels: np.ndarray, count: int, grid: np.ndarray, places: np.ndarray, blend: int) -> np.ndarray:
    """(regions, 1, channels): the sums of the uint8 `grid`, interpolated linearly at each pixel, times `blend`³.

    `places` says where in the grid each slice, then each row, then each column lies, in steps of 1 / `blend`.
    """
    return _summed(_interpolated, labels, (count, 1, grid.shape[3]), grid.reshape(*grid.shape[:2], -1), places, blend)


def _summed(
    loop: Callable[..., None], labels: np.ndarray, shape: tuple[int, int, int], *arguments: object
) -> np.ndarray:
    def tally(start: int, stop: int) -> np.ndarray:
        table = np.zeros(shape, np.int64)
        loop(flat(labels), labels.shape, *arguments, table, start, stop)
        return table

    # Each thread has a table of its own, which must stay small beside its share of the pixels.
    affordable = threads.SMALLEST_SHARE * (labels.size // (4 * max(shape[0], 1) * shape[2]))
    total, *others = threads.split(tally, labels.shape[0] * labels.shape[1], min(labels.size, affordable))
    for other in others:
        total += other
    return total


@jit
def _histograms(
    labels: np.ndarray,
    shape: tuple[int, ...],
    values: np.ndarray,
    grid: tuple[int, ...],
    cells: np.ndarray,
    factor: int,
    table: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, height, width = shape
    columns = np.empty(width, np.uint64)
    for x in range(width):
        columns[x] = x // factor * grid[3]
    for row in range(start, stop):
        own = labels[row * width : (row + 1) * width]
        samples = values[(row // height // factor * grid[1] + row % height // factor) * grid[2] * grid[3] :]
        # A constant count lets the compiler unroll the loop over the channels.
        if len(cells) == 3:
            _count_row(own, samples, columns, cells, 3, table)
        elif len(cells) == 2:
            _count_row(own, samples, columns, cells, 2, table)
        else:
            _count_row(own, samples, columns, cells, len(cells), table)


@inline
def _count_row(
    labels: np.ndarray, samples: np.ndarray, columns: np.ndarray, cells: np.ndarray, channels: int, table: np.ndarray
) -> None:
    for x in range(len(labels)):
        region, column = np.uint32(labels[x] - 1), columns[x]
        if labels[x]:
            for channel in range(channels):
                table[region, channel, cells[channel, samples[column + np.uint64(channel)]]] += 1


@jit
def _cooccurrences(
    labels: np.ndarray,
    shape: tuple[int, ...],
    values: np.ndarray,
    cells: np.ndarray,
    bins: int,
    axes: int,
    table: np.ndarray,
    start: int,
    stop: int,
) -> None:
    depth, height, width = shape
    channels = len(cells)
    # A row's cells for one channel, and its neighbours' in each direction.
    own, others = np.empty(width, np.uint8), np.empty((6, width), np.uint8)
    for row in range(start, stop):
        z, y = divmod(row, height)
        first, plane = row * width, height * width
        steps = (-1, 1, -width * (y > 0), width * (y < height - 1), -plane * (z > 0), plane * (z < depth - 1))
        for channel in range(channels):
            samples, cell_of = values[channel:], cells[channel]
            for x in range(width):
                own[x] = cell_of[samples[np.uint64((first + x) * channels)]]
            for side in range(2 * axes):
                others[side, 0], others[side, -1] = own[0], own[-1]
                for x in range(side == 0, width - (side == 1)):
                    pixel = np.uint64(first + x + steps[side])
                    other = cell_of[samples[pixel * np.uint64(channels)]]
                    others[side, np.uint64(x)] = other if labels[pixel] else own[np.uint64(x)]
            _count_pairs(labels[first : first + width], own, others[: 2 * axes], bins, table, channel)


@inline
def _count_pairs(
    labels: np.ndarray, own: np.ndarray, others: np.ndarray, bins: int, table: np.ndarray, channel: int
) -> None:
    for x in range(len(labels)):
        if labels[x]:
            counts = table[np.uint32(labels[x] - 1), np.uint32(channel)]
            for side in range(len(others)):
                counts[np.uint64(own[x] * bins + others[side, x])] += 1


@jit
def _moments(
    labels: np.ndarray, shape: tuple[int, ...], values: np.ndarray, table: np.ndarray, start: int, stop: int
) -> None:
    first, channels = start * shape[2], table.shape[1]
    own, samples = labels[first : stop * shape[2]], values[first * channels :]
    if channels == 3:
        _sum_powers(own, samples, 3, table)
    else:
        _sum_powers(own, samples, channels, table)


@inline
def _sum_powers(labels: np.ndarray, samples: np.ndarray, channels: int, table: np.ndarray) -> None:
    for pixel in range(len(labels)):
        region = np.uint32(labels[pixel] - 1)
        if labels[pixel]:
            for channel in range(channels):
                tone = np.int64(samples[np.uint64(pixel * channels + channel)])
                table[region, channel, 0] += tone
                table[region, channel, 1] += tone * tone


@jit
def _interpolated(
    labels: np.ndarray,
    shape: tuple[int, ...],
    grid: np.ndarray,
    places: np.ndarray,
    blend: int,
    table: np.ndarray,
    start: int,
    stop: int,
) -> None:
    (depth, height, width), channels = shape, table.shape[2]
    cells, weights = np.empty(width, np.int32), np.empty(width, np.int32)
    for x in range(width):
        cells[x], weights[x] = divmod(places[depth + height + x], blend)
    line = np.empty(grid.shape[2] + channels, np.int32)  # the grid at this row, and a last cell that has no weight
    for row in range(start, stop):
        (z, z_weight), (y, y_weight) = divmod(places[row // height], blend), divmod(places[depth + row % height], blend)
        line.fill(0)
        for dz, dy in ((0, 0), (0, 1), (1, 0), (1, 1)):
            weight = np.int32((z_weight if dz else blend - z_weight) * (y_weight if dy else blend - y_weight))
            if weight:
                source = grid[z + dz, y + dy]
                for sample in range(len(source)):
                    line[sample] += weight * source[sample]
        own, pixels, right = labels[row * width : (row + 1) * width], 0, 0
        for x in range(width):  # a run of one label between the same two cells is added at once
            pixels, right = pixels + 1, right + weights[x]
            if x + 1 == width or own[x + 1] != own[x] or cells[x + 1] != cells[x]:
                if own[x]:
                    sums, both, left = table[own[x] - 1, 0], line[cells[x] * channels :], pixels * blend - right
                    for channel in range(channels):
                        sums[channel] += left * both[channel] + right * both[np.uint64(channels + channel)]
                pixels = right = 0
