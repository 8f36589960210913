"""Tell a scene cut from motion and from a change of light, on the coarsest thumbnails of two frames."""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.motion import BLOCK, WINDOW
from gpuseg.data.picture import Array

# At a cut, the residual that matching leaves in the median block exceeds all of these.
OVER_DETAIL = 1.1  # times the difference between neighbouring cells
OVER_CONTRAST = 0.3  # times the cells' distance from their mean
OVER_NOISE = 3.0  # intensities

RELIT = 0.5  # it is the light that changed if one gain and one offset leave only this share of the difference
GAIN = 2.0  # at most
RELIT_RADIUS = 4  # cells


class Statistics(NamedTuple):
    """In intensities, over the unmasked cells."""

    dark: float  # the first decile, which a new object hardly moves
    spread: float  # from there to the last
    contrast: float
    detail: float


def is_cut(now: np.ndarray, before: np.ndarray, flow: Array, backend: Backend, among: np.ndarray | bool = True) -> bool:
    """`among` says which cells of `now` count, if not all do."""
    counted = ((now[..., 3] & before[..., 3]) != 0) & among
    for axis, length in enumerate(counted.shape):
        counted = np.logical_or.reduceat(counted, np.arange(0, length, BLOCK), axis=axis)
    if not counted.any():
        return False
    samples = 3 * WINDOW**2 * np.minimum(len(now) - np.arange(0, len(now), BLOCK), BLOCK)[:, None, None]

    def residual_of(flow: Array) -> float:
        return float(np.median((backend.to_host(flow)[..., 3] / samples)[counted]))

    if (residual := residual_of(flow)) <= OVER_NOISE:
        return False
    own = _statistics_of(now)
    other = _statistics_of(before)
    least = max(OVER_DETAIL * (own.detail + other.detail), OVER_CONTRAST * (own.contrast + other.contrast)) / 2
    if residual <= least:
        return False
    relit = before.copy()
    gain = np.clip((own.spread + 1) / (other.spread + 1), 1 / GAIN, GAIN)
    intensities = own.dark + (before[..., :3] - other.dark) * gain
    relit[..., :3] = intensities.round().clip(0, 255) * before[..., 3:]
    again = backend.motion.match(backend.to_device(now), backend.to_device(relit), flow, 0, RELIT_RADIUS)
    return residual_of(again) > min(RELIT * residual, max(least, OVER_NOISE))


def _statistics_of(thumbnail: np.ndarray) -> Statistics:
    cells = thumbnail[..., :3].astype(np.int16)
    unmasked = thumbnail[..., 3] != 0
    pairs = [np.delete(unmasked, 0, axis) & np.delete(unmasked, -1, axis) for axis in range(3)]
    steps = np.abs(np.concatenate([np.diff(cells, axis=axis)[both] for axis, both in enumerate(pairs)]))
    shown = cells[unmasked]
    dark, bright = np.quantile(shown, [0.1, 0.9])
    return Statistics(dark, bright - dark, np.abs(shown - shown.mean(axis=0)).mean(), steps.sum() / max(steps.size, 1))
