"""From pixels to Ward's graph: the sums of each basin, and the borders between basins."""

from functools import partial

import numpy as np

from gpuseg.data.ward import INTENSITIES, LENGTH_BITS, PAIR, PLACE, SIZE, TOTALS, BasinGraph
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import fetch_add, flat, inline, inner, jit, tight, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for
from gpuseg.sequential.contraction import MISSING

BLOCK_PIXELS = 1 << 14  # whose edges between basins stay in the cache
ROWS_A_BASIN = {2: 5, 3: 24}  # by the number of axes; usually enough
SPREAD = np.uint64(0x2545F4914F6CDD1D)  # unsigned, since the compiler assumes that signed products never wrap


def graph(labels: np.ndarray, count: int, values: np.ndarray, edges: np.ndarray, faces: tuple[int, ...]) -> BasinGraph:
    return BasinGraph(sums_of(labels, count, values), *borders_of(labels, count, edges, faces))


@inner
def combine_rows(rows: np.ndarray, combined: np.ndarray, table: np.ndarray) -> int:
    """Write one row for each border of `rows` to `combined`, and count them. The two may be the same array.

    `table` is int32 scratch, of `table_length(len(rows))`.
    """
    slots = table_length(len(rows))
    for slot in range(slots):
        table[slot] = -1
    count = 0
    for row in range(len(rows)):
        pair, totals = rows[row, PAIR], rows[row, TOTALS]
        combined[np.uint64(count), PAIR] = pair  # a free slot leads here, so that the search needs one test
        combined[np.uint64(count), TOTALS] = 0
        slot = wide(np.uint64(pair) * SPREAD >> np.uint64(32)) & slots - 1
        place = min(np.uint32(table[np.uint64(slot)]), np.uint32(count))
        while combined[place, PAIR] != pair:
            slot = slot + 1 & slots - 1
            place = min(np.uint32(table[np.uint64(slot)]), np.uint32(count))
        table[np.uint64(slot)] = place
        combined[place, TOTALS] += totals
        count += place == count
    return count


@inline
def table_length(rows: int) -> int:
    """A sparse table is faster, for as long as it fits the cache."""
    length = 16
    while length < 2 * rows or length < min(8 * rows, 1 << 16):
        length *= 2
    return length


def sums_of(labels: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """Each thread takes some rows, and adds directly to a range of basins: those that start in its rows.

    The few rows in which it met other basins are visited again, with atomic additions.
    """
    lines = flat(labels).reshape(-1, labels.shape[2])
    sums = aligned((count + 1) * (INTENSITIES + values.shape[-1]), np.int64).reshape(count + 1, -1)
    sums[0] = 0
    spans = threads.spans(len(lines), threads.available(labels.size))
    bounds = np.maximum.accumulate([1, *(lines[stop - 1].max() + 1 for _, stop in spans[:-1]), count + 1]).tolist()
    shares = [(*span, bounds[part], bounds[part + 1]) for part, span in enumerate(spans)]
    is_mixed = np.zeros(len(lines), np.bool_)
    add = partial(_add_up, lines, labels.shape[1], flat(values), fields_for(values.shape[-1]), sums, is_mixed)
    threads.each(lambda share: add(*share, False), shares)
    if is_mixed.any():
        threads.each(lambda share: add(*share, True), shares)
    return sums


@tight
def _add_up(
    lines: np.ndarray,
    height: int,
    values: np.ndarray,
    fields: Fields,
    sums: np.ndarray,
    is_mixed: np.ndarray,
    start: int,
    stop: int,
    first_basin: int,
    stop_basin: int,
    again: bool,
) -> None:
    width = lines.shape[1]
    channels = len(fields) - 1
    cells = sums.reshape(-1)
    if not again:
        for cell in range(first_basin * sums.shape[1], stop_basin * sums.shape[1]):
            cells[np.uint64(cell)] = 0
    for line in range(start, stop):
        if again and not is_mixed[line]:
            continue
        z, y = divmod(line, height)
        labels = lines[line]
        samples = values[line * width * channels :]
        for x in range(width):
            row = wide(labels[x]) * (INTENSITIES + channels)
            if first_basin <= labels[x] < stop_basin:
                if not again:
                    for column, amount in ((SIZE, 1), (PLACE, z), (PLACE + 1, y), (PLACE + 2, x)):
                        cells[np.uint64(row + column)] += amount
                    for channel in range(channels):
                        cells[np.uint64(row + INTENSITIES + channel)] += samples[x * channels + channel]
            elif row and again:
                for column, amount in ((SIZE, 1), (PLACE, z), (PLACE + 1, y), (PLACE + 2, x)):
                    fetch_add(cells, row + column, amount)
                for channel in range(channels):
                    fetch_add(cells, row + INTENSITIES + channel, samples[x * channels + channel])
            elif row:
                is_mixed[line] = True


def borders_of(
    labels: np.ndarray, count: int, edges: np.ndarray, faces: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    dims = len(edges) // labels.size
    pictures = len(labels) if dims == 2 else 1
    steps = np.array([1, labels.shape[2], labels[0].size][:dims])
    capacity = ROWS_A_BASIN[dims] * count
    while True:
        rows = aligned(2 * capacity, np.int64).reshape(-1, 2)
        used = np.zeros(1, np.int64)
        totals = np.zeros(2 * pictures, np.int64)
        list_span = partial(_list, flat(labels), edges, steps, np.array(faces[::-1]), rows, used, totals)
        threads.split(list_span, labels.size, labels.size)
        if used[0] <= capacity:
            return rows[: used[0]], totals.reshape(-1, 2)
        capacity = int(used[0])


@jit
def _list(
    labels: np.ndarray,
    edges: np.ndarray,
    steps: np.ndarray,
    faces: np.ndarray,
    rows: np.ndarray,
    used: np.ndarray,
    totals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Append each block's borders to `rows` if they fit, and count them in `used` even if not."""
    dims = len(steps)
    picture_pixels = len(labels) // (len(totals) // 2)
    found = np.empty((dims * min(BLOCK_PIXELS, stop - start) + 1, 2), np.int64)
    table = np.empty(table_length(len(found)), np.int32)
    while start < stop:
        picture = start // picture_pixels
        end = min(start + BLOCK_PIXELS, stop, (picture + 1) * picture_pixels)
        count = 0
        for axis in range(dims):
            own = labels[start:end]
            others = labels[start + steps[axis] :]
            weights = edges[start * dims + axis :]
            face = faces[axis]
            for pixel in range(min(len(own), len(others))):  # with no branch, which each border would mispredict
                one = wide(own[pixel])
                other = wide(others[pixel])
                weight = wide(weights[np.uint64(pixel * dims)])
                found[np.uint64(count), PAIR] = min(one, other) << 32 | max(one, other)
                found[np.uint64(count), TOTALS] = (weight << LENGTH_BITS | 1) * face
                count += (one != other) & (weight != MISSING)
        count = combine_rows(found[:count], found, table)

        first = fetch_add(used, 0, count)
        total = 0
        for row in range(count):
            total += found[row, TOTALS]
            if first + count <= len(rows):
                rows[first + row, PAIR] = found[row, PAIR]
                rows[first + row, TOTALS] = found[row, TOTALS]
        fetch_add(totals, 2 * picture, total & (1 << LENGTH_BITS) - 1)
        fetch_add(totals, 2 * picture + 1, total >> LENGTH_BITS)
        start = end
