"""`superpixels`: a stated number of connected regions of about one size, cut from a Ward dendrogram."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_GRAPH_BASINS
from gpuseg.data.picture import Array, Picture
from gpuseg.errors import InputError
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy.options import TreeOptions, check_whole
from gpuseg.methods.srm import SURELY_ONE_SLAB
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
    out: Any = None,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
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
    out, memory, scratch
        As for `srm`. A picture that does not fit is divided in slabs, with the same labels. Not for a batch.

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
    >>> superpixels(np.uint8([[0, 0, 0, 0, 90, 90, 250, 250]]), 3)
    array([[1, 1, 1, 1, 2, 2, 3, 3]], dtype=int32)
    """
    if (regions is None) == (size is None):
        raise InputError("superpixels takes either a number of regions or a size")
    options = TreeOptions("ward", color_space=color_space, compactness=compactness)
    if regions is not None:
        check_whole("the number of regions", regions, 1, MAX_GRAPH_BASINS)
    if batch:
        if out is not None or memory is not None or scratch is not None:
            raise InputError("out, memory and scratch do not apply to a batch")
        request = Request(regions, size, options, as_spacing(spacing, 2))
        return _of_batch(as_batch(image, mask, channel_axis, volume), request, value_range, backend)

    request = Request(regions, size, options, as_spacing(spacing, 3 if volume else 2))
    whole = partial(_of_picture, request=request, value_range=value_range, choice=backend)
    if out is None and memory is None and isinstance(image, np.ndarray) and image.size <= SURELY_ONE_SLAB:
        return whole(as_picture(image, mask, channel_axis, volume))
    from gpuseg.inputs.sources import ArraySource
    from gpuseg.methods.srm.slabs.arrays import label_array
    from gpuseg.methods.srm.slabs.layout import Needs
    from gpuseg.methods.superpixels import slabs

    source = ArraySource(image, mask, channel_axis, volume)
    in_slabs = partial(slabs.in_slabs, source, request, value_range, backend)
    needs = slabs.needs_of(Needs.of(source, 0), request)
    return label_array(source, needs, whole, in_slabs, backend, out, memory, scratch)


def _of_picture(picture: Picture, request: Request, value_range: Any, choice: str) -> Array:
    def work(backend: Backend) -> Array:
        labels, count = divide(to_intensities(picture, value_range, backend), request, backend)
        request.check_made(count)
        return backends.deliver(labels, picture, backend)

    return backends.run(choice, picture, work, "superpixels").reshape(picture.shape)


def _of_batch(batch: Picture, request: Request, value_range: Any, choice: str) -> Array:
    def work(backend: Backend) -> Array:
        return backends.deliver(divide_batch(batch, value_range, request, backend), batch, backend)

    # What to compile ahead goes by the number of axes, and a batch's pictures have two.
    as_one = replace(batch, shape=(batch.pixels // batch.shape[-1], batch.shape[-1]))
    return backends.run(choice, as_one, work, "superpixels")
