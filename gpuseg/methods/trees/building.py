"""From a picture to its hierarchy (Calderero and Marques, IEEE Transactions on Image Processing, 2010)."""

from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, Picture
from gpuseg.data.tones import Tones
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.pictures import as_picture, within
from gpuseg.inputs.tones import to_tones
from gpuseg.methods import merging
from gpuseg.methods.trees import contour, statistical, tallies
from gpuseg.methods.trees.divergences import Models
from gpuseg.methods.trees.graphs import Merges, new_merges
from gpuseg.methods.trees.options import TreeOptions
from gpuseg.methods.trees.tree import Tree, rank
from gpuseg.runtime.stages import stage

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
    options = TreeOptions(criterion, model, weighted, bins, alpha, basin, color_space)
    picture = as_picture(image, mask, channel_axis, volume)
    names, picture = (None, picture) if initial is None else _as_names(initial, picture)

    def work(chosen: Backend) -> tuple[Array, int, Merges]:
        tones = to_tones(picture, value_range, chosen)
        with stage("basins"):
            if names is None:
                basins, count = merging.basins(tones, int(basin), chosen)
            else:
                basins, count = chosen.adjacency.renumber(chosen.to_device(names), tones.mask)
        merges = _merges(tones, basins, int(count), options, len(picture.shape), chosen)
        return backends.deliver(basins, picture, chosen), int(count), merges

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


def _merges(tones: Tones, basins: Array, count: int, options: TreeOptions, axes: int, backend: Backend) -> Merges:
    if count < 2:
        return new_merges(0)
    if options.criterion == "contour":
        tallied = tallies.for_contours(tones, basins, count, options, backend)
        with stage("agglomeration"):
            return contour.agglomerate(tallied, contour.fitted(tallied.in_colour))
    counts, pairs = tallies.for_statistics(tones, basins, count, options, axes, backend)
    with stage("agglomeration"):
        per_pixel = 2 * axes if options.model == "markov" else 1
        sizes = counts[:, 0].sum(axis=1) // per_pixel
        models = Models(counts, sizes, per_pixel, options.criterion == "kl", bool(options.weighted))
        return statistical.agglomerate(models, pairs, float(options.alpha))[0]


def _as_names(initial: Any, picture: Picture) -> tuple[Array, Picture]:
    """`initial` as unsigned integers that are equal where its values are, and the picture less what it hides."""
    values, keep = as_label_image(initial, "initial", shape=picture.shape, mask=picture.mask, names="whole")
    names = values.view(f"u{values.dtype.itemsize}").reshape(picture.values.shape[:3])
    return names, picture if keep is None else within(picture, keep)
