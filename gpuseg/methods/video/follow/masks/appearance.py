"""What a superpixel looks like, as a vector, and its distance from the nearest of some remembered examples."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuseg.methods.video.follow.masks.describing import Description
from gpuseg.runtime.jit import jit

CHROMA = 2.5  # its weight beside luma
TEXTURE = 2.5  # likewise
SURROUNDINGS = 0.7  # the weight of the neighbours' mean colour and texture, and again of those further out
SURROUNDING_STEPS = 6  # from neighbour to neighbour, for the latter
FEATURE_SPREAD = 90.0  # intensities; features are scaled to this standard deviation in the first marked frame
DISPLACEMENT = 1.75  # intensities for each superpixel's width by which an example lay elsewhere on its object,
FARTHEST = 60.0  # up to this many
ALIKE = 10.0  # intensities; distances below this are noise
UNROLLED = 4  # vectors are padded to a multiple of this length
TILE = 128  # vectors that are compared with an example at once


class Units(NamedTuple):
    """They are fixed at the first marked frame, so that vectors of any two frames can be compared."""

    ranges: np.ndarray
    feature_gain: float


class Examples(NamedTuple):
    vectors: np.ndarray  # float32
    offsets: np.ndarray  # float32: from the centre of the object that they are examples for


def units_of(frame: Description) -> Units:
    spread = np.sqrt(frame.features.var(axis=0, dtype=np.float64).sum()) if frame.features.size else 0.0
    return Units(frame.ranges, float(FEATURE_SPREAD / spread) if spread else 0.0)


def colours_of(frame: Description, units: Units) -> np.ndarray:
    """Luma, two chromas and texture, weighed for comparing."""
    low, high = frame.ranges
    first_low, first_high = units.ranges
    span = np.where(first_high > first_low, first_high - first_low, np.inf)
    red, green, blue = ((frame.colour * (high - low) + 255 * (low - first_low)) / span).T
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    texture = frame.texture * np.mean((high - low) / span)
    return np.stack([luma, CHROMA * 0.564 * (blue - luma), CHROMA * 0.713 * (red - luma), TEXTURE * texture], axis=1)


def vectors_of(frame: Description, colours: np.ndarray, border_shares: csr_array, units: Units) -> np.ndarray:
    """`border_shares` holds each neighbour's share of a superpixel's outline."""
    near = far = border_shares @ colours
    for _ in range(SURROUNDING_STEPS):
        far = border_shares @ far
    padding = np.zeros((len(colours), -frame.features.shape[1] % UNROLLED))
    parts = colours, SURROUNDINGS * near, SURROUNDINGS * far, units.feature_gain * frame.features, padding
    return np.hstack(parts, dtype=np.float32)


def sampled(vectors: np.ndarray, offsets: np.ndarray, rows: np.ndarray, most: int) -> Examples:
    """These `rows`, or `most` of them at even steps."""
    if len(rows) > most:
        rows = rows[np.arange(most) * len(rows) // most]
    return Examples(vectors[rows], offsets[rows].astype(np.float32))


def nearest(wanted: Examples, among: list[Examples], by_place: bool = True) -> np.ndarray:
    """The squared distance from each of `wanted` to the nearest of all the others; infinite if there are none."""
    least = np.full(len(wanted.vectors), np.inf, np.float32)
    for examples in among:
        _lower(*wanted, *examples, np.float32(DISPLACEMENT**2), np.float32(FARTHEST**2 * by_place), least)
    return least


@jit
def _lower(
    vectors: np.ndarray,
    offsets: np.ndarray,
    examples: np.ndarray,
    example_offsets: np.ndarray,
    displacement: np.float32,
    farthest: np.float32,
    least: np.ndarray,
) -> None:
    """Each lane of a vector instruction has a sum of its own, so the result is the same on any processor."""
    length = vectors.shape[1]
    tile = np.zeros((length + 3, TILE), np.float32)
    distances = np.empty(TILE, np.float32)
    for start in range(0, len(vectors), TILE):
        count = min(TILE, len(vectors) - start)
        lanes = (count + 31) // 32 * 32
        for lane in range(count):
            for column in range(length):
                tile[column, lane] = vectors[start + lane, column]
            for axis in range(3):
                tile[length + axis, lane] = offsets[start + lane, axis]
        own_least = least[start : start + count]
        zs, ys, xs = tile[length], tile[length + 1], tile[length + 2]
        for example in range(len(examples)):
            z, y, x = example_offsets[example, 0], example_offsets[example, 1], example_offsets[example, 2]
            for lane in range(lanes):
                apart = (zs[lane] - z) ** 2 + (ys[lane] - y) ** 2 + (xs[lane] - x) ** 2
                distances[lane] = min(displacement * apart, farthest)
            for column in range(0, length, UNROLLED):
                first, second, third, fourth = tile[column], tile[column + 1], tile[column + 2], tile[column + 3]
                a, b = examples[example, column], examples[example, column + 1]
                c, d = examples[example, column + 2], examples[example, column + 3]
                for lane in range(lanes):
                    pair = (first[lane] - a) ** 2 + (second[lane] - b) ** 2
                    distances[lane] += pair + ((third[lane] - c) ** 2 + (fourth[lane] - d) ** 2)
            for lane in range(count):
                own_least[lane] = min(own_least[lane], distances[lane])
