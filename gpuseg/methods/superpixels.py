"""A stated number of connected regions, of about one size."""

import math
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_BASINS, check_basins, least_basin
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA, Tallies
from gpuseg.errors import InputError
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.dendrogram.tree import regions_of_size
from gpuseg.methods.hierarchy.options import TreeOptions, check_whole
from gpuseg.methods.hierarchy.ward import agglomeration as ward
from gpuseg.methods.hierarchy.ward import basins as ward_basins
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName, ColorSpace, Labels, device_aware

BASINS_EACH = 16  # a superpixel would hold so many basins of the least size
PULL = 0.5  # of each neighbour on a border's pixel, in each channel, as a share of the mean edge weight


@device_aware
def superpixels(
    image: Any,
    regions: int | None = None,
    *,
    size: float | None = None,
    compactness: float = 1.0,
    color_space: ColorSpace = "ycbcr",
    spacing: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> Labels:
    """Divide a picture into connected regions of about one size, whose borders follow its edges.

    Every back end gives the same labels. For several sizes that nest, use `hierarchy(criterion="ward")`.

    Parameters
    ----------
    image : array or Pillow image
        As for `srm`, with any number of bands. A device array gives a CuPy array.
    regions : int, optional
        Exactly so many regions.
    size : float, optional
        Instead, their mean size: their number is that of the unmasked pixels over this, rounded.
    compactness : float
        How much shape counts beside colour, from 0. At 10 the regions are squat, and at 100 colour hardly counts.
    color_space : {"ycbcr", "native"}
        Whether three channels are RGB, to be compared by luma and chroma.
    spacing : float or one for each axis, optional
        A pixel's extent. Regions are then compact in space, and not in pixels.
    mask, channel_axis, volume, value_range, backend
        As for `srm`.

    Returns
    -------
    int32 array of the picture's shape
        Labels 1..n in raster order of each region's first pixel, and 0 where masked.

    Raises
    ------
    InputError
        If the image or an option is invalid, or `regions` is more than the pixels or fewer than the mask's parts.
    BackendError
        If `backend="cuda"` cannot run.

    Examples
    --------
    >>> superpixels(np.uint8([[0, 0, 0, 0, 90, 90, 250, 250]]), 3)
    array([[1, 1, 1, 1, 2, 2, 3, 3]], dtype=int32)
    """
    if (regions is None) == (size is None):
        raise InputError("superpixels takes either a number of regions or a size")
    options = TreeOptions("ward", color_space=color_space, compactness=compactness)
    if regions is not None:
        check_whole("the number of regions", regions, 1, MAX_BASINS)
    picture = as_picture(image, mask, channel_axis, volume)
    steps = as_spacing(spacing, len(picture.shape))

    def work(chosen: Backend) -> Array:
        intensities = to_intensities(picture, value_range, chosen)
        wanted = regions_of_size(size, intensities.count) if regions is None else int(regions)
        if wanted > intensities.count:
            raise InputError(f"cannot make {wanted:,} regions of {intensities.count:,} unmasked pixels")
        check_basins(wanted, options.counters(intensities.values.shape[-1]))
        labels, count = _divide(intensities, wanted, options, steps, chosen)
        if regions is not None and count > wanted:
            raise InputError(f"cannot make {wanted:,} connected regions: the mask leaves {count:,} separate parts")
        return backends.deliver(labels, picture, chosen)

    return backends.run(backend, picture, work, "superpixels").reshape(picture.shape)


def _divide(
    intensities: Intensities, wanted: int, options: TreeOptions, spacing: tuple[float, ...] | None, backend: Backend
) -> tuple[Array, int]:
    """The labels and their count, which is more than `wanted` if the mask leaves more parts."""
    if not wanted:
        return backend.xp.zeros(intensities.values.shape[:3], np.int32), 0
    grid, basins, count = _enough_basins(intensities, wanted, spacing, backend)
    found = ward_basins.survey(basins, count, grid, options, backend)
    with stage("agglomeration"):
        regions = ward_basins.regions(found, grid, options)
        merges = ward.agglomerate(regions, found.pairs, wanted).pairs
    with stage("cut"):
        owners = merge_lists.owners(merges, count)
        labels = backend.painting.look_up(basins, owners, in_place=True)
        if len(labels) == 1:
            pull = round(PULL * regions.contrast * found.tallies.sums.shape[1]) + 1
            backend.polishing.polish(labels, grid.intensities.values, _mean_intensities(found.tallies, owners), pull)
    return ward_basins.enlarged(labels, grid, intensities, backend), count - len(merges)


def _enough_basins(
    intensities: Intensities, wanted: int, spacing: tuple[float, ...] | None, backend: Backend
) -> tuple[ward_basins.BasinGrid, Array, int]:
    # Finer basins than these gain little accuracy, and cost time.
    fine_enough = max(math.isqrt(intensities.count) // 18, 20)
    size = intensities.count // wanted
    no_specks = min(size // 5, 3)
    basin = max(min(size // BASINS_EACH, fine_enough), no_specks, least_basin(intensities.count))
    enough = max(min(2 * wanted, MAX_BASINS // 4), wanted)
    while True:
        with stage("basins"):
            grid = ward_basins.new_grid(intensities, basin, spacing, backend)
            basins, count = ward_basins.basins(grid, basin, backend)
        if count >= enough or basin == 1:
            return grid, basins, count
        basin //= 2


def _mean_intensities(tallies: Tallies, owners: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.bincount(owners, tallies.geometry[:, AREA]), 1)
    return np.stack([np.bincount(owners, sums) / sizes + 0.5 for sums in tallies.sums.T], axis=1).astype(np.uint8)
