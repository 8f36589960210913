"""`superpixels`: a stated number of connected regions of about one size, cut from a Ward dendrogram."""

from dataclasses import replace
from typing import Any

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_BASINS
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy.options import TreeOptions, check_whole
from gpuseg.methods.superpixels.batches import as_batch, divide_batch
from gpuseg.methods.superpixels.dividing import Request, divide
from gpuseg.typing import BackendName, ColorSpace, Labels, device_aware


@device_aware
def superpixels(
    image: Any,
    regions: int | None = None,
    *,
    size: float | None = None,
    batch: bool = False,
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

    Every back end gives the same labels.

    Parameters
    ----------
    image : array or Pillow image
        As for `srm`, with any number of channels. A device array gives a CuPy array.
    regions : int, optional
        Exactly so many regions.
    size : float, optional
        Instead, their mean size. Each connected component of the mask gets as many regions as its pixels over this,
        rounded, and at least one.
    batch : bool
        The first axis counts pictures: the shape is (N, H, W) or (N, H, W, C), or with `channel_axis=1` (N, C, H, W).
        Each gets the labels that it would get alone. A mask has the shape (N, H, W), or (H, W) for them all.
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
    int32 array of the picture's shape, or (N, H, W)
        Labels 1..n in raster order of each region's first pixel, and 0 where masked.

    Raises
    ------
    InputError
        If the image or an option is invalid, or `regions` is more than the unmasked pixels or fewer than the mask's
        connected components.
    BackendError
        If `backend="cuda"` cannot run.

    See Also
    --------
    hierarchy : With `criterion="ward"`, regions of the same kind at every size.

    References
    ----------
    J. H. Ward, "Hierarchical grouping to optimize an objective function", Journal of the American Statistical
    Association 58 (1963). The cost of a merge has his factor for the sizes of two clusters.

    Examples
    --------
    >>> import numpy as np
    >>> superpixels(np.uint8([[0, 0, 0, 0, 90, 90, 250, 250]]), 3)
    array([[1, 1, 1, 1, 2, 2, 3, 3]], dtype=int32)
    """
    if (regions is None) == (size is None):
        raise InputError("superpixels takes either a number of regions or a size")
    options = TreeOptions("ward", color_space=color_space, compactness=compactness)
    if regions is not None:
        check_whole("the number of regions", regions, 1, MAX_BASINS)
    picture = (as_batch if batch else as_picture)(image, mask, channel_axis, volume)
    request = Request(regions, size, options, as_spacing(spacing, 2 if batch else len(picture.shape)))

    def work(chosen: Backend) -> Array:
        if batch:
            labels = divide_batch(picture, value_range, request, chosen)
        else:
            labels, count = divide(to_intensities(picture, value_range, chosen), request, chosen)
            request.check_made(count)
        return backends.deliver(labels, picture, chosen)

    # What to compile ahead goes by the number of axes, and a batch's pictures have two.
    as_one = replace(picture, shape=(picture.pixels // picture.shape[-1], picture.shape[-1])) if batch else picture
    return backends.run(backend, as_one, work, "superpixels").reshape(picture.shape)
