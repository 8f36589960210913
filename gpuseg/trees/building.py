"""From a picture to its hierarchy (Calderero and Marques, IEEE Transactions on Image Processing, 2010)."""

from types import ModuleType
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.errors import InputError
from gpuseg.levels import Levels, to_levels
from gpuseg.picture import Array, Picture, as_array, as_picture, beside
from gpuseg.stages import stage
from gpuseg.trees import contour, statistical, tallies
from gpuseg.trees.divergences import Models
from gpuseg.trees.graphs import Merges, new_merges
from gpuseg.trees.options import Options
from gpuseg.trees.tree import Tree, rank

LOWEST_LEVEL = 1e-30  # so that level 0 applies no merge, even one that is free


def hierarchy(
    image: Any,
    *,
    criterion: str = "contour",
    model: str = "iid",
    weighted: bool = True,
    bins: int = 10,
    alpha: float = 0.15,
    basin: int = 64,
    initial: Any = None,
    color_space: str = "ycbcr",
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: str = "auto",
) -> Tree:
    """Merge neighbouring regions, the cheapest pair first, into a tree that holds every scale.

    Every back end gives the same tree.

    Parameters
    ----------
    image : array or Pillow image
        As for `srm`. A device array gives a tree whose cuts are CuPy arrays.
    criterion : {"contour", "kl", "bhattacharyya"}
        "contour" weighs colour, texture and the border, and suits photographs. The others are the paper's
        Kullback–Leibler and Bhattacharyya criteria, which compare only what is inside the regions, and suit textures.
    model : {"iid", "markov"}
        The paper's criteria compare histograms, or the co-occurrence matrices of neighbouring pixels.
    weighted : bool
        The paper's criteria weigh costs by the regions' sizes, or follow the scale order instead.
    bins : int
        Cells for each channel, between its own minimum and maximum; 2 to 256.
    alpha : float
        The paper's α. In the scale order, regions smaller than α times the mean size merge first.
    basin : int
        The least size, in pixels, of the regions to start from.
    initial : integer array of the picture's shape, optional
        Start from these regions instead. Each value is one region, 0 included, connected or not.
    color_space : {"ycbcr", "native"}
        Whether three channels are converted from RGB to YCbCr.
    mask, channel_axis, volume, value_range, backend
        As for `srm`.

    Returns
    -------
    Tree

    Raises
    ------
    InputError
        If the image or an option is invalid, or two options do not go together.
    BackendError
        If `backend="cuda"` cannot run.

    Examples
    --------
    >>> tree = hierarchy(np.uint8([[0, 0, 10, 10, 250, 250]]), initial=[[0, 0, 1, 1, 2, 2]])
    >>> tree.cut(2)
    array([[1, 1, 1, 1, 2, 2]], dtype=int32)
    """
    options = Options(criterion, model, weighted, bins, alpha, basin, color_space)
    picture = as_picture(image, mask, channel_axis, volume)
    names = None if initial is None else _as_names(initial, picture)

    def work(stages: ModuleType) -> tuple[Array, int, Merges]:
        levels = to_levels(picture, value_range, stages)
        with stage("basins"):
            if names is None:
                basins, count = stages.merging.basins(levels, min(int(basin), picture.pixels))
            else:
                basins, count = stages.adjacency.renumber(stages.to_device(names), levels.mask)
        merges = _merges(levels, basins, int(count), options, len(picture.shape), stages)
        return backends.deliver(basins, picture, stages), int(count), merges

    basins, count, merges = backends.run(backend, picture, work)
    return new_tree(basins.reshape(picture.shape), count, merges, criterion)


def new_tree(basins: Array, count: int, merges: Merges, criterion: str) -> Tree:
    heights = np.maximum.accumulate(np.where(merges.forced, 0.0, merges.costs))
    if criterion == "contour":
        levels = 1 - 1 / (heights + 1)  # h / (h + 1), in a form that rounding cannot make fall
        automatic = count - int(np.count_nonzero(levels <= contour.AUTOMATIC_LEVEL))
    else:
        levels = heights / (heights.max(initial=0) or 1)
        ranked = rank(merges.costs, merges.forced, count)
        automatic = ranked[0].regions if ranked and ranked[0].score > 0 else count - len(levels)
    return Tree(basins, *merges, np.maximum(levels, LOWEST_LEVEL), count, automatic, criterion)


def _merges(levels: Levels, basins: Array, count: int, options: Options, axes: int, backend: ModuleType) -> Merges:
    if count < 2:
        return new_merges(0)
    if options.criterion == "contour":
        tallied = tallies.for_contours(levels, basins, count, options, backend)
        with stage("agglomeration"):
            return contour.agglomerate(tallied, contour.fitted(tallied.in_colour))
    counts, pairs = tallies.for_statistics(levels, basins, count, options, axes, backend)
    with stage("agglomeration"):
        per_pixel = 2 * axes if options.model == "markov" else 1
        sizes = counts[:, 0].sum(axis=1) // per_pixel
        models = Models(counts, sizes, per_pixel, options.criterion == "kl", bool(options.weighted))
        return statistical.agglomerate(models, pairs, float(options.alpha))[0]


def _as_names(initial: Any, picture: Picture) -> Array:
    """`initial` as unsigned integers that are equal where its values are, in the shape of the levels."""
    array = as_array(initial, "initial")
    if array.shape != picture.shape:
        raise InputError(f"initial has shape {array.shape}, but the image's pixels have shape {picture.shape}")
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            array, given = array.astype(np.int64), array
        wrong = (array != given).reshape(picture.values.shape[:3])
        if (wrong if picture.mask is None else wrong & beside(picture.mask, wrong)).any():
            raise InputError("initial must be a label image, which holds only whole numbers")
    return array.view(f"u{array.dtype.itemsize}").reshape(picture.values.shape[:3])
