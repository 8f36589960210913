"""Label one frame's regions. Several are under way at once, and each publishes what the next needs when it can."""

import math
from concurrent.futures import Future
from typing import NamedTuple

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import guidance, scales
from gpuseg.methods.hierarchy.contour.basins import find_basins
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.methods.video.follow import optical_flow
from gpuseg.methods.video.follow.comparing import compare
from gpuseg.methods.video.follow.features import FeatureJob
from gpuseg.methods.video.follow.options import FollowOptions
from gpuseg.methods.video.follow.regions import identities, observations, shots
from gpuseg.methods.video.follow.state import FrameState, publish
from gpuseg.runtime.stages import stage

USUAL_BASIN = 24  # pixels
PARTS_OF_A_FRAME = 15_000  # a large frame's least basin is one of these,
PARTS_OF_AN_OBJECT = 24  # unless that is more than one of these


class RegionState(FrameState):
    def __init__(self, kind: str = "") -> None:
        super().__init__(kind)
        self.shot = Future[shots.Shot]()
        self.identities = Future[identities.Identities]()


class Basins(NamedTuple):
    labels: Array
    number: int
    least_size: int
    tallied: BasinTallies | None  # if there are several


def label(
    options: FollowOptions, before: RegionState, state: RegionState, features: FeatureJob, picture: Picture
) -> list[Array]:
    """The frame's ids."""

    def work(backend: Backend) -> Array:
        intensities, ranges, pyramid, flow = compare(picture, options.value_range, before, state, backend)
        spacing = as_spacing(options.spacing, len(picture.shape))
        shot = None if flow is None else before.shot.result()
        view, shot = shots.view_of(intensities, options.tree.scale, spacing, shot, backend)
        publish(state.shot, shot)

        grid = features(intensities, backend)
        basins, count, size, tallied = basins_of(intensities, view, options.tree, grid, backend)
        backend.to_host(basins[0, 0, :1])  # waits for the device
        publish(state.pieces, basins)
        with stage("probes"):
            earlier = basins if flow is None else before.pieces.result()
            motion = optical_flow.zero_flow(pyramid, backend) if flow is None else flow
            observed = observations.observe(
                intensities, basins, count, size, _object_area(view), earlier, motion, backend
            )

        if flow is None:
            owners = identities.owners_at(identities.tree_of(tallied, count), options.level)
            found = identities.all_new(observed, owners, before.identities.result().last_id)
        else:
            last = before.identities.result().rescaled(before.ranges.result(), ranges)
            with stage("identities"):
                found = identities.propagated(last, observed, tallied, options.level)
        publish(state.identities, found)
        with stage("cut"):
            ids = backend.painting.look_up(basins, found.ids)
        if options.as_runs:
            return backends.deliver_runs(ids, picture.shape, backend)
        return backends.deliver(ids, picture, backend).reshape(picture.shape)

    return [backends.run(options.choice, picture, work, "follow")]


def basins_of(
    intensities: Intensities, view: View, options: TreeOptions, features: Array | None, backend: Backend
) -> Basins:
    """All of the contour criterion's work on a frame's pixels."""
    size = int(options.basin or _basin_size(view, intensities.count))
    basins, count = find_basins(intensities, size, view, backend)
    if count < 2:
        return Basins(basins, int(count), size, None)
    tallied = tallies.for_contours(intensities, basins, count, options, backend, view)
    return Basins(basins, int(count), size, guidance.guided(tallied, basins, features, None, backend))


def _basin_size(view: View, pixels: int) -> int:
    """Small, so that borders can stay where they were; but larger in a large frame, to bound the part that waits."""
    grown = min(pixels / PARTS_OF_A_FRAME, _object_area(view) / PARTS_OF_AN_OBJECT)
    return max(min(scales.basin_for(*view), USUAL_BASIN), int(grown))


def _object_area(view: View) -> float:
    """In pixels."""
    return view.scale**view.axes / math.prod(view.spacing)
