"""What a superpixel looks like, as a vector, and its distance from the nearest of some remembered examples."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuseg.methods.video.follow.masks.describing import Description
from gpuseg.runtime import threads
from gpuseg.runtime.jit import inline, jit

CHROMA = 2.5  # its weight beside luma
TEXTURE = 2.5  # likewise
SURROUNDINGS = 0.7  # the weight of the neighbours' mean colour and texture, and again of those further out
SURROUNDING_STEPS = 6  # from neighbour to neighbour, for the latter
FEATURE_SPREAD = 90.0  # intensities; features are scaled to this standard deviation in the first marked frame
DISPLACEMENT = 1.75  # intensities for each superpixel's width by which an example lay elsewhere on its object,
FARTHEST = 60.0  # up to this many
ALIKE = 10.0  # intensities; distances below this are noise
UNROLLED = 4  # vectors are padded to a multiple of this length
TILE = 64  # vectors that are compared with an example at once
PRODUCTS_PER_PIXEL = 200  # as much work, to `threads`


class Units(NamedTuple):
    """They are fixed at the first marked frame, so that vectors of any two frames can be compared."""

    ranges: np.ndarray
    feature_means: np.ndarray
    feature_gain: float


class Examples(NamedTuple):
    vectors: np.ndarray  # float32
    offsets: np.ndarray  # float32: from the centre of the object that they are examples for


def units_of(frame: Description) -> Units:
    means = frame.features.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(frame.features.var(axis=0, dtype=np.float64).sum())
    return Units(frame.ranges, means.astype(np.float32), float(FEATURE_SPREAD / spread) if spread else 0.0)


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
    features = units.feature_gain * (frame.features - units.feature_means)
    return np.hstack([colours, SURROUNDINGS * near, SURROUNDINGS * far, features, padding], dtype=np.float32)


def sampled(vectors: np.ndarray, offsets: np.ndarray, rows: np.ndarray, most: int) -> Examples:
    """These `rows`, or `most` of them at even steps."""
    if len(rows) > most:
        rows = rows[np.arange(most) * len(rows) // most]
    return Examples(vectors[rows], offsets[rows].astype(np.float32))


def nearest(wanted: Examples, among: list[Examples], by_place: bool = True) -> np.ndarray:
    """The squared distance from each of `wanted` to the nearest of all the others; infinite if there are none."""
    least = np.full(len(wanted.vectors), np.inf, np.float32)
    place_costs = np.float32(DISPLACEMENT**2), np.float32(FARTHEST**2 * by_place)

    def search(first_tile: int, end_tile: int) -> None:
        some = slice(first_tile * TILE, end_tile * TILE)
        for examples in among:
            _lower(wanted.vectors[some], wanted.offsets[some], *examples, *place_costs, least[some])

    products = wanted.vectors.size * sum(len(examples.vectors) for examples in among)
    threads.split(search, -(-len(least) // TILE), products // PRODUCTS_PER_PIXEL)
    return np.maximum(least + np.square(wanted.vectors).sum(axis=1), 0)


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
    """Lower `least` to each vector's squared distance from any example, less the vector's own square.

    A tile holds a vector in each lane, and meets two examples at a time. Each lane has a sum of its own, so the result
    is the same on any processor.
    """
    length = vectors.shape[1]
    squares = np.zeros(len(examples), np.float32)
    for example in range(len(examples)):
        for column in range(length):
            squares[example] += examples[example, column] ** 2
    tile = np.zeros((length + 3, TILE), np.float32)
    sums, other_sums = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    tile_least = np.empty(TILE, np.float32)
    for start in range(0, len(vectors), TILE):
        count = min(TILE, len(vectors) - start)
        for lane in range(count):
            for column in range(length):
                tile[column, lane] = -2 * vectors[start + lane, column]
            for axis in range(3):
                tile[length + axis, lane] = offsets[start + lane, axis]
            tile_least[lane] = least[start + lane]
        for one in range(0, len(examples), 2):
            other = min(one + 1, len(examples) - 1)
            _start_sums(tile[length:], example_offsets[one], squares[one], displacement, farthest, sums)
            _start_sums(tile[length:], example_offsets[other], squares[other], displacement, farthest, other_sums)
            for column in range(0, length, UNROLLED):
                a, b, c, d = _four(examples[one], column)
                other_a, other_b, other_c, other_d = _four(examples[other], column)
                for lane in range(TILE):
                    first, second, third, fourth = _four(tile[:, lane], column)
                    sums[lane] += (first * a + second * b) + (third * c + fourth * d)
                    other_sums[lane] += (first * other_a + second * other_b) + (third * other_c + fourth * other_d)
            for lane in range(TILE):
                tile_least[lane] = min(tile_least[lane], sums[lane], other_sums[lane])
        for lane in range(count):
            least[start + lane] = tile_least[lane]


@inline
def _four(values: np.ndarray, start: int) -> tuple:
    return (
        values[np.uint64(start)],
        values[np.uint64(start + 1)],
        values[np.uint64(start + 2)],
        values[np.uint64(start + 3)],
    )


@inline
def _start_sums(
    offsets: np.ndarray,
    other: np.ndarray,
    square: np.float32,
    displacement: np.float32,
    farthest: np.float32,
    sums: np.ndarray,
) -> None:
    z, y, x = other[0], other[1], other[2]
    for lane in range(TILE):
        apart = (offsets[0, lane] - z) ** 2 + (offsets[1, lane] - y) ** 2 + (offsets[2, lane] - x) ** 2
        sums[lane] = square + min(displacement * apart, farthest)
