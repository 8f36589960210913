"""Label one frame of `follow`. Several are under way at once, and each publishes what the next needs when it can."""

import math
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
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.contour.basins import find_basins
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.video.follow import identities, marked, observations, optical_flow, shots
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.shots import Shot
from gpuseg.methods.video.follow.state import FrameState, publish
from gpuseg.runtime.stages import stage

USUAL_BASIN = 24  # pixels
PARTS_OF_A_FRAME = 15_000  # a large frame's least basin is one of these,
PARTS_OF_AN_OBJECT = 24  # unless that is more than one of these


@dataclass(frozen=True)
class FollowOptions:
    level: float
    tree: TreeOptions
    spacing: Any
    value_range: Any
    choice: str  # of back end
    by_marker: bool


class Compared(NamedTuple):
    """A frame's intensities, and how they relate to the frame before."""

    intensities: Intensities
    ranges: np.ndarray
    pyramid: Pyramid
    flow: Array | None  # None if the frame starts a shot


def label(
    options: FollowOptions, before: FrameState, state: FrameState, markers: Array | None, picture: Picture
) -> list[Array]:
    """The frame's ids. Only the first frame has `markers`."""

    def work(backend: Backend) -> Array:
        intensities, ranges, pyramid, flow = _compare(picture, options, before, state, backend)
        shot = None if flow is None else before.shot.result()
        spacing = as_spacing(options.spacing, len(picture.shape))
        view, unchecked = shots.view_of(intensities, options.tree.scale, spacing, shot, backend)
        publish(state.shot, Shot(ranges, view.scale, unchecked))

        size = int(options.tree.basin or _basin_size(view, intensities.count))
        basins, count = find_basins(intensities, size, view, backend)
        tallied = tallies.for_contours(intensities, basins, count, options.tree, backend, view) if count > 1 else None
        if flow is None:
            tree = identities.tree_of(tallied, int(count))
            owners = identities.owners_at(tree, options.level)
            by_region = None
            if markers is not None:
                basins, count, owners, by_region = marked.mark(basins, tree, owners, markers, backend)
        backend.to_host(basins[0, 0, :1])  # waits for the device
        publish(state.basins, basins)
        with stage("probes"):
            earlier = basins if flow is None else before.basins.result()
            motion = optical_flow.zero_flow(pyramid, backend) if flow is None else flow
            observed = observations.observe(
                intensities, basins, int(count), size, _object_area(view), earlier, motion, backend
            )

        last = before.identities.result()
        with stage("identities"):
            if shot is None:
                found = identities.all_new(observed, owners, last.last_id, by_region)
            else:
                last = last.rescaled(shot.ranges, ranges)
                found = identities.propagated(last, observed, tallied, options.level, options.by_marker)
        publish(state.identities, found)
        with stage("cut"):
            ids = backend.painting.look_up(basins, found.shown(options.by_marker))
        return backends.deliver(ids, picture, backend)

    return [backends.run(options.choice, picture, work, "follow").reshape(picture.shape)]


def _basin_size(view: View, pixels: int) -> int:
    """Small, so that borders can stay where they were; but larger in a large frame, to bound the part that waits."""
    grown = min(pixels / PARTS_OF_A_FRAME, _object_area(view) / PARTS_OF_AN_OBJECT)
    return max(min(scales.basin_for(*view), USUAL_BASIN), int(grown))


def _object_area(view: View) -> float:
    """In pixels."""
    return view.scale**view.axes / math.prod(view.spacing)


def _compare(
    picture: Picture, options: FollowOptions, before: FrameState, state: FrameState, backend: Backend
) -> Compared:
    def converted(ranges: np.ndarray) -> tuple[Intensities, Pyramid]:
        with stage("intensities"):
            intensities = settings.with_ranges(ranges).intensities(samples, backend)
        with stage("pyramid"):
            return intensities, optical_flow.pyramid_of(intensities, backend)

    samples = load(picture, backend)
    with stage("settings"):
        settings = choose(scan_samples(samples, picture.values.dtype, backend), value_range=options.value_range)
    own = settings.absolute_ranges
    comparable = before.kind == state.kind
    holds_range = comparable and options.value_range is None and picture.values.dtype != np.uint8
    ranges = before.shot.result().ranges if holds_range else own
    intensities, pyramid = converted(ranges)
    if not holds_range:
        publish(state.pyramid, pyramid)
    with stage("optical flow"):
        flow = optical_flow.estimate(pyramid, before.pyramid.result(), backend) if comparable else None
    if holds_range and samples.count and (flow is None or shots.has_drifted(ranges, own)):
        ranges = own
        intensities, pyramid = converted(own)
    publish(state.pyramid, pyramid)
    return Compared(intensities, ranges, pyramid, flow)
