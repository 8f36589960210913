"""A stated number of connected regions, of about one size."""

import math
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_BASINS, check_basins, least_basin
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA, Tallies
from gpuseg.data.tones import Tones
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.spacing import as_spacing
from gpuseg.inputs.tones import to_tones
from gpuseg.methods.trees import even, forests, ward
from gpuseg.methods.trees.options import TreeOptions, check_whole
from gpuseg.methods.trees.tree import regions_of_size
from gpuseg.runtime.stages import stage

BASINS_EACH = 16  # a superpixel would hold so many basins of the least size
PULL = 0.5  # of each neighbour on a border's pixel, in each channel, as a share of the mean edge weight


def superpixels(
    image: Any,
    regions: int | None = None,
    *,
    size: float | None = None,
    compactness: float = 1.0,
    color_space: str = "ycbcr",
    spacing: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: str = "auto",
) -> Array:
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
        tones = to_tones(picture, value_range, chosen)
        wanted = regions_of_size(size, tones.count) if regions is None else int(regions)
        if wanted > tones.count:
            raise InputError(f"cannot make {wanted:,} regions of {tones.count:,} unmasked pixels")
        check_basins(wanted, options.counters(tones.values.shape[-1]))
        labels, count = _divide(tones, wanted, options, steps, chosen)
        if regions is not None and count > wanted:
            raise InputError(f"cannot make {wanted:,} connected regions: the mask leaves {count:,} separate parts")
        return backends.deliver(labels, picture, chosen)

    return backends.run(backend, picture, work, "superpixels").reshape(picture.shape)


def _divide(
    tones: Tones, wanted: int, options: TreeOptions, spacing: tuple[float, ...] | None, backend: Backend
) -> tuple[Array, int]:
    """The labels and their count, which is more than `wanted` if the mask leaves more parts."""
    if not wanted:
        return backend.xp.zeros(tones.values.shape[:3], np.int32), 0
    grid, basins, count = _enough_basins(tones, wanted, spacing, backend)
    found = even.survey(basins, count, grid, options, backend)
    with stage("agglomeration"):
        regions = even.regions(found, grid, options)
        merges = ward.agglomerate(regions, found.pairs, wanted).pairs
    with stage("cut"):
        owners = forests.owners(merges, count)
        labels = backend.painting.look_up(basins, owners, in_place=True)
        if len(labels) == 1:
            pull = round(PULL * regions.contrast * found.tallies.sums.shape[1]) + 1
            backend.polishing.polish(labels, grid.tones.values, _mean_tones(found.tallies, owners), pull)
    return even.enlarged(labels, grid, tones, backend), count - len(merges)


def _enough_basins(
    tones: Tones, wanted: int, spacing: tuple[float, ...] | None, backend: Backend
) -> tuple[even.BasinGrid, Array, int]:
    # Finer basins than these gain little accuracy, and cost time.
    fine_enough = max(math.isqrt(tones.count) // 18, 20)
    size = tones.count // wanted
    no_specks = min(size // 5, 3)
    basin = max(min(size // BASINS_EACH, fine_enough), no_specks, least_basin(tones.count))
    enough = max(min(2 * wanted, MAX_BASINS // 4), wanted)
    while True:
        with stage("basins"):
            grid = even.new_grid(tones, basin, spacing, backend)
            basins, count = even.basins(grid, basin, backend)
        if count >= enough or basin == 1:
            return grid, basins, count
        basin //= 2


def _mean_tones(tallies: Tallies, owners: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.bincount(owners, tallies.geometry[:, AREA]), 1)
    return np.stack([np.bincount(owners, sums) / sizes + 0.5 for sums in tallies.sums.T], axis=1).astype(np.uint8)
