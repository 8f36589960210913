"""Optical flow: where a frame's pixels were in the frame before, by block matching from coarse to fine."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.motion import BLOCK
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.methods.video.follow import camera_pans, scene_cuts

MOST_CELLS = 105_000  # in the finest thumbnail
FEWEST_CELLS = 5000  # in any that is halved again
LARGEST_FACTOR = 32  # so that the sum of a cube of pixels fits 32 bits
COMPARISONS = 200_000  # of windows in one thumbnail, so that the coarse ones can afford to search far
FARTHEST = 12  # cells
STRONGEST_LIGHT = 16  # intensities in a frame; more is for `scene_cuts` to judge


class Pyramid(NamedTuple):
    """A frame's thumbnails, each half as large as the one before."""

    thumbnails: list[Array]
    coarsest: np.ndarray  # the last of them, on the host


def factor_for(shape: tuple[int, ...]) -> int:
    """The pixels along the side of a cell of the finest thumbnail."""
    factor = 1
    while factor < LARGEST_FACTOR and math.prod(-(-length // factor) for length in shape[:3]) > MOST_CELLS:
        factor += 1
    return factor


def pyramid_of(intensities: Intensities, backend: Backend) -> Pyramid:
    """It ends with a download, so any other stream may then read the thumbnails."""
    planes = backend.gradients.shrink(intensities.values, intensities.mask, (factor_for(intensities.values.shape),) * 3)
    thumbnails = [backend.motion.thumbnail(planes, 1)]
    while len(thumbnails) < 2 or thumbnails[-1].size > 4 * FEWEST_CELLS:
        thumbnails.append(backend.motion.thumbnail(planes, 1 << len(thumbnails)))
    return Pyramid(thumbnails, backend.to_host(thumbnails[-1]))


def estimate(now: Pyramid, before: Pyramid, backend: Backend) -> Array | None:
    """The flow of the finest thumbnail, or None at a scene cut."""
    flow = backend.xp.zeros((1, 1, 1, 4), np.int32)
    light = _change_of_light(now.coarsest, before.coarsest)
    for own, other in zip(now.thumbnails[::-1], before.thumbnails[::-1], strict=True):
        other = beside(other, own)  # a frame may have fallen back to the CPU
        if light.any():
            other = (other + backend.to_device(light)).clip(0, 255).astype(np.uint8)
        flow = backend.motion.match(own, other, flow, 1, _radius(own.shape))
        if own is now.thumbnails[-1] and scene_cuts.is_cut(now.coarsest, before.coarsest, flow, backend):
            if (pan := camera_pans.find(now.coarsest, before.coarsest)) is None:
                return None
            guide = backend.to_device(np.array([*pan, 0], np.int32).reshape(1, 1, 1, 4))
            flow = backend.motion.match(own, other, guide, 0, _radius(own.shape))
            if scene_cuts.is_cut(now.coarsest, before.coarsest, flow, backend, camera_pans.overlap(own.shape, pan)):
                return None
        flow = backend.motion.match(own, other, flow, 0, 0)  # good steps spread to their neighbours
    return flow


def zero_flow(pyramid: Pyramid, backend: Backend) -> Array:
    """The flow of a frame in which nothing moves."""
    return backend.xp.zeros((*(-(-length // BLOCK) for length in pyramid.thumbnails[0].shape[:3]), 4), np.int32)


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
