"""Divide a frame into superpixels, and describe each in a table. This is the work on pixels, done in parallel."""

import math
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.analysis.pooling import means_over
from gpuseg.analysis.tracking.matching import summed
from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.motion import STILL
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.data.sparse import SparseRows
from gpuseg.data.tallies import AREA, COORDINATE_SUMS, LEAST
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.superpixels.dividing import Request, divide
from gpuseg.methods.video.follow import optical_flow
from gpuseg.methods.video.follow.comparing import Compared, as_three_colours, colour_ranges, compare
from gpuseg.methods.video.follow.features import FeatureJob
from gpuseg.methods.video.follow.masks import marks, strokes
from gpuseg.methods.video.follow.masks.painting import packed
from gpuseg.methods.video.follow.options import FollowOptions
from gpuseg.methods.video.follow.regions.one_frame import basins_of
from gpuseg.methods.video.follow.state import FrameState, publish
from gpuseg.runtime.stages import stage

SUPERPIXELS = 3000  # in a frame,
USUAL_SIZE = 48  # unless they would have fewer pixels than this.
PARTS_OF_AN_OBJECT = 24  # The median marked object gets this many,
MOST_SUPERPIXELS, LEAST_SIZE = 20_000, 6  # within these limits.
PROBES = 24  # at least, in a superpixel of the mean size
FEATURES = 64  # longer vectors are folded to this length


class Description(NamedTuple):
    """A frame's superpixels, a row for each. Places are along z, y and x, in widths of the mean superpixel."""

    area: np.ndarray  # in mean superpixels
    place: np.ndarray
    colour: np.ndarray  # three intensities
    texture: np.ndarray  # the standard deviation of those
    features: np.ndarray  # with no columns if there are none
    motion: np.ndarray  # back to the frame before, in cells of the optical flow
    neighbours: np.ndarray  # (2, borders)
    border_lengths: np.ndarray
    links: np.ndarray  # (2, links): a superpixel, and one of the frame before to which the flow leads some of it
    link_areas: np.ndarray
    cell: np.ndarray  # the size of a cell of the optical flow, along each axis
    ranges: np.ndarray  # the lows and highs that the three intensities span
    starts_shot: bool
    marked: np.ndarray | None  # each one's label, in a marked frame
    rule: str | None  # by which the markers were read
    fineness: float  # the usual size of a superpixel over that of these
    axes: int

    def as_if(self, fineness: float) -> "Description":
        """In the units of frames with another fineness. Those before the first marked one cannot know its."""
        if fineness == self.fineness:
            return self
        areas = fineness / self.fineness
        lengths = areas ** (1 / self.axes)
        stretched = self._replace(place=self.place * lengths, cell=self.cell * lengths, fineness=fineness)
        return stretched._replace(area=self.area * areas, link_areas=self.link_areas * areas)


class MaskState(FrameState):
    def __init__(self, kind: str = "") -> None:
        super().__init__(kind)
        self.fineness = Future[float | None]()  # the usual size of a superpixel over the chosen; None before any mark
        self.description = Future[Description]()


def describe(
    options: FollowOptions,
    markers: np.ndarray | None,
    exact: bool | None,
    before: MaskState,
    state: MaskState,
    features: FeatureJob,
    picture: Picture,
) -> list[Array]:
    """Publish the frame's description, and give its superpixels. Those of a marked frame follow the mask's outline."""

    def work(backend: Backend) -> Array:
        compared = compare(picture, options.value_range, before, state, backend)
        intensities = compared.intensities
        spacing = as_spacing(options.spacing, len(picture.shape))
        grid = features(intensities, backend)
        mask = rule = marked = None
        if markers is not None:
            mask, rule = _mask_from(markers, exact, intensities, grid, spacing, options, backend)
        usual_size = max(picture.pixels / SUPERPIXELS, USUAL_SIZE)
        fineness = before.fineness.result()
        if fineness is None and mask is not None and not options.tree.basin:
            fineness = _fineness(mask, usual_size, backend)
        publish(state.fineness, fineness)

        size = options.tree.basin or usual_size / (fineness or 1)
        wanted = math.ceil(intensities.count / size)
        ward = TreeOptions("ward", color_space=options.tree.color_space)
        superpixels, count = divide(intensities, Request(wanted, None, ward, spacing), backend)
        if mask is not None:
            superpixels, count = strokes.split(superpixels, mask, backend)
            marked = strokes.greatest_in(superpixels, count, mask, backend)[1:]
        backend.to_host(superpixels[0, 0, :1])  # waits for the device
        publish(state.pieces, superpixels)
        earlier = superpixels if compared.flow is None else before.pieces.result()
        with stage("description"):
            description = _measured(superpixels, int(count), size, compared, earlier, grid, spacing, backend)
        publish(state.description, description._replace(marked=marked, rule=rule, fineness=fineness or 1.0))
        if options.as_runs:
            return packed(superpixels.reshape(picture.shape))
        return backends.deliver(superpixels, picture, backend).reshape(picture.shape)

    return [backends.run(options.choice, picture, work, "masks")]


