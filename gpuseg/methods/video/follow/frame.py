"""One frame's work. Several frames are under way at once, and each hands on what the next needs as soon as it can."""

import math
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.inputs.samples import load
from gpuseg.inputs.settings import choose
from gpuseg.inputs.settings.scans import scan_samples
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods import merging
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.video.follow import marked, naming, observations, optical_flow
from gpuseg.methods.video.follow.naming import Names
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.runtime.stages import stage

USUAL_BASIN = 24  # pixels
PARTS_OF_A_FRAME = 15_000  # a large frame's least basin is one of these,
PARTS_OF_AN_OBJECT = 24  # unless that is more than one of these
STEADY = 2.0  # a shot keeps its range and its scale until a frame's own differ by this factor,
CLIPPED = 0.1  # or until its samples overrun the range by this share
CHECK_EVERY = 8  # frames, for the scale


@dataclass(frozen=True)
class FollowOptions:
    level: float
    tree: TreeOptions
    spacing: Any
    value_range: Any
    choice: str
    by_marker: bool


class Shot(NamedTuple):
    """The choices that hold from frame to frame."""

    ranges: np.ndarray
    scale: float
    unchecked: int  # frames since the scale was measured


class Baton:
    """All that the next frame needs of one. A part that lies on a device is complete there before it is given."""

    def __init__(self, kind: str = "") -> None:
        self.kind = kind  # frames of one shape and type can be compared
        self.pyramid, self.shot = Future[Pyramid](), Future[Shot]()
        self.basins, self.names = Future[Array](), Future[Names]()

    @property
    def parts(self) -> tuple[Future[Any], ...]:
        return self.pyramid, self.shot, self.basins, self.names

    def drop(self, _job: object = None) -> None:
        """Let no later frame wait for a part that will never come."""
        for part in self.parts:
            part.cancel()


def give(part: Future[Any], value: Any) -> None:
    with suppress(InvalidStateError):  # a frame that falls back to the CPU finds the same values again
        part.set_result(value)


def label(options: FollowOptions, before: Baton, baton: Baton, markers: Array | None, picture: Picture) -> list[Array]:
    """The frame's ids. Only the first frame has `markers`."""

    def work(backend: Backend) -> Array:
        intensities, ranges, pyramid, field = _look(picture, options, before, baton, backend)
        view, unchecked = _view(
            intensities, len(picture.shape), options, None if field is None else before.shot.result(), backend
        )
        give(baton.shot, Shot(ranges, view.scale, unchecked))

        size = options.tree.basin or _basin_size(view, intensities.count)
        with stage("basins"):
            basins, count = merging.basins(intensities, int(size), backend)
        tallied = tallies.for_contours(intensities, basins, count, options.tree, backend, view) if count > 1 else None
        if field is None:
            tree, by_region = naming.tree_of(tallied, int(count)), None
            owners = naming.owners_at(tree, options.level)
            if markers is not None:
                basins, count, owners, by_region = marked.mark(basins, tree, owners, markers, backend)
        backend.to_host(basins[0, 0, :1])  # waits for the device
        give(baton.basins, basins)
        with stage("probes"):
            earlier = basins if field is None else before.basins.result()
            steps = optical_flow.stillness(pyramid, backend) if field is None else field
            seen = observations.sight(
                intensities, basins, int(count), int(size), _in_object(view), earlier, steps, backend
            )

        last = before.names.result()
        with stage("in turn"):
            if field is None:
                names = naming.afresh(seen, owners, last.last_id, by_region)
            else:
                last = last.rescaled(before.shot.result().ranges, ranges)
                names = naming.carried_on(last, seen, tallied, options.level, options.by_marker)
        give(baton.names, names)
        with stage("cut"):
            ids = backend.painting.look_up(basins, names.shown(options.by_marker))
        return backends.deliver(ids, picture, backend)

    return [backends.run(options.choice, picture, work, "follow").reshape(picture.shape)]


def _basin_size(view: View, pixels: int) -> int:
    """Small, so that borders can stay where they were; but larger in a large frame, to bound the part that waits."""
    grown = min(pixels / PARTS_OF_A_FRAME, _in_object(view) / PARTS_OF_AN_OBJECT)
    return max(min(scales.basin_for(*view), USUAL_BASIN), int(grown))


def _in_object(view: View) -> float:
    return view.scale**view.axes / math.prod(view.spacing)


def _look(
    picture: Picture, options: FollowOptions, before: Baton, baton: Baton, backend: Backend
) -> tuple[Intensities, np.ndarray, Pyramid, Array | None]:
    """The frame's intensities, their ranges, their pyramid, and the field of motion unless the frame starts a shot."""

    def converted(ranges: np.ndarray) -> tuple[Intensities, Pyramid]:
        with stage("intensities"):
            intensities = settings.with_ranges(ranges).intensities(samples, backend)
        with stage("sketches"):
            return intensities, optical_flow.pyramid_of(intensities, backend)

    samples, comparable = load(picture, backend), before.kind == baton.kind
    with stage("settings"):
        settings = choose(scan_samples(samples, picture.values.dtype, backend), value_range=options.value_range)
    own = settings.absolute_ranges
    measured = comparable and options.value_range is None and picture.values.dtype != np.uint8
    ranges = before.shot.result().ranges if measured else own
    intensities, pyramid = converted(ranges)
    if not measured:
        give(baton.pyramid, pyramid)
    with stage("motion"):
        field = optical_flow.estimate(pyramid, before.pyramid.result(), backend) if comparable else None
    if measured and samples.count and (field is None or _has_drifted(ranges, own)):
        ranges, (intensities, pyramid) = own, converted(own)
    give(baton.pyramid, pyramid)
    return intensities, ranges, pyramid, field


def _view(
    intensities: Intensities, axes: int, options: FollowOptions, shot: Shot | None, backend: Backend
) -> tuple[View, int]:
    """How to look at a frame that goes on with the `shot`, if any, and the frames since the scale was measured."""
    spacing = as_spacing(options.spacing, axes)
    if shot and shot.unchecked + 1 < CHECK_EVERY:
        return scales.view_of(intensities, shot.scale, backend, spacing), shot.unchecked + 1
    view = scales.view_of(intensities, options.tree.scale, backend, spacing)
    return view._replace(scale=shot.scale) if shot and 1 / STEADY < view.scale / shot.scale < STEADY else view, 0


def _has_drifted(held: np.ndarray, own: np.ndarray) -> bool:
    span, overrun = held[:, 1] - held[:, 0], np.maximum(held[:, 0] - own[:, 0], own[:, 1] - held[:, 1])
    return bool(((overrun > CLIPPED * span) | (STEADY * (own[:, 1] - own[:, 0]) < span)).any())
