"""Fixed-point gradients on a reduced grid.

Planes are uint16 (channels, depth, height, width). A cell holds 1 + 128 · intensity, or 0 if all its pixels are masked.
"""

import math

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, flat_mask, inline, jit, wide


def shrink(values: np.ndarray, mask: np.ndarray | None, factors: tuple[int, int, int]) -> np.ndarray:
    """The planes of the means of the unmasked pixels in blocks of `factors` along z, y and x."""
    *shape, channels = values.shape
    planes = np.empty(
        (channels, *(-(-length // factor) for length, factor in zip(shape, factors, strict=True))), np.uint16
    )
    arguments = flat(values), flat_mask(mask), values.shape, factors, planes
    threads.split(lambda *span: _shrink(*arguments, *span), math.prod(planes.shape[1:3]), values.size)
    return planes


def blur(planes: np.ndarray, taps: np.ndarray, axis: int) -> np.ndarray:
    """Each cell's rounded mean, weighted by `taps`, of the unmasked cells along `axis` of the planes."""
    blurred = np.empty_like(planes)
    rows = planes.reshape(-1, planes.shape[3])
    target = blurred.reshape(-1, planes.shape[3])
    step = 0 if axis == 3 else math.prod(planes.shape[axis + 1 : 3])
    work = planes.size * (8 + np.count_nonzero(taps)) // 32
    threads.split(lambda *span: _blur(rows, taps, step, planes.shape[axis], target, *span), len(rows), int(work))
    return blurred


def variation(planes: np.ndarray) -> np.ndarray:
    """int64 (3, 2). For z, y and x: the squared differences of unmasked cells two apart, and the number of pairs."""
    rows = math.prod(planes.shape[1:3])
    return np.sum(threads.split(lambda *span: _variation(planes, *span), rows, planes.size // 4), axis=0)


def describe(
    fine: np.ndarray, coarse: np.ndarray, weights: np.ndarray, stretches: np.ndarray, gains: tuple[float, float]
) -> np.ndarray:
    """uint8 (depth, height, width, 3): the fine gradient's strength, its direction of eight, and the coarse strength.

    A strength is √(gain · √energy), and the energy sums the channels' squared central differences by `weights`.
    The differences along z, y and x are first multiplied by `stretches`, which has a row for each of the two planes.
    """
    cues = np.empty((*fine.shape[1:], 3), np.uint8)
    rows = math.prod(fine.shape[1:3])
    threads.split(lambda *span: _describe(fine, coarse, weights, stretches, gains, cues, *span), rows, fine.size)
    return cues


@jit
def _shrink(
    values: np.ndarray,
    mask: np.ndarray,
    shape: tuple[int, ...],
    factors: tuple[int, ...],
    planes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    depth, height, width, channels = shape
    cells = planes.shape[3]
    z_factor, y_factor, factor = factors
    sums = np.empty(cells * factor * channels, np.uint32)
    counts = np.empty(cells * factor, np.uint32)
    cell_sums = np.empty(cells, np.int32)
    cell_counts = np.empty(cells, np.int32)
    for row in range(start, stop):
        cell_z, cell_y = divmod(row, planes.shape[2])
        sums.fill(0)
        counts.fill(0)
        for z in range(cell_z * z_factor, min((cell_z + 1) * z_factor, depth)):
            for y in range(cell_y * y_factor, min((cell_y + 1) * y_factor, height)):
                first = (z * height + y) * width
                line = values[first * channels : (first + width) * channels]
                _add_row(line, mask[first : first + width], channels, sums, counts[:width])
        _add_columns(counts, 1, factor, cell_counts)
        for channel in range(channels):
            _add_columns(sums[channel:], channels, factor, cell_sums)
            target = planes[channel, cell_z, cell_y]
            for x in range(cells):
                mean = _rounded_ratio(np.int32(128 * cell_sums[x]), cell_counts[x])
                target[x] = 1 + mean if cell_counts[x] else 0


@inline
def _add_columns(columns: np.ndarray, stride: int, factor: int, sums: np.ndarray) -> None:
    for x in range(len(sums)):
        sums[x] = 0
    for offset in range(factor):
        for x in range(len(sums)):
            sums[x] += columns[np.uint64((x * factor + offset) * stride)]


@inline
def _rounded_ratio(total: np.int32, count: np.int32) -> np.int32:
    """In floats, which divide several at once, and are exact for numbers of this size."""
    return np.int32(np.float64(np.int32(total + (count >> 1))) / np.float64(max(count, np.int32(1))))


@inline
def _add_row(values: np.ndarray, mask: np.ndarray, channels: int, sums: np.ndarray, counts: np.ndarray) -> None:
    if len(mask) == 0:
        for sample in range(len(values)):
            sums[sample] += values[sample]
        for x in range(len(counts)):
            counts[x] += 1
    for x in range(len(mask)):
        if mask[x]:
            counts[x] += 1
            for channel in range(channels):
                sums[x * channels + channel] += values[x * channels + channel]


@jit
def _blur(
    rows: np.ndarray, taps: np.ndarray, step: int, length: int, target: np.ndarray, start: int, stop: int
) -> None:
    """Taps are `step` rows apart or, if that is 0, one cell apart along the row."""
    width = rows.shape[1]
    radius = len(taps) // 2
    sums = np.empty(width, np.int32)
    weights = np.empty(width, np.int32)
    for row in range(start, stop):
        sums.fill(0)
        weights.fill(0)
        for offset in range(-radius, radius + 1):
            tap = taps[offset + radius]
            if tap and step and 0 <= row // step % length + offset < length:
                _add_tap(rows[row + offset * step], tap, sums, weights)
            elif tap and not step and abs(offset) < width:
                left = max(-offset, 0)
                _add_tap(rows[row, left + offset : width + min(offset, 0)], tap, sums[left:], weights[left:])
        own = rows[row]
        blurred = target[row]
        for x in range(width):
            mean = _rounded_ratio(sums[x], weights[x])
            blurred[x] = mean if own[x] else np.int32(0)


@inline
def _add_tap(cells: np.ndarray, tap: int, sums: np.ndarray, weights: np.ndarray) -> None:
    for x in range(len(cells)):
        sums[x] += tap * np.int32(cells[x])
        weights[x] += tap * np.int32(cells[x] != 0)


@jit
def _variation(planes: np.ndarray, start: int, stop: int) -> np.ndarray:
    channels, depth, height, _ = planes.shape
    sums = np.zeros((3, 2), np.int64)
    for row in range(start, stop):
        z, y = divmod(row, height)
        for axis, (dz, dy, dx) in enumerate(((2, 0, 0), (0, 2, 0), (0, 0, 2))):
            for channel in range(channels if z + dz < depth and y + dy < height else 0):
                own = planes[channel, z, y]
                others = planes[channel, z + dz, y + dy, dx:]
                squares = 0
                pairs = 0
                for x in range(len(others)):
                    paired = (own[x] != 0) & (others[x] != 0)
                    difference = np.int32(others[x]) - np.int32(own[x])
                    squares += wide(np.int32(paired * difference * difference))
                    pairs += paired
                sums[axis, 0] += squares
                sums[axis, 1] += pairs * (channel == 0)
    return sums


@jit
def _describe(
    fine: np.ndarray,
    coarse: np.ndarray,
    weights: np.ndarray,
    stretches: np.ndarray,
    gains: tuple[float, float],
    cues: np.ndarray,
    start: int,
    stop: int,
) -> None:
    # These whole numbers stay below 2⁵³, so they are exact as floats, which the processor multiplies faster.
    tensor = np.empty((3, fine.shape[3]))
    energy, along, across = tensor[0], tensor[1], tensor[2]
    padded = np.zeros(fine.shape[3] + 2, np.uint16)
    packed = np.empty(fine.shape[3], np.int32)
    for row in range(start, stop):
        z, y = divmod(row, fine.shape[2])
        _structure(coarse, weights, stretches[1], z, y, padded, energy, along, across)
        for x in range(len(energy)):
            packed[x] = _strength(energy[x], gains[1]) << 16
        _structure(fine, weights, stretches[0], z, y, padded, energy, along, across)
        for x in range(len(energy)):
            packed[x] |= _strength(energy[x], gains[0]) | _direction(along[x], across[x]) << 8
        target = cues[z, y]
        for x in range(len(energy)):  # apart, since the loops above are vectorized only if they write in order
            target[x, 0], target[x, 1], target[x, 2] = packed[x] & 255, packed[x] >> 8 & 255, packed[x] >> 16


@inline
def _structure(
    planes: np.ndarray,
    weights: np.ndarray,
    stretches: np.ndarray,
    z: int,
    y: int,
    padded: np.ndarray,
    energy: np.ndarray,
    along: np.ndarray,
    across: np.ndarray,
) -> None:
    """One row's sums of dx² + dy² + dz², dx² − dy² and 2·dx·dy."""
    channels, depth, height, width = planes.shape
    z_stretch, y_stretch, x_stretch = float(stretches[0]), float(stretches[1]), float(stretches[2])
    for x in range(width):
        energy[x] = along[x] = across[x] = 0.0
    for channel in range(channels):
        own = planes[channel, z, y]
        weight = float(weights[channel])
        above, below = planes[channel, z, max(y - 1, 0)], planes[channel, z, min(y + 1, height - 1)]
        front, back = planes[channel, max(z - 1, 0), y], planes[channel, min(z + 1, depth - 1), y]
        for x in range(width):
            padded[x + 1] = own[x]
        for x in range(width):
            dx = x_stretch * _difference(padded[x], own[x], padded[x + 2])
            dy = y_stretch * _difference(above[x], own[x], below[x])
            energy[x] += weight * (dx * dx + dy * dy)
            along[x] += weight * (dx * dx - dy * dy)
            across[x] += weight * 2 * dx * dy
        for x in range(width if depth > 1 else 0):
            energy[x] += weight * (z_stretch * _difference(front[x], own[x], back[x])) ** 2


@inline
def _difference(before: int, own: int, after: int) -> float:
    """A missing or masked neighbour counts as the cell itself."""
    return float(np.int32(np.int32(after if after else own) - np.int32(before if before else own)))


@inline
def _strength(energy: float, gain: float) -> np.int32:
    return np.int32(min(math.sqrt(math.sqrt(energy) * gain) + 0.5, 255.0))


@inline
def _direction(along: float, across: float) -> int:
    """The octant of the doubled angle, with 5/12 for tan 22.5°."""
    straight = 12 * abs(across) < 5 * abs(along)
    diagonal = 12 * abs(along) < 5 * abs(across)
    between = 4 + (along > 0) + 2 * (across > 0)
    return straight * (along > 0) + diagonal * (2 + (across > 0)) + (not (straight | diagonal)) * between
