"""The cost of merging two regions by the Ward criterion, from the traits that follow from their sums.

It uses only operations that IEEE 754 rounds exactly, and kernels/ward_rounds.cu has them in the same order.
"""

import math

import numpy as np

from gpuseg.data import ward
from gpuseg.data.ward import COST_SHIFT, EASE_UNIT, GREATEST_COST, INTENSITIES, LENGTH_BITS, ROUGHNESS_UNIT, WardCost
from gpuseg.runtime.jit import inline, wide
from gpuseg.runtime.jit.signatures import Fields

# The float32 columns of a region's traits. CENTRE has z, y and x. LOOKS has the roughness, and then the colour.
SIZE = 0
SIDE = 1  # of a square or a cube of that size
ROUGHNESS = 2  # summed over its pixels
PER_CONTRAST = 3  # of its picture
SALT = 4  # a hash of its place, below 2¹⁶, which breaks ties
CENTRE = 5
LOOKS = 8

SPREAD = np.uint64(0x2545F4914F6CDD1D)


@inline
def contrast_of(sums: np.ndarray, contrasts: np.ndarray) -> float:
    """In a stack, a region's mean z is the number of its picture."""
    return contrasts[sums[ward.PLACE] // sums[ward.SIZE] if len(contrasts) > 1 else 0]


@inline
def length_of(totals: int) -> int:
    return totals & (1 << LENGTH_BITS) - 1


@inline
def ease_of(totals: int, contrast: float) -> int:
    """A border's length over its mean weight."""
    length = float(length_of(totals))
    return wide(length * length / ((totals >> LENGTH_BITS) / contrast + 0.1 * length) * EASE_UNIT)


@inline
def summed_roughness(size: int, outline: int, ease: int) -> int:
    """A basin's roughness is the harmonic mean of its borders' weights, which one strong edge hardly raises."""
    return wide(float(size) * outline / max(ease, 1) * (EASE_UNIT * ROUGHNESS_UNIT))


@inline
def derive_traits(sums: np.ndarray, contrast: float, cost: WardCost, traits: np.ndarray, fields: Fields) -> None:
    channels = len(fields) - 1
    size = float(sums[ward.SIZE])
    per_pixel = 1 / size
    per_contrast = 1 / contrast
    roughness = sums[ward.ROUGHNESS] / ROUGHNESS_UNIT
    traits[SIZE] = size
    traits[SIDE] = _cube_root(size) if _is_volume(cost) else math.sqrt(size)
    traits[ROUGHNESS] = roughness + cost.least_roughness * size
    traits[PER_CONTRAST] = per_contrast

    z, y, x = sums[ward.PLACE] * (cost.pitch_z > 0), sums[ward.PLACE + 1], sums[ward.PLACE + 2]
    mixed = ((np.uint64(z) * SPREAD + np.uint64(y)) * SPREAD + np.uint64(x)) * SPREAD
    traits[SALT] = wide((mixed ^ mixed >> np.uint64(29)) * SPREAD >> np.uint64(48))
    traits[CENTRE] = z * per_pixel * cost.pitch_z
    traits[CENTRE + 1] = y * per_pixel * cost.pitch_y
    traits[CENTRE + 2] = x * per_pixel * cost.pitch_x

    traits[LOOKS] = cost.roughness * math.sqrt(roughness * per_pixel)
    if channels == 3 and cost.chroma:
        red = sums[INTENSITIES] * per_pixel
        green = sums[INTENSITIES + 1] * per_pixel
        blue = sums[INTENSITIES + 2] * per_pixel
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        # The eye tells dark greys apart best, and chroma over luma changes little where only the light does.
        per_light = cost.chroma * per_contrast / (luma + cost.dark)
        traits[LOOKS + 1] = 23 * math.sqrt(luma + 5) * per_contrast
        traits[LOOKS + 2] = 0.564 * (blue - luma) * per_light
        traits[LOOKS + 3] = 0.713 * (red - luma) * per_light
    else:
        # Between the sum over the channels, which suits one that differs, and their mean, which suits all.
        scale = per_pixel * per_contrast / math.sqrt(math.sqrt(channels))
        for channel in range(channels):
            traits[LOOKS + 1 + channel] = sums[INTENSITIES + channel] * scale


@inline
def rank_of(one: np.ndarray, other: np.ndarray, totals: int, cost: WardCost, fields: Fields) -> int:
    """The step of a border's cost · 2¹⁶ + a hash of its two regions, given their traits."""
    apart = unlike = np.float32(0)
    for column in range(CENTRE, LOOKS):
        apart += (one[column] - other[column]) * (one[column] - other[column])
    for column in range(LOOKS, LOOKS + len(fields)):
        unlike += (one[column] - other[column]) * (one[column] - other[column])
    sides = one[SIDE] + other[SIDE]
    difference = (np.sqrt(unlike) + np.float32(cost.least_difference)) * sides
    difference += np.float32(cost.distance) * np.sqrt(apart)

    per_length = np.float32(1) / np.float32(length_of(totals))
    strength = np.float32(totals >> LENGTH_BITS) * per_length * one[PER_CONTRAST] + np.float32(cost.least_edge)
    side = min(one[SIDE], other[SIDE])
    looseness = np.sqrt((side * side if _is_volume(cost) else side) * per_length)
    balance = one[SIZE] * other[SIZE] / ((one[ROUGHNESS] + other[ROUGHNESS]) * sides)

    total = np.float32(min(balance * difference * strength * looseness, np.float32(GREATEST_COST)))
    step = wide(total.view(np.int32)) >> COST_SHIFT  # a positive float's bits rise with it
    return step << 16 | wide(one[SALT] + other[SALT]) & 0xFFFF


@inline
def _is_volume(cost: WardCost) -> bool:
    return (cost.pitch_z > 0) & (cost.pitch_y > 0) & (cost.pitch_x > 0)


@inline
def _cube_root(value: float) -> float:
    """To a percent or so, by square roots, since libraries round cube roots differently."""
    root = 1.0
    for _ in range(5):
        root = math.sqrt(math.sqrt(value * root))
    return root
