"""The merge test. A region is a row of totals: its size, then its sum in each channel."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, jit
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import add_vector, copy_vector, crosses_within, vector_length

INTENSITIES = 256
CELLS_PER_OCTAVE = 256
CELL_SLACK = 0.995  # the bound falls by less than this factor within a cell
ROUNDING = 1e-10  # far more than the error in a difference of means

# The kinds of rule. Two regions merge if their means differ by at most b + b′, or by less than the root of b² + b′²,
# or if either is small.
PSIS, SRM, BY_SIZE = range(3)


class Rule(NamedTuple):
    kind: int
    channels: int  # in a row of totals; none if the kind is BY_SIZE
    scale: float  # g² / 2Q
    offset: float  # the term of b² that depends on the picture's size
    always: int  # a region of at most this many pixels passes whatever it meets
    bounds: np.ndarray  # b at the start of each cell of sizes; up to 512, each size starts a cell


@lru_cache(maxsize=64)
def statistical_rule(name: str, q: float, pixels: int, channels: int) -> Rule:
    adds = name == "psis"
    offset = math.log(2 * channels * pixels**2) if adds else 2 * math.log(6 * pixels)
    q = min(max(q, 1e-15), 1e60)  # past these, either everything merges or only equal means do
    scale = INTENSITIES**2 / (2 * q)
    # One octave more, since the device rounds a size to float32, which can reach the next.
    octaves = max(pixels, 2 * INTENSITIES).bit_length() + 1
    bounds, always = _tabulate(adds, scale, offset, octaves)
    return Rule(PSIS if adds else SRM, channels, scale, offset, always, bounds)


def size_rule(size: int) -> Rule:
    """Merge when either region is smaller than `size`."""
    return Rule(BY_SIZE, 0, 0.0, 0.0, size - 1, np.zeros(0))


@inline
def squared_bound(adds: bool, scale: float, offset: float, size: float) -> float:
    return scale / size * (offset + (INTENSITIES if adds else min(INTENSITIES, size)) * math.log(size + 1))


@jit
def _tabulate(adds: bool, scale: float, offset: float, octaves: int) -> tuple[np.ndarray, int]:
    bounds = np.empty(octaves * CELLS_PER_OCTAVE)
    for cell in range(len(bounds)):
        size = (1 << cell // CELLS_PER_OCTAVE) * (1 + cell % CELLS_PER_OCTAVE / CELLS_PER_OCTAVE)
        bounds[cell] = math.sqrt(squared_bound(adds, scale, offset, size))
    always = 0
    while always < INTENSITIES and squared_bound(adds, scale, offset, always + 1.0) > INTENSITIES**2:
        always += 1
    return bounds, always


@inline
def rough_bound(rule: Rule, size: float) -> float:
    """b(size), or at most 1 / CELL_SLACK of it. The cell is the size's exponent and first eight binary places."""
    return rule.bounds[np.uint64((np.float64(size).view(np.int64) >> 44) - 1023 * CELLS_PER_OCTAVE)]


@inline
def within(square: float, left: np.ndarray, i: int, right: np.ndarray, j: int, fields: Fields) -> bool:
    """Whether two regions' means differ by at most the root of `square`. Their rows start at `i` and `j`."""
    sizes = np.float64(left[np.uint64(i)]), np.float64(right[np.uint64(j)])
    limit = square * (sizes[0] * sizes[1]) ** 2
    if len(fields) == 2:
        return (left[np.uint64(i + 1)] * sizes[1] - right[np.uint64(j + 1)] * sizes[0]) ** 2 <= limit
    near = True
    for field in range(0, len(fields), vector_length(fields)):
        near &= crosses_within(left, i + field, right, j + field, sizes, limit, fields)
    return near


@inline
def passes(rule: Rule, left: np.ndarray, i: int, right: np.ndarray, j: int, fields: Fields) -> bool:
    """Whether two regions merge. Only near-ties pay for logarithms and divisions."""
    left_size, right_size = np.float64(left[np.uint64(i)]), np.float64(right[np.uint64(j)])
    if len(fields) == 1:  # BY_SIZE, which the compiler can tell from the row
        return min(left[i], right[j]) <= rule.always
    left_bound, right_bound = rough_bound(rule, left_size), rough_bound(rule, right_size)
    reach = left_bound**2 + right_bound**2 + (2.0 if rule.kind == PSIS else 0.0) * left_bound * right_bound
    if not within(reach * (1 / CELL_SLACK) + ROUNDING**2, left, i, right, j, fields):
        return False
    if within(reach * CELL_SLACK**2, left, i, right, j, fields):
        return True
    difference = 0.0
    for field in range(1, len(fields)):
        difference = max(difference, abs(left[i + field] / left_size - right[j + field] / right_size))
    left_square = squared_bound(rule.kind == PSIS, rule.scale, rule.offset, left_size)
    right_square = squared_bound(rule.kind == PSIS, rule.scale, rule.offset, right_size)
    if rule.kind == PSIS:
        return difference <= math.sqrt(left_square) + math.sqrt(right_square)
    return difference * difference < left_square + right_square


@inline
def add_totals(target: np.ndarray, i: int, source: np.ndarray, j: int, fields: Fields) -> None:
    for field in range(0, len(fields), vector_length(fields)):
        add_vector(target, i + field, source, j + field, fields)


@inline
def copy_totals(target: np.ndarray, i: int, source: np.ndarray, j: int, fields: Fields) -> None:
    for field in range(0, len(fields), vector_length(fields)):
        copy_vector(target, i + field, source, j + field, fields)
