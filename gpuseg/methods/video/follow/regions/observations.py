"""Measure the place, colour and motion of a frame's basins, and which basins of the frame before they came from."""

from typing import NamedTuple

import numpy as np

from gpuseg.analysis.tracking.matching import summed
from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.backends.interface.motion import STILL
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA, COORDINATE_SUMS, GREATEST, LEAST
from gpuseg.methods.hierarchy.contour.scales import axes_of
from gpuseg.methods.video.follow import optical_flow

PROBES_IN_A_BASIN = 3  # at least, in the smallest
SMALL_FRAME = 1 << 16  # pixels; up to here, every one is a probe


class Measurements(NamedTuple):
    """Of basins or regions, a row for each label from 0. Places are along z, y and x, in pixels."""

    area: np.ndarray  # in probes
    centre: np.ndarray
    colour: np.ndarray
    low: np.ndarray  # the corners of the bounding box
    high: np.ndarray

    def pooled(self, owners: np.ndarray) -> "Measurements":
        """Those of the unions of the rows that have one owner."""
        area = np.bincount(owners, self.area)
        sums = np.stack([np.bincount(owners, self.area * column) for column in (*self.centre.T, *self.colour.T)], 1)
        means = sums / np.maximum(area, 1)[:, None]
        low = np.full((3, len(area)), np.inf)
        high = np.full((3, len(area)), -np.inf)
        for axis in range(3):  # NumPy is fast at this only for flat arrays
            np.minimum.at(low[axis], owners, self.low[:, axis])
            np.maximum.at(high[axis], owners, self.high[:, axis])
        return Measurements(area, means[:, :3], means[:, 3:], low.T, high.T)


class Links(NamedTuple):
    """A row for each basin and each of the frame before to which the optical flow leads some of its probes."""

    basin: np.ndarray
    earlier: np.ndarray
    shared: np.ndarray  # the number of those probes


class Observations(NamedTuple):
    basins: Measurements
    motion: np.ndarray  # by basin: its mean flow less that of the scene, in cells of the finest thumbnail
    links: Links
    probe_area: float  # that one probe stands for, as a share of an object's


def observe(
    intensities: Intensities,
    basins: Array,
    count: int,
    size: int,
    object_area: float,
    before: Array,
    flow: Array,
    backend: Backend,
) -> Observations:
    """Of `count` basins of at least `size` pixels, which the `flow` leads back to those of the frame `before`."""
    axes = axes_of(basins.shape)
    side = 1  # of the cube that holds one probe
    while basins.size > SMALL_FRAME * side**axes and PROBES_IN_A_BASIN * (side + 1) ** axes <= size:
        side += 1
    factor = optical_flow.factor_for(basins.shape)
    probes = backend.motion.probe(intensities.values, basins, count, beside(before, basins), flow, factor, side)
    geometry, sums = map(backend.to_host, backend.regions.tally(probes.basins, count, probes.readings))

    area = geometry[:, AREA].astype(np.float64)
    area[0] = 0  # masked
    means = np.hstack([geometry[:, COORDINATE_SUMS:LEAST] * side, sums]) / np.maximum(area, 1)[:, None]
    low = geometry[:, LEAST:GREATEST] * float(side)
    high = (geometry[:, GREATEST:] + 1.0) * side
    measured = Measurements(area, means[:, :3], means[:, 3:6], low, high)

    motion = means[:, 6:] - STILL
    if area.any():
        motion -= np.quantile(motion, 0.5, axis=0, weights=area, method="inverted_cdf")
    own, earlier, shared = summed(probes.keys, probes.counts)
    unmasked = (own != 0) & (earlier != 0)
    links = Links(own[unmasked], earlier[unmasked], shared[unmasked])
    return Observations(measured, motion, links, side**axes / object_area)
