"""Each region's histograms, co-occurrence matrices and moments, as int64 host arrays with rows from label 1."""

from collections.abc import Callable

import numpy as np

from gpuseg.backends.cpu.changes import run_ends
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit

BLOCK_PIXELS = 2048
POWERS = np.arange(256, dtype=np.int64) ** 2 << 32 | np.arange(256)  # an intensity's square, and itself


def histograms(
    labels: np.ndarray, count: int, values: np.ndarray, cells: np.ndarray, bins: int, factor: int = 1
) -> np.ndarray:
    """(regions, channels, bins). `cells` maps intensities in the first channels of `values`, which may be a grid."""
    arguments = flat(values), values.shape, cells, factor
    return _summed(_histograms, labels, (count, len(cells), bins), *arguments)


def cooccurrences(
    labels: np.ndarray, count: int, values: np.ndarray, cells: np.ndarray, bins: int, axes: int
) -> np.ndarray:
    """(regions, channels, bins²): each pixel's cell with that of both neighbours along the last `axes` axes."""
    return _summed(_cooccurrences, labels, (count, len(cells), bins * bins), flat(values), cells, bins, axes)


def moments(labels: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """(regions, channels, 2): the sums of the intensities and of their squares."""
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
    """A run of one label and one cell is counted at once, as each addition would wait for the last."""
    _, height, width = shape
    columns = np.empty(width, np.uint64)
    keys = np.empty(width, np.uint32)
    unlike = np.empty(width + 64, np.uint16)
    found = np.empty(width, np.uint32)
    row_cells = np.empty((len(cells), width), np.uint8)
    last_line = -1
    for x in range(width):
        columns[x] = x // factor * grid[3]
    for row in range(start, stop):
        own = labels[row * width :]
        line = row // height // factor * grid[1] + row % height // factor
        for channel in range(len(cells)):
            samples = values[line * grid[2] * grid[3] + channel :]
            cell_of = cells[channel]
            own_cells = row_cells[channel]
            for x in range(width if line != last_line else 0):
                own_cells[x] = cell_of[samples[columns[x]]]
            for x in range(width):
                keys[x] = own[x] << 8 | own_cells[x]  # MAX_BASINS leaves these bits free
            last = -1
            for end in found[: run_ends(keys, unlike, found)]:
                if keys[end] >> 8:
                    table[np.uint32((keys[end] >> 8) - 1), channel, np.uint8(keys[end])] += end - last
                last = end
        last_line = line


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
        first = row * width
        plane = height * width
        steps = (-1, 1, -width * (y > 0), width * (y < height - 1), -plane * (z > 0), plane * (z < depth - 1))
        for channel in range(channels):
            samples = values[channel:]
            cell_of = cells[channel]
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
    channels = table.shape[1]
    end = stop * shape[2]
    unlike = np.empty(BLOCK_PIXELS + 64, np.uint16)
    found = np.empty(BLOCK_PIXELS, np.uint32)
    running = np.empty(BLOCK_PIXELS, np.int64)  # the sums of POWERS from the start of the block
    for first in range(start * shape[2], end, BLOCK_PIXELS):
        own = labels[first : min(first + BLOCK_PIXELS, end)]
        lasts = found[: run_ends(own, unlike, found)]
        for channel in range(channels):
            samples = values[first * channels + channel :]
            total = 0
            before = 0
            for x in range(len(own)):
                running[x] = total = total + POWERS[samples[np.uint64(x * channels)]]
            for last in lasts:
                region = own[last]
                both = running[last] - before
                before = running[last]
                if region:
                    table[np.uint32(region - 1), channel, 0] += both & 0xFFFFFFFF
                    table[np.uint32(region - 1), channel, 1] += both >> 32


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
    depth, height, width = shape
    channels = table.shape[2]
    cells = np.empty(width, np.int32)
    weights = np.empty(width, np.int32)
    for x in range(width):
        cells[x], weights[x] = divmod(places[depth + height + x], blend)
    line = np.empty(grid.shape[2] + channels, np.int32)  # the grid at this row, and a last cell that has no weight
    for row in range(start, stop):
        z, z_weight = divmod(places[row // height], blend)
        y, y_weight = divmod(places[depth + row % height], blend)
        line.fill(0)
        for dz, dy in ((0, 0), (0, 1), (1, 0), (1, 1)):
            weight = np.int32((z_weight if dz else blend - z_weight) * (y_weight if dy else blend - y_weight))
            if weight:
                source = grid[z + dz, y + dy]
                for sample in range(len(source)):
                    line[sample] += weight * source[sample]
        own = labels[row * width : (row + 1) * width]
        pixels = 0
        right = 0
        for x in range(width):  # a run of one label between the same two cells is added at once
            pixels += 1
            right += weights[x]
            if x + 1 == width or own[x + 1] != own[x] or cells[x + 1] != cells[x]:
                if own[x]:
                    sums = table[own[x] - 1, 0]
                    both = line[cells[x] * channels :]
                    left = pixels * blend - right
                    for channel in range(channels):
                        sums[channel] += left * both[channel] + right * both[np.uint64(channels + channel)]
                pixels = right = 0
