"""The contour criterion's temporal prior: the ids that a region's pixels had in the frame before, and their motion."""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, tight

SLOTS = 4  # a region remembers only its commonest ids
SIZE, VOTES, MOTION = 0, 1, 2  # the columns of `sums`; motion has three, along z, y and x
COLUMNS = MOTION + 3


class Weights(NamedTuple):
    """In log odds of a border, unless noted. bench/score_following.py scores them."""

    apart: float = 1.6  # for regions that had different ids,
    parting: float = 1.0  # and again if they also move differently
    same: float = 1.7  # against, for those that had one id, unless they move differently
    trust: float = 1.5  # the ids count in full once a region has votes for one part in this many
    together: float = 1.0  # against, for regions that move as one across the scene
    least_motion: float = 1.5  # in cells a frame, at which motion counts half
    speck: float = 0.7  # against, for each factor of e by which a region is smaller than `small`
    small: float = 0.15  # of the objects' area


class TemporalPrior(NamedTuple):
    """A row for each region. Sizes and votes are in the area, or volume, of the picture's objects."""

    ids: np.ndarray  # int32 (regions, SLOTS)
    votes: np.ndarray  # (regions, SLOTS); 0 in a free slot
    sums: np.ndarray  # (regions, COLUMNS); the motion is less the scene's own, times the size
    weights: Weights


def blank(regions: int, weights: Weights) -> TemporalPrior:
    return TemporalPrior(
        np.zeros((regions, SLOTS), np.int32), np.zeros((regions, SLOTS)), np.zeros((regions, COLUMNS)), weights
    )


NO_PRIOR = blank(0, Weights())


@tight
def cast_votes(prior: TemporalPrior, regions: np.ndarray, ids: np.ndarray, votes: np.ndarray) -> None:
    for row in range(len(regions)):
        _vote(prior, np.int64(regions[row]), ids[row], votes[row])
        prior.sums[regions[row], VOTES] += votes[row]


@inline
def _vote(prior: TemporalPrior, region: np.int64, voted: int, votes: float) -> None:
    weakest = 0
    for slot in range(SLOTS):
        if prior.ids[region, slot] == voted:
            prior.votes[region, slot] += votes
            return
        if prior.votes[region, slot] < prior.votes[region, weakest]:
            weakest = slot
    if votes > prior.votes[region, weakest]:
        prior.ids[region, weakest] = voted
        prior.votes[region, weakest] = votes


@inline
def absorb(prior: TemporalPrior, kept: int, gone: int) -> None:
    if len(prior.sums):
        for slot in range(SLOTS):
            _vote(prior, np.int64(kept), prior.ids[gone, slot], prior.votes[gone, slot])
        for column in range(COLUMNS):
            prior.sums[kept, column] += prior.sums[gone, column]


@inline
def log_odds(prior: TemporalPrior, one: int, other: int) -> float:
    """What the last frame says for a border between two regions."""
    if not len(prior.sums):
        return 0.0
    sums = prior.sums
    weights = prior.weights
    size, other_size = sums[one, SIZE] + 1e-9, sums[other, SIZE] + 1e-9
    smaller = min(size, other_size)
    shared = 0.0
    for slot in range(SLOTS):
        for other_slot in range(SLOTS):
            alike = prior.ids[one, slot] == prior.ids[other, other_slot]
            shared += alike * prior.votes[one, slot] * prior.votes[other, other_slot]
    shared /= sums[one, VOTES] * sums[other, VOTES] + 1e-18  # the chance that a pixel of each had the same id
    trust = min(weights.trust * min(sums[one, VOTES] / size, sums[other, VOTES] / other_size), 1.0)

    between = own = other_own = 0.0  # squared speeds
    for column in range(MOTION, COLUMNS):
        step, other_step = sums[one, column] / size, sums[other, column] / other_size
        between += (step - other_step) ** 2
        own += step**2
        other_own += other_step**2
    common = min(own, other_own)
    least = weights.least_motion**2
    parting = between / (between + least + common / 4) * smaller / (smaller + weights.small)
    together = common / (common + least + 4 * between)

    speck = 2 * max(weights.small - smaller, 0.0) / (weights.small + smaller)  # near the logarithm of their ratio
    by_ids = trust * (weights.apart * (1 - shared) - weights.same * shared * (1 - parting))
    return by_ids + weights.parting * parting * (1 - shared) - weights.together * together - weights.speck * speck
