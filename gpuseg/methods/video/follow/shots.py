"""The value range and the scale, which hold through a shot (the frames between two scene cuts) until they drift."""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.contour.scales import View

STEADY = 2.0  # a shot keeps its range and its scale until a frame's own differ by this factor,
CLIPPED = 0.1  # or until its samples overrun the range by this share
CHECK_EVERY = 8  # frames, for the scale


class Shot(NamedTuple):
    """The choices that hold from frame to frame."""

    ranges: np.ndarray
    scale: float
    unchecked: int  # frames since the scale was measured


def view_of(
    intensities: Intensities,
    scale: float | None,
    spacing: tuple[float, ...] | None,
    shot: Shot | None,
    backend: Backend,
) -> tuple[View, int]:
    """The view of a frame that goes on with the `shot`, if any, and the frames since the scale was measured."""
    if shot and shot.unchecked + 1 < CHECK_EVERY:
        return scales.view_of(intensities, shot.scale, backend, spacing), shot.unchecked + 1
    view = scales.view_of(intensities, scale, backend, spacing)
    if shot and 1 / STEADY < view.scale / shot.scale < STEADY:
        view = view._replace(scale=shot.scale)
    return view, 0


def has_drifted(held: np.ndarray, own: np.ndarray) -> bool:
    """Whether the ranges that a shot has `held` no longer suit a frame with its `own`."""
    span = held[:, 1] - held[:, 0]
    own_span = own[:, 1] - own[:, 0]
    overrun = np.maximum(held[:, 0] - own[:, 0], own[:, 1] - held[:, 1])
    return bool(((overrun > CLIPPED * span) | (STEADY * own_span < span)).any())