def _mask_from(
    markers: np.ndarray,
    exact: bool | None,
    intensities: Intensities,
    grid: Array | None,
    spacing: tuple[float, ...] | None,
    options: FollowOptions,
    backend: Backend,
) -> tuple[Array, str]:
    if exact is None:
        exact = marks.is_exact(markers, intensities.count, lambda: backend.to_host(intensities.values))
    if exact or not markers.any():
        return backend.to_device(markers), "exact"
    view = scales.view_of(intensities, options.tree.scale, backend, spacing)
    basins = basins_of(intensities, view, options.tree, grid, backend)
    return strokes.grown(backend.to_device(markers), basins, options.level, backend), "strokes"


def _fineness(mask: Array, usual_size: float, backend: Backend) -> float | None:
    starts, labels = backend.regions.runs(mask.reshape(-1, mask.shape[2]))
    if not labels.any():
        return None
    areas = np.bincount(np.unique(labels[labels != 0], return_inverse=True)[1], np.diff(starts)[labels != 0])
    median = np.sort(areas)[(len(areas) - 1) // 2]
    return max(usual_size / max(float(median) / PARTS_OF_AN_OBJECT, mask.size / MOST_SUPERPIXELS, LEAST_SIZE), 1.0)


def _measured(
    superpixels: Array,
    count: int,
    size: float,
    compared: Compared,
    earlier: Array,
    grid: Array | None,
    spacing: tuple[float, ...] | None,
    backend: Backend,
) -> Description:
    intensities, ranges, pyramid, flow = compared
    view = scales.view_of(intensities, 1.0, backend, spacing)
    pixel = np.divide(view.spacing, (size * math.prod(view.spacing)) ** (1 / view.axes))
    geometry = backend.to_host(backend.regions.tally(superpixels, count).geometry)[1:]
    pixels = geometry[:, AREA, None]
    means, squares = np.moveaxis(backend.counting.moments(superpixels, count, intensities.values), 2, 0) / pixels
    no_cues = backend.to_device(np.zeros((1, 1, 1, 3), np.uint8))
    touching = borders.between(superpixels, count, no_cues, max(superpixels.shape), backend)

    side = max(int((size / PROBES) ** (1 / view.axes)), 1)
    factor = optical_flow.factor_for(superpixels.shape)
    steps = optical_flow.zero_flow(pyramid, backend) if flow is None else flow
    earlier = backends.beside(earlier, superpixels)
    probes = backend.motion.probe(intensities.values, superpixels, count, earlier, steps, factor, side)
    probed, readings = (backend.to_host(it)[1:] for it in backend.regions.tally(probes.basins, count, probes.readings))
    own, source, shared = summed(probes.keys, probes.counts)
    linked = (own != 0) & (source != 0) & (flow is not None)
    return Description(
        area=pixels[:, 0] / size,
        place=geometry[:, COORDINATE_SUMS:LEAST] / pixels * pixel,
        colour=as_three_colours(means),
        texture=np.sqrt(np.maximum(squares - means**2, 0).mean(axis=1)),
        features=_features(superpixels, count, grid, backend),
        motion=(readings[:, 3:] - STILL * probed[:, AREA, None]) / np.maximum(probed[:, AREA, None], 1),
        neighbours=touching.pairs.T - 1,
        border_lengths=touching.sums[:, borders.LENGTH].astype(np.float32),
        links=np.stack([own[linked], source[linked]]) - 1,
        link_areas=(shared[linked] * side**view.axes / size).astype(np.float32),
        cell=factor * pixel,
        ranges=colour_ranges(ranges),
        starts_shot=flow is None,
        marked=None,
        rule=None,
        fineness=1.0,
        axes=view.axes,
    )


def _features(superpixels: Array, count: int, grid: Array | None, backend: Backend) -> np.ndarray:
    """Only this table leaves a device."""
    if grid is None or not count:
        return np.zeros((count, 0 if grid is None else min(grid.shape[3], FEATURES)), np.float32)
    return backend.to_host(means_over(superpixels, _folded(grid.astype(np.float32), backend), backend))


def _folded(grid: Array, backend: Backend) -> Array:
    """A count sketch: add every FEATURES-th feature with a fixed random sign. Distances change by about a tenth."""
    length = grid.shape[3]
    if length <= FEATURES:
        return grid
    rows = np.arange(length) % FEATURES
    signs = np.random.PCG64(0).random_raw(length) % 2 * 2.0 - 1
    matrix = SparseRows(np.append(0, np.cumsum(np.bincount(rows))), np.argsort(rows, kind="stable"), signs)
    folded = backend.pooling.weighted_sums(matrix, backend.to_device(grid.reshape(-1, length).T))
    return backend.to_device(folded.T).reshape(*grid.shape[:3], FEATURES)
