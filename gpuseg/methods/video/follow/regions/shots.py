"""The objects' scale, which holds through a shot (the frames between two scene cuts) until it drifts."""

from typing import NamedTuple

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.contour.scales import View

STEADY = 2.0  # a shot keeps its scale until a frame's own differs by this factor
CHECK_EVERY = 8  # frames


class Shot(NamedTuple):
    scale: float
    age: int  # frames since its first


def view_of(
    intensities: Intensities,
    scale: float | None,
    spacing: tuple[float, ...] | None,
    shot: Shot | None,
    backend: Backend,
) -> tuple[View, Shot]:
    """The view of a frame that goes on with the `shot`, if any, and the shot as it then stands."""
    age = shot.age + 1 if shot else 0
    view = scales.view_of(intensities, shot.scale if shot and age % CHECK_EVERY else scale, backend, spacing)
    if shot and 1 / STEADY < view.scale / shot.scale < STEADY:
        view = view._replace(scale=shot.scale)
    return view, Shot(view.scale, age)
