"""Where a frame's pixels were in the frame before, from coarse to fine."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.motion import BLOCK
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.methods.video.follow import scene_cuts

MOST_CELLS, FEWEST_CELLS = 105_000, 5000  # in the finest sketch, and in any that is halved again
LARGEST_FACTOR = 32  # so that the sum of a cube of pixels fits 32 bits
COMPARISONS = 200_000  # of windows in one sketch, so that the coarse ones can afford to search far
FARTHEST = 12  # cells
STRONGEST_LIGHT = 16  # intensities in a frame; more is for `cuts` to judge


class Pyramid(NamedTuple):
    """A frame's sketches, each half as large as the one before."""

    sketches: list[Array]
    coarsest: np.ndarray  # the last of them, on the host


def factor_for(shape: tuple[int, ...]) -> int:
    """The pixels along the side of a cell of the finest sketch."""
    factor = 1
    while factor < LARGEST_FACTOR and math.prod(-(-length // factor) for length in shape[:3]) > MOST_CELLS:
        factor += 1
    return factor


def pyramid_of(intensities: Intensities, backend: Backend) -> Pyramid:
    """It ends with a download, so any other stream may then read the sketches."""
    planes = backend.gradients.shrink(intensities.values, intensities.mask, (factor_for(intensities.values.shape),) * 3)
    sketches = [backend.motion.sketch(planes, 1)]
    while len(sketches) < 2 or sketches[-1].size > 4 * FEWEST_CELLS:
        sketches.append(backend.motion.sketch(planes, 1 << len(sketches)))
    return Pyramid(sketches, backend.to_host(sketches[-1]))


def estimate(now: Pyramid, before: Pyramid, backend: Backend) -> Array | None:
    """The field of the finest sketch, or None at a scene cut."""
    field, light = backend.xp.zeros((1, 1, 1, 4), np.int32), _change_of_light(now.coarsest, before.coarsest)
    for own, other in zip(now.sketches[::-1], before.sketches[::-1], strict=True):
        other = beside(other, own)  # a frame may have fallen back to the CPU
        if light.any():
            other = (other + backend.to_device(light)).clip(0, 255).astype(np.uint8)
        field = backend.motion.match(own, other, field, 1, _radius(own.shape))
        if own is now.sketches[-1] and scene_cuts.is_cut(now.coarsest, before.coarsest, field, backend):
            return None
        field = backend.motion.match(own, other, field, 0, 0)  # good steps spread to their neighbours
    return field


def stillness(pyramid: Pyramid, backend: Backend) -> Array:
    """The field of a frame in which nothing moves."""
    return backend.xp.zeros((*(-(-length // BLOCK) for length in pyramid.sketches[0].shape[:3]), 4), np.int32)


def _change_of_light(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    """What most cells gain in each channel, if they agree. Matching would take it for motion along a soft gradient."""
    gains = (now.astype(np.int16) - before)[(now[..., 3] & before[..., 3]) != 0]
    if not len(gains):
        return np.zeros(4, np.int16)
    low, usual, high = np.sort(gains, axis=0)[np.array([1, 2, 3]) * len(gains) // 4]
    return np.where((high - low <= np.abs(usual) + 1) & (np.abs(usual) <= STRONGEST_LIGHT), usual, 0).astype(np.int16)


def _radius(shape: tuple[int, ...]) -> int:
    windows = shape[0] * -(-shape[1] // BLOCK) * -(-shape[2] // BLOCK)

    def comparisons(radius: int) -> int:
        return windows * math.prod(2 * min(radius, length - 1) + 1 for length in shape[:3])

    return next((radius for radius in range(FARTHEST, 1, -1) if comparisons(radius) <= COMPARISONS), 1)
