"""Weigh each edge by the whole gradient at its midpoint.

Threads take *blocks* of the picture, which stay in the cache. A block is copied with a margin into flat arrays, one
channel at a time, so every step is one loop that vectorises, whatever the number of axes and channels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.data.gradient_weights import LARGEST_ENERGY, RIDGE_SLOPE, SUBSTEPS, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import CACHE_LINE
from gpuseg.runtime.jit import flat, inline, inner, jit, prefetch
from gpuseg.runtime.jit.signatures import Fields, Steps
from gpuseg.runtime.jit.simd import fields_for, square_of_int16
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import MISSING, steps_of

BLOCK_PIXELS = {2: 1 << 14, 3: 1 << 15}  # by the number of axes
LONGEST_ROW = {2: 512, 3: 128}
ROWS_AHEAD = 3
NO_RIDGES = flat(np.empty(0, np.uint8))


class Box(NamedTuple):
    """A part of the picture. Tuples are along x, y and z."""

    starts: tuple
    sides: tuple


class Scratch(NamedTuple):
    """Flat copies of a block with its margin. Each row starts with `lead` zeros, so that loops may look back."""

    lead: int
    planes: np.ndarray  # int16: the channel itself, and two rows that the passes of the blur write in alternation
    present: np.ndarray  # int16 by direction: all bits set where a pixel has an edge
    slopes: np.ndarray  # int16 by direction: the difference between the pixel's two neighbours
    energies: np.ndarray  # int32 by direction: the greatest squared gradient in any channel so far


def reweighed(
    edges: np.ndarray, intensities: Intensities, weights: GradientWeights, ridges: np.ndarray | None
) -> np.ndarray:
    depth, height, width, channels = intensities.values.shape
    axes = len(steps_of(intensities.values.shape))
    row = _even_part(width, LONGEST_ROW[axes])
    slices = _even_part(depth, math.isqrt(BLOCK_PIXELS[axes] // row))
    rows = _even_part(height, BLOCK_PIXELS[axes] // (row * slices))
    blocks = -(-width // row) * -(-height // rows) * -(-depth // slices)
    picture = flat(intensities.values), NO_RIDGES if ridges is None else flat(ridges), (width, height, depth)
    arguments = *picture, (row, rows, slices), weights, edges, steps_of(intensities.values.shape), fields_for(channels)
    with stage("weights"):
        threads.split(lambda start, stop: _weigh_blocks(*arguments, start, stop), blocks, depth * height * width)
    return edges


def _even_part(length: int, most: int) -> int:
    return -(-length // -(-length // most))


@jit
def _weigh_blocks(
    values: np.ndarray,
    ridges: np.ndarray,
    shape: tuple,
    sides: tuple,
    weights: GradientWeights,
    edges: np.ndarray,
    steps: Steps,
    fields: Fields,
    start: int,
    stop: int,
) -> None:
    axes = len(steps)
    margins = weights.blurs[0] + 1, weights.blurs[1] + 1, weights.blurs[2] + 1
    widest = sides[0] + 2 * margins[0], sides[1] + 2 * margins[1], sides[2] + 2 * margins[2]
    lead = widest[0] * (widest[1] if axes == 3 else 1)
    length = min(widest[0], shape[0]) * min(widest[1], shape[1]) * min(widest[2], shape[2]) + 2 * lead
    scratch = Scratch(
        lead,
        np.zeros((3, length), np.int16),
        np.zeros((axes, length), np.int16),
        np.zeros((axes, length), np.int16),
        np.zeros((axes, length), np.int32),
    )
    columns, rows = -(-shape[0] // sides[0]), -(-shape[1] // sides[1])
    for index in range(start, stop):
        corner = index % columns * sides[0], index // columns % rows * sides[1], index // (columns * rows) * sides[2]
        block = _within(shape, corner, sides, (0, 0, 0))
        padded = _within(shape, corner, sides, margins)
        # Other threads reweigh the margin meanwhile. That never changes which edges are missing, nor a kept zero.
        is_flat = _load_edges(scratch, edges, shape, padded, steps)
        if is_flat and weights.keeps_zeros:
            continue
        for channel in range(len(fields) - 1):
            _load_channel(scratch, values[channel:], shape, padded, fields)
            _add_channel(scratch, padded.sides, weights, steps)
        if len(ridges):
            _add_ridges(scratch, ridges, shape, padded, steps)
        _store(scratch, edges, shape, block, padded, weights.keeps_zeros, steps)


@inline
def _within(shape: tuple, corner: tuple, sides: tuple, margins: tuple) -> Box:
    x, y, z = max(corner[0] - margins[0], 0), max(corner[1] - margins[1], 0), max(corner[2] - margins[2], 0)
    width = min(corner[0] + sides[0] + margins[0], shape[0]) - x
    height = min(corner[1] + sides[1] + margins[1], shape[1]) - y
    depth = min(corner[2] + sides[2] + margins[2], shape[2]) - z
    return Box((x, y, z), (width, height, depth))


@inline
def _row_start(shape: tuple, box: Box, y: int, z: int) -> int:
    """The first pixel of one of the box's rows, in the picture."""
    return ((box.starts[2] + z) * shape[1] + box.starts[1] + y) * shape[0] + box.starts[0]


