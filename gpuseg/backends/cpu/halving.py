"""A picture at half its resolution, and labels brought back from there.

`strides` holds 2 for each of the three axes that is halved, and otherwise 1. The *anchors* are the pixels whose
coordinates are multiples of the strides.
"""

from functools import partial

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for
from gpuseg.sequential.contraction import MISSING


def halve(values: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    """The anchors' intensities after a blur by 1, 2, 1 along each halved axis, rounded half up. The border repeats."""
    *shape, channels = values.shape
    halved = np.empty((*(-(-length // stride) for length, stride in zip(shape, strides, strict=True)), channels), "u1")
    arguments = flat(values), values.shape, strides, fields_for(channels), halved
    threads.split(lambda *span: _halve(*arguments, *span), halved.shape[0] * halved.shape[1], values.size // 16)
    return halved


def enlarge(labels: np.ndarray, edges: np.ndarray, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Labels of `shape` from those of its anchors, such that connected regions stay connected.

    Each other pixel takes the label across its lightest edge that leads towards an anchor. Ties go to z, then y, then
    x, and backwards before forwards.
    """
    enlarged = np.empty(shape, np.int32)
    for odd_axes in range(strides[:2].count(2) + 1):  # each kind of row reads those of the kind before
        fill = partial(_enlarge, labels, edges, strides, odd_axes, enlarged)
        threads.split(fill, shape[0] * shape[1], enlarged.size // 8)
    return enlarged


@jit
def _halve(
    values: np.ndarray, shape: tuple, strides: tuple, fields: Fields, halved: np.ndarray, start: int, stop: int
) -> None:
    depth, height, width, _ = shape
    channels = len(fields) - 1
    length = width * channels
    reach = strides[0] - 1, strides[1] - 1, strides[2] - 1
    padded = np.empty(length + 2 * channels, np.uint16)
    blurred = np.empty(length, np.uint8)
    sums = padded[channels:]
    before = padded[(1 - reach[2]) * channels :]
    after = padded[(1 + reach[2]) * channels :]
    shift = np.uint16(2 * (reach[0] + reach[1] + 1))
    for row in range(start, stop):
        z, y = divmod(row, halved.shape[1])
        padded.fill(0)
        for dz in range(-reach[0], reach[0] + 1):
            for dy in range(-reach[1], reach[1] + 1):
                plane = min(max(z * strides[0] + dz, 0), depth - 1)
                line = min(max(y * strides[1] + dy, 0), height - 1)
                source = values[(plane * height + line) * length :]
                weight = np.uint16(1 << reach[0] - abs(dz) + reach[1] - abs(dy))
                for i in range(length):
                    sums[i] += weight * source[i]
        for channel in range(channels):
            padded[channel], sums[length + channel] = sums[channel], sums[length - channels + channel]
        for i in range(length):
            blurred[i] = np.uint16(before[i] + 2 * sums[i] + after[i] + (1 << shift >> 1)) >> shift
        target = halved[z, y].reshape(-1)
        for x in range(halved.shape[2]):
            for channel in range(channels):
                target[np.uint64(x * channels + channel)] = blurred[np.uint64(x * strides[2] * channels + channel)]


@jit
def _enlarge(
    labels: np.ndarray, edges: np.ndarray, strides: tuple, odd_axes: int, enlarged: np.ndarray, start: int, stop: int
) -> None:
    """Fill the rows that lie off the anchors along `odd_axes` of z and y."""
    depth, height, width = enlarged.shape
    dims = len(edges) // enlarged.size
    pixels = enlarged.reshape(-1)
    lightest = np.empty(width, np.uint16)
    for row in range(start, stop):
        z, y = divmod(row, height)
        if z % strides[0] + y % strides[1] != odd_axes:
            continue
        first = row * width
        own = enlarged[z, y]
        lightest.fill(MISSING)
        if odd_axes == 0:
            anchors = labels[z // strides[0], y // strides[1]]
            for x in range(len(anchors)):
                own[np.uint64(x * strides[2])] = anchors[x]
        for direction, odd, last, step in (
            (2, z % strides[0], z + 1 == depth, height * width),
            (1, y % strides[1], y + 1 == height, width),
        ):
            for side in range(odd * (2 - last)):
                weights = edges[(first + (side - 1) * step) * dims + direction :]
                others = pixels[first + (2 * side - 1) * step :]
                if dims == 2:  # a constant lets the compiler use vectors
                    _offer(own, lightest, others, weights, 2)
                else:
                    _offer(own, lightest, others, weights, 3)
        weights = edges[first * dims :]
        for x in range(1, width if strides[2] == 2 else 0, 2):
            at = np.uint64(x)
            back, forth = weights[np.uint64((x - 1) * dims)], weights[np.uint64(x * dims)]
            # The edge past the last pixel is MISSING, and so never the lighter.
            own[at] = own[np.uint64(x + (min(back, forth) < lightest[at]) * (2 * (forth < back) - 1))]


@inline
def _offer(own: np.ndarray, lightest: np.ndarray, others: np.ndarray, weights: np.ndarray, dims: int) -> None:
    for x in range(len(own)):
        weight = weights[x * dims]
        held = own[x]
        other = others[x]
        own[x] = other if weight < lightest[x] else held
        lightest[x] = min(weight, lightest[x])
