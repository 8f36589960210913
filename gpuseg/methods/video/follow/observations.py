"""What a grid of probes tells of a frame's basins: where they are, how they look and move, and where they came from."""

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


class Footprints(NamedTuple):
    """Basins or regions, a row for each label from 0. Places are along z, y and x, in pixels."""

    area: np.ndarray  # in probes
    centre: np.ndarray
    colour: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def pooled(self, owners: np.ndarray) -> "Footprints":
        """The unions of the rows that have one owner."""
        area = np.bincount(owners, self.area)
        sums = np.stack([np.bincount(owners, self.area * column) for column in (*self.centre.T, *self.colour.T)], 1)
        means = sums / np.maximum(area, 1)[:, None]
        low, high = np.full((3, len(area)), np.inf), np.full((3, len(area)), -np.inf)
        for axis in range(3):  # NumPy is fast at this only for flat arrays
            np.minimum.at(low[axis], owners, self.low[:, axis])
            np.maximum.at(high[axis], owners, self.high[:, axis])
        return Footprints(area, means[:, :3], means[:, 3:], low.T, high.T)


class Sighting(NamedTuple):
    basins: Footprints
    steps: np.ndarray  # by basin: its mean motion less that of the scene, in cells of the finest sketch
    links: tuple[np.ndarray, np.ndarray, np.ndarray]  # a basin, one of the frame before, and the probes that they share
    probe: float  # the area that one stands for, as a share of an object's


def sight(
    intensities: Intensities,
    basins: Array,
    count: int,
    size: int,
    in_object: float,
    before: Array,
    field: Array,
    backend: Backend,
) -> Sighting:
    """Of `count` basins of at least `size` pixels, which the `field` leads back to those of the frame `before`.

    An object has about `in_object` pixels.
    """
    axes, side = axes_of(basins.shape), 1
    while basins.size > SMALL_FRAME * side**axes and PROBES_IN_A_BASIN * (side + 1) ** axes <= size:
        side += 1
    factor = optical_flow.factor_for(basins.shape)
    probes = backend.motion.probe(intensities.values, basins, count, beside(before, basins), field, factor, side)
    geometry, sums = map(backend.to_host, backend.regions.tally(probes.basins, count, probes.traits))

    area = geometry[:, AREA].astype(np.float64)
    area[0] = 0  # masked
    means = np.hstack([geometry[:, COORDINATE_SUMS:LEAST] * side, sums]) / np.maximum(area, 1)[:, None]
    low, high = geometry[:, LEAST:GREATEST] * float(side), (geometry[:, GREATEST:] + 1.0) * side
    steps = means[:, 6:] - STILL
    if area.any():
        steps -= np.quantile(steps, 0.5, axis=0, weights=area, method="inverted_cdf")
    own, earlier, shared = summed(probes.keys, probes.counts)
    both = (own != 0) & (earlier != 0)
    footprints = Footprints(area, means[:, :3], means[:, 3:6], low, high)
    return Sighting(footprints, steps, (own[both], earlier[both], shared[both]), side**axes / in_object)
