"""The contour criterion's basins: small regions that meet where the gradient is steepest."""

import math

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.gradient_weights import USUAL_BLUR, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_GRAPH_BASINS, least_basin
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA
from gpuseg.methods import merging
from gpuseg.methods.hierarchy.contour.gradients import spread_evenly
from gpuseg.methods.hierarchy.contour.scales import LARGEST_BASIN, View, basin_for
from gpuseg.runtime.stages import stage

LARGEST_POLISHED_SCALE = 128  # pixels; a larger object's area hardly depends on one pixel of outline
SAMPLED_PAIRS = 1 << 13  # of neighbours, for their usual difference


def find_basins(
    intensities: Intensities, size: int, view: View, backend: Backend, ridges: Array | None = None
) -> tuple[Array, int]:
    """Basins of about `size` pixels or more, and their number. They also meet on the `ridges` of an edge map."""
    with stage("basins"):
        basins, count = merging.basins(intensities, edge_map(intensities, view, backend, ridges), size, backend)
    if count < 2 or ridges is not None or not are_polished(view, len(basins) > 1):
        return basins, count
    with stage("polishing"):
        return _polished(basins, count, intensities, backend), count


def least_size(view: View, pixels: int) -> int:
    """The basins' size by default, in a picture of so many unmasked pixels."""
    not_too_many = max(min(least_basin(pixels), LARGEST_BASIN), least_basin(pixels, MAX_GRAPH_BASINS))
    return max(basin_for(*view), not_too_many)


def edge_map(intensities: Intensities, view: View, backend: Backend, ridges: Array | None = None) -> Array:
    return merging.gradient_edge_map(
        intensities, GradientWeights.with_spacing(USUAL_BLUR, view.spacing), backend, ridges
    )


def are_polished(view: View, is_volume: bool) -> bool:
    return not is_volume and view.scale <= LARGEST_POLISHED_SCALE


def _polished(basins: Array, count: int, intensities: Intensities, backend: Backend) -> Array:
    """Give each pixel on a border to the basin whose mean it is nearest.

    A blurred, convex object is steepest inside its true outline, which lies at half its height. The noisier the
    picture, the more a pixel goes with most of its neighbours instead.
    """
    geometry, sums = map(backend.to_host, backend.regions.tally(basins, count, intensities.values))
    means = rounded_means(sums, geometry[:, AREA])
    pulls = pulls_of(sampled_differences(intensities, sampled_pixels(basins.size), backend))
    backend.polishing.polish(basins, intensities.values, backend.to_device(means), backend.to_device(pulls))
    return backend.painting.look_up(basins, backend.ward_basins.raster_ranks(basins, count), in_place=True)


def rounded_means(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    sizes = np.maximum(sizes[:, None], 1)
    return ((2 * sums + sizes) // (2 * sizes)).astype(np.uint8)


def sampled_pixels(pixels: int) -> np.ndarray:
    return spread_evenly(pixels - 1, SAMPLED_PAIRS)


def sampled_differences(intensities: Intensities, firsts: np.ndarray, backend: Backend) -> np.ndarray:
    """Each channel's summed difference between the pixels `firsts` and the next, and then the number of such pairs."""
    places = backend.to_device(np.stack([firsts, firsts + 1]))

    def pairs_of(array: Array) -> np.ndarray:
        return backend.to_host(array.reshape(math.prod(array.shape[:3]), -1).take(places, axis=0))

    differences = np.abs(np.subtract(*pairs_of(intensities.values), dtype=np.int64))
    if intensities.mask is not None:
        differences = differences[np.logical_and(*pairs_of(intensities.mask))[:, 0]]
    return np.append(differences.sum(axis=0), len(differences))


def pulls_of(differences: np.ndarray) -> np.ndarray:
    """The picture's pull: the mean difference between neighbours, rounded up and summed over the channels."""
    return np.array([int(np.ceil(differences[:-1] / max(differences[-1], 1)).sum())])
