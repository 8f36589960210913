"""The merging costs of Calderero and Marques, and how fast they can fall while one of the two regions grows.

A region's *drift* is the Euclidean distance that the square roots of its model travel. With the smaller region
fixed, every cost is convex in the larger one's model and never falls with its size. So the tangent bounds the cost
from below, as long as the larger one gains no cell that only the smaller one had.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline

LEAST_OVERLAP = 1e-12
ROUNDING = 1e-13  # more than floating point can be out by, for each channel and unit of weight


class Models(NamedTuple):
    counts: np.ndarray  # int64 (regions, channels, cells)
    sizes: np.ndarray  # int64, in pixels
    per_pixel: int  # what each pixel adds to a channel's counts
    kl: bool  # otherwise Bhattacharyya
    weighted: bool


@inline
def absorb(models: Models, kept: int, gone: int) -> None:
    models.sizes[kept] += models.sizes[gone]
    for channel in range(models.counts.shape[1]):
        for cell in range(models.counts.shape[2]):
            models.counts[kept, channel, cell] += models.counts[gone, channel, cell]


@inline
def cost(models: Models, one: int, other: int) -> float:
    total, other_total = _total(models, one), _total(models, other)
    weight, other_weight = _weight(models, one), _weight(models, other)
    if not models.kl:
        distance = 0.0
        for channel in range(models.counts.shape[1]):
            distance -= math.log(max(_overlap(models, one, other, channel)[0], LEAST_OVERLAP))
        return min(weight, other_weight) * distance

    divergence = other_divergence = 0.0
    alone = other_alone = 0  # cells that one region lacks all have the same logarithm
    for channel in range(models.counts.shape[1]):
        for cell in range(models.counts.shape[2]):
            count, other_count = models.counts[one, channel, cell], models.counts[other, channel, cell]
            if count == 0 or other_count == 0:
                alone, other_alone = alone + count, other_alone + other_count
                continue
            p = count / total
            q = other_count / other_total
            union = (count + other_count) / (total + other_total)
            divergence += p * math.log(p / union)
            other_divergence += q * math.log(q / union)
    divergence += alone / total * math.log1p(other_total / total)
    other_divergence += other_alone / other_total * math.log1p(total / other_total)
    return weight * divergence + other_weight * other_divergence


@inline
def tolerance(models: Models, large: int, small: int, slack: float) -> float:
    """A drift of `large` that is sure to lower the cost by less than `slack`."""
    slack -= ROUNDING * models.counts.shape[1] * (_weight(models, large) + _weight(models, small))
    if slack <= 0:
        return 0.0
    if models.kl:
        slope, curvature = _kl_tangent(models, large, small)
        return slack / (slope + math.sqrt(curvature * slack))
    squared_slope = 0.0
    for channel in range(models.counts.shape[1]):
        overlap, shared = _overlap(models, large, small, channel)
        squared_slope += (shared * (1 + ROUNDING) - overlap**2) / max(overlap, LEAST_OVERLAP) ** 2
    return slack / (_weight(models, small) * math.sqrt(squared_slope))


@inline
def drift(models: Models, kept: int, gone: int, gained: np.ndarray) -> tuple[float, int]:
    """How far absorbing `gone` will move `kept`, and how many new (channel, cell) it gains, listed in `gained`."""
    before = _total(models, kept)
    squared = 0.0
    count = 0
    after = before + _total(models, gone)
    for channel in range(models.counts.shape[1]):
        for cell in range(models.counts.shape[2]):
            held, added = models.counts[kept, channel, cell], models.counts[gone, channel, cell]
            squared += (math.sqrt((held + added) / after) - math.sqrt(held / before)) ** 2
            if held == 0 and added > 0:
                gained[count, 0], gained[count, 1] = channel, cell
                count += 1
    return math.sqrt(squared), count


@inline
def fingerprint(models: Models, region: int) -> float:
    """A number that interchangeable regions share, and others seldom do."""
    total = _total(models, region)
    factor = 1.0
    mixed = total if models.kl or models.weighted else 0.0
    for channel in range(models.counts.shape[1]):
        for cell in range(models.counts.shape[2]):
            factor += 1
            if models.counts[region, channel, cell]:
                mixed += math.sqrt(math.pi + factor) * (models.counts[region, channel, cell] / total)
    return mixed


@inline
def interchangeable(models: Models, one: int, other: int) -> bool:
    """Whether the two cost the same to merge with any region."""
    if (models.kl or models.weighted) and models.sizes[one] != models.sizes[other]:
        return False
    total, other_total = _total(models, one), _total(models, other)
    for channel in range(models.counts.shape[1]):
        for cell in range(models.counts.shape[2]):
            if models.counts[one, channel, cell] / total != models.counts[other, channel, cell] / other_total:
                return False
    return True


@inline
def _total(models: Models, region: int) -> float:
    return float(models.sizes[region] * models.per_pixel)


@inline
def _weight(models: Models, region: int) -> float:
    return float(models.sizes[region]) if models.weighted else 1.0


@inline
def _overlap(models: Models, one: int, other: int, channel: int) -> tuple[float, float]:
    """The Bhattacharyya coefficient, and the share of `other` in the cells that both have."""
    total, other_total = _total(models, one), _total(models, other)
    overlap = shared = 0.0
    for cell in range(models.counts.shape[2]):
        count, other_count = models.counts[one, channel, cell], models.counts[other, channel, cell]
        if count > 0 and other_count > 0:
            q = other_count / other_total
            overlap += math.sqrt(count / total * q)
            shared += q
    return overlap, shared


@inline
def _kl_tangent(models: Models, large: int, small: int) -> tuple[float, float]:
    """The cost falls by at most slope · drift + curvature · drift²."""
    total, small_total = _total(models, large), _total(models, small)
    weight = _weight(models, large)
    share = total / (total + small_total)
    variance = curvature = 0.0
    for channel in range(models.counts.shape[1]):
        # A model sums to 1, so only the spread of the derivatives matters. They are measured down from their
        # greatest, which is that of a cell that the small region lacks.
        mean = squares = steepest = 0.0
        for cell in range(models.counts.shape[2]):
            count, small_count = models.counts[large, channel, cell], models.counts[small, channel, cell]
            if count > 0 and small_count > 0:
                p, q = count / total, small_count / small_total
                fall = weight * math.log1p(small_count / count)
                if not models.weighted:
                    fall += share * (p + q) / (share * p + (1 - share) * q) - 1
                mean += p * fall
                squares += p * fall**2
                steepest = max(steepest, fall)
        variance += squares * (1 + ROUNDING) - mean**2
        curvature = max(curvature, steepest - mean)
    return 2 * math.sqrt(variance), curvature
