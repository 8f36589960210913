"""The contour criterion's basins: small regions that meet where the gradient is steepest."""

import math

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.gradient_weights import USUAL_BLUR, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA
from gpuseg.methods import merging
from gpuseg.methods.hierarchy.contour.gradients import spread_evenly
from gpuseg.methods.hierarchy.contour.scales import View
from gpuseg.runtime.stages import stage

LARGEST_POLISHED_SCALE = 128  # pixels; a larger object's area hardly depends on one pixel of outline
SAMPLED_PAIRS = 1 << 13  # of neighbours, for their usual difference


def find_basins(
    intensities: Intensities, size: int, view: View, backend: Backend, ridges: Array | None = None
) -> tuple[Array, int]:
    """Basins of about `size` pixels or more, and their number. They also meet on the `ridges` of an edge map."""
    with stage("basins"):
        weights = GradientWeights.with_spacing(USUAL_BLUR, view.spacing)
        edges = merging.gradient_edge_map(intensities, weights, backend, ridges)
        basins, count = merging.basins(intensities, edges, size, backend)
    if count < 2 or ridges is not None or len(basins) > 1 or view.scale > LARGEST_POLISHED_SCALE:
        return basins, count
    with stage("polishing"):
        return _polished(basins, count, intensities, backend), count


def _polished(basins: Array, count: int, intensities: Intensities, backend: Backend) -> Array:
    """Give each pixel on a border to the basin whose mean it is nearest.

    A blurred, convex object is steepest inside its true outline, which lies at half its height. The noisier the
    picture, the more a pixel goes with most of its neighbours instead.
    """
    geometry, sums = map(backend.to_host, backend.regions.tally(basins, count, intensities.values))
    sizes = np.maximum(geometry[:, AREA, None], 1)
    means = ((2 * sums + sizes) // (2 * sizes)).astype(np.uint8)
    pulls = np.array([_usual_difference(intensities, backend)])
    backend.polishing.polish(basins, intensities.values, backend.to_device(means), backend.to_device(pulls))
    return backend.painting.look_up(basins, backend.ward_basins.raster_ranks(basins, count), in_place=True)


def _usual_difference(intensities: Intensities, backend: Backend) -> int:
    """The mean difference between a pixel and the next, rounded up and summed over the channels."""
    pixels = math.prod(intensities.values.shape[:3])
    firsts = spread_evenly(pixels - 1, SAMPLED_PAIRS)
    places = backend.to_device(np.stack([firsts, firsts + 1]))

    def pairs_of(array: Array) -> np.ndarray:
        return backend.to_host(array.reshape(pixels, -1).take(places, axis=0))

    differences = np.abs(np.subtract(*pairs_of(intensities.values), dtype=np.int64))
    if intensities.mask is not None:
        differences = differences[np.logical_and(*pairs_of(intensities.mask))[:, 0]]
    return int(np.ceil(differences.sum(axis=0) / max(len(differences), 1)).sum())
