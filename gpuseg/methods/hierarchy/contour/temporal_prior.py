"""What the last frame of a clip adds to the contour criterion: the ids that a region's pixels had, and their motion."""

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


class Memory(NamedTuple):
    """A row for each region. Sizes and votes are in the area, or volume, of the picture's objects."""

    ids: np.ndarray  # int32 (regions, SLOTS)
    votes: np.ndarray  # (regions, SLOTS); 0 in a free slot
    sums: np.ndarray  # (regions, COLUMNS); the motion is less the scene's own, times the size
    weights: Weights


def blank(regions: int, weights: Weights) -> Memory:
    return Memory(
        np.zeros((regions, SLOTS), np.int32), np.zeros((regions, SLOTS)), np.zeros((regions, COLUMNS)), weights
    )


NO_MEMORY = blank(0, Weights())


@tight
def cast_votes(memory: Memory, regions: np.ndarray, ids: np.ndarray, votes: np.ndarray) -> None:
    for ballot in range(len(regions)):
        _vote(memory, np.int64(regions[ballot]), ids[ballot], votes[ballot])
        memory.sums[regions[ballot], VOTES] += votes[ballot]


@inline
def _vote(memory: Memory, region: np.int64, name: int, votes: float) -> None:
    weakest = 0
    for slot in range(SLOTS):
        if memory.ids[region, slot] == name:
            memory.votes[region, slot] += votes
            return
        if memory.votes[region, slot] < memory.votes[region, weakest]:
            weakest = slot
    if votes > memory.votes[region, weakest]:
        memory.ids[region, weakest], memory.votes[region, weakest] = name, votes


@inline
def absorb(memory: Memory, kept: int, gone: int) -> None:
    if len(memory.sums):
        for slot in range(SLOTS):
            _vote(memory, np.int64(kept), memory.ids[gone, slot], memory.votes[gone, slot])
        for column in range(COLUMNS):
            memory.sums[kept, column] += memory.sums[gone, column]


@inline
def log_odds(memory: Memory, one: int, other: int) -> float:
    """What the last frame says for a border between two regions."""
    if not len(memory.sums):
        return 0.0
    sums, weights = memory.sums, memory.weights
    size, other_size = sums[one, SIZE] + 1e-9, sums[other, SIZE] + 1e-9
    smaller, shared = min(size, other_size), 0.0
    for slot in range(SLOTS):
        for other_slot in range(SLOTS):
            alike = memory.ids[one, slot] == memory.ids[other, other_slot]
            shared += alike * memory.votes[one, slot] * memory.votes[other, other_slot]
    shared /= sums[one, VOTES] * sums[other, VOTES] + 1e-18  # the chance that a pixel of each had the same id
    trust = min(weights.trust * min(sums[one, VOTES] / size, sums[other, VOTES] / other_size), 1.0)

    between = own = other_own = 0.0  # squared speeds
    for column in range(MOTION, COLUMNS):
        step, other_step = sums[one, column] / size, sums[other, column] / other_size
        between, own, other_own = between + (step - other_step) ** 2, own + step**2, other_own + other_step**2
    common, least = min(own, other_own), weights.least_motion**2
    parting = between / (between + least + common / 4) * smaller / (smaller + weights.small)
    together = common / (common + least + 4 * between)

    speck = 2 * max(weights.small - smaller, 0.0) / (weights.small + smaller)  # near the logarithm of their ratio
    remembered = trust * (weights.apart * (1 - shared) - weights.same * shared * (1 - parting))
    return remembered + weights.parting * parting * (1 - shared) - weights.together * together - weights.speck * speck