@inline
def _fetch_ahead(array: np.ndarray, shape: tuple, box: Box, y: int, z: int, per_pixel: int) -> None:
    start = _row_start(shape, box, y + ROWS_AHEAD, z) * per_pixel
    for i in range(start, start + box.sides[0] * per_pixel, CACHE_LINE // array.itemsize):
        prefetch(array, i)


@inline
def _stride(sides: tuple, direction: int) -> int:
    return 1 if direction == 0 else sides[0] if direction == 1 else sides[0] * sides[1]


@inner
def _load_edges(scratch: Scratch, edges: np.ndarray, shape: tuple, box: Box, steps: tuple) -> bool:
    """Note which edges lie within the box, clear the energies, and say whether all its edges join equal pixels."""
    width, height, depth = box.sides
    axes = len(steps)
    differences = np.uint16(0)
    for z in range(depth):
        for y in range(height):
            _fetch_ahead(edges, shape, box, y, z, axes)
            row = edges[_row_start(shape, box, y, z) * axes :]
            first = scratch.lead + (z * height + y) * width
            for x in range(width):  # all directions at once, since a loop that skips edges does not vectorise
                for direction in range(axes):
                    edge = row[x * axes + direction]
                    differences = np.uint16(differences | edge)
                    scratch.present[direction][first:][x] = 0 if edge >= MISSING else -1
            for direction in range(axes):
                present = scratch.present[direction][first:]
                energies = scratch.energies[direction][first:]
                leaves = (direction == 1 and y == height - 1) or (direction == 2 and z == depth - 1)
                for x in range(width if leaves else 0):
                    present[x] = 0
                for x in range(width):
                    energies[x] = 0
            scratch.present[0, first + width - 1] = 0
    return differences % MISSING == 0


@inner
def _load_channel(scratch: Scratch, values: np.ndarray, shape: tuple, box: Box, fields: Fields) -> None:
    width, height, depth = box.sides
    channels = len(fields) - 1
    for z in range(depth):
        for y in range(height):
            _fetch_ahead(values, shape, box, y, z, channels)
            source = values[_row_start(shape, box, y, z) * channels :]
            target = scratch.planes[0][scratch.lead + (z * height + y) * width :]
            for x in range(width):
                target[x] = source[np.uint64(x * channels)] * SUBSTEPS


@inner
def _add_channel(scratch: Scratch, sides: tuple, weights: GradientWeights, steps: tuple) -> None:
    """Blur the loaded channel, and raise each edge's energy to this channel's."""
    axes = len(steps)
    lead = scratch.lead
    count = sides[0] * sides[1] * sides[2]
    latest = 0
    for direction in range(axes):
        stride = _stride(sides, direction)
        present = scratch.present[direction][lead - stride :]
        for _ in range(weights.blurs[direction]):
            source = scratch.planes[latest][lead - stride :]
            latest = latest % 2 + 1
            _blur(source, present, stride, count, scratch.planes[latest][lead:])
    sharp, blurred = scratch.planes[0], scratch.planes[latest]
    for direction in range(axes):
        stride = _stride(sides, direction)
        slopes = scratch.slopes[direction][lead:]
        _slopes(blurred[lead - stride :], scratch.present[direction][lead - stride :], stride, count, slopes)
    for direction in range(axes):
        across = scratch.slopes[(direction + 1) % axes][lead:]
        beyond = scratch.slopes[(direction + 2) % axes][lead:]
        energies = scratch.energies[direction][lead:]
        _raise_energies(sharp[lead:], blurred[lead:], across, beyond, _stride(sides, direction), count, energies, steps)


@inline
def _blur(before: np.ndarray, present_before: np.ndarray, stride: int, count: int, result: np.ndarray) -> None:
    """A neighbour that is missing counts as the pixel itself. `before` starts a stride early."""
    here = before[stride:]
    after = before[2 * stride :]
    present = present_before[stride:]
    for i in range(count):
        bend = ((after[i] - here[i]) & present[i]) - ((here[i] - before[i]) & present_before[i])
        result[i] = here[i] + (np.int16(bend + 2) >> 2)


@inline
def _slopes(before: np.ndarray, present_before: np.ndarray, stride: int, count: int, result: np.ndarray) -> None:
    here = before[stride:]
    after = before[2 * stride :]
    present = present_before[stride:]
    for i in range(count):
        result[i] = ((after[i] - here[i]) & present[i]) + ((here[i] - before[i]) & present_before[i])


@inline
def _square(term: Any) -> int:
    return int(square_of_int16(np.int16(term)))


@inline
def _raise_energies(
    sharp: np.ndarray,
    blurred: np.ndarray,
    across: np.ndarray,
    beyond: np.ndarray,
    stride: int,
    count: int,
    energies: np.ndarray,
    steps: Steps,
) -> None:
    """Each term is four times a slope. `across` and `beyond` are the slopes along the other axes."""
    sharp_there = sharp[stride:]
    blurred_there = blurred[stride:]
    across_there = across[stride:]
    beyond_there = beyond[stride:]
    for i in range(count):
        along = _distance(blurred[i], blurred_there[i])
        energy = np.int32(_square(4 * along) + _square(across[i] + across_there[i]))
        if len(steps) == 3:
            energy = np.int32(energy + _square(beyond[i] + beyond_there[i]))
        excess = max(np.int16(4 * _distance(sharp[i], sharp_there[i]) - 6 * along), np.int16(0))
        energies[i] = max(energies[i], np.int32(energy + min(np.int32(_square(excess)), energy)))


@inline
def _distance(one: np.int16, other: np.int16) -> np.int16:
    return np.int16(max(one, other) - min(one, other))


@inner
def _add_ridges(scratch: Scratch, ridges: np.ndarray, shape: tuple, box: Box, steps: tuple) -> None:
    width, height, depth = box.sides
    _load_channel(scratch, ridges, shape, box, (0, 0))
    here = scratch.planes[0][scratch.lead :]
    for direction in range(len(steps)):
        there = here[_stride(box.sides, direction) :]
        energies = scratch.energies[direction][scratch.lead :]
        for i in range(width * height * depth):
            energies[i] = max(energies[i], _square((here[i] + there[i]) * RIDGE_SLOPE // (2 * SUBSTEPS)))


@inline
def weight_of(energy: int) -> int:
    """The whole part of the fourth root of 16 × `energy`."""
    held = min(np.int32(energy), np.int32(LARGEST_ENERGY))
    nearest = np.int32(np.sqrt(np.sqrt(np.float32(held) * np.float32(16))) + np.float32(0.5))
    square = np.uint32(nearest * nearest)
    return int(nearest - (np.uint32(square * square) > np.uint32(16 * held)))


@inner
def _store(
    scratch: Scratch, edges: np.ndarray, shape: tuple, block: Box, padded: Box, keeps_zeros: bool, steps: tuple
) -> None:
    axes = len(steps)
    width, height, depth = block.sides
    left = block.starts[0] - padded.starts[0]
    top = block.starts[1] - padded.starts[1]
    front = block.starts[2] - padded.starts[2]
    least = np.uint16(keeps_zeros)
    found = scratch.slopes
    for z in range(depth):
        for y in range(height):
            first = scratch.lead + ((front + z) * padded.sides[1] + top + y) * padded.sides[0] + left
            for direction in range(axes):
                energies = scratch.energies[direction][first:]
                weights = found[direction][scratch.lead :]
                for x in range(width):
                    weights[x] = weight_of(energies[x])
            row = edges[_row_start(shape, block, y, z) * axes :]
            for x in range(width):
                for direction in range(axes):
                    old = row[x * axes + direction]
                    new = np.uint16(found[direction][scratch.lead :][x])
                    # A choice between the old and the new would become a masked store, which AVX2 lacks for 16 bits.
                    weight = np.uint16(max(new, least) * (old >= least))
                    row[x * axes + direction] = max(weight, np.uint16(old & MISSING))
