"""`hierarchy`: find a picture's basins, merge them by the chosen criterion, and return the `Tree`."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_GRAPH_BASINS, check_basins
from gpuseg.data.picture import Array, Picture, device_of, is_on_device
from gpuseg.inputs.guides import Guides, as_guides
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.pictures import as_picture, within
from gpuseg.methods import merging
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import agglomeration as contour
from gpuseg.methods.hierarchy.contour import dinov2, guidance, scales
from gpuseg.methods.hierarchy.contour.basins import find_basins, least_size
from gpuseg.methods.hierarchy.dendrogram.tree import Tree, rank
from gpuseg.methods.hierarchy.graph.adjacency import Merges, new_merges
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.statistical import agglomeration as statistical
from gpuseg.methods.hierarchy.statistical.divergences import Models
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.methods.hierarchy.ward import tree as ward
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName, ColorSpace, Criterion, Model, device_aware

LOWEST_LEVEL = 1e-30  # so that level 0 applies no merge, even one that is free


@device_aware
def hierarchy(
    image: Any,
    *,
    criterion: Criterion = "contour",
    model: Model = "iid",
    weighted: bool = True,
    bins: int = 10,
    alpha: float = 0.15,
    basin: int | None = None,
    scale: float | None = None,
    compactness: float = 1.0,
    features: Any = None,
    edges: Any = None,
    spacing: Any = None,
    initial: Any = None,
    color_space: ColorSpace = "ycbcr",
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> Tree:
    """Merge neighbouring regions, the cheapest pair first, into a tree that holds every scale.

    Every back end gives the same tree from the same arrays. A network's own output can differ between devices.

    Parameters
    ----------
    image : array or Pillow image
        As for `srm`. A device array gives a tree whose cuts are CuPy arrays.
    criterion : {"contour", "ward", "kl", "bhattacharyya"}
        "contour" weighs colour, texture and the border, and suits photographs and cells. "ward" keeps the regions of
        each cut about one size. The others are the paper's Kullback–Leibler and Bhattacharyya criteria, which compare
        only what is inside the regions, and suit textures.
    model : {"iid", "markov"}
        The paper's criteria compare histograms, or the co-occurrence matrices of neighbouring pixels.
    weighted : bool
        The paper's criteria weigh costs by the regions' sizes, or follow the scale order instead.
    bins : int
        Cells for each channel, over its own range; 2 to 256.
    alpha : float
        The paper's α. In the scale order, regions smaller than α times the mean size merge first.
    basin : int, optional
        The least size, in pixels, of the regions to start from. It is 64, or for the contour criterion less where the
        objects are small. For "ward" it is 16, or less in a small picture, and only approximate.
    scale : float, optional
        The objects' width in pixels, for the contour criterion. By default it is measured from the picture.
    compactness : float
        For "ward", as in `superpixels`.
    features : array of shape (h, w, D), str or path, optional
        A network's features, as more cues for the contour criterion. They span the picture at any resolution, and a
        volume's have the shape (d, h, w, D). Or a model to compute them, which needs the extra `learned`: "dinov2",
        or the name on the Hugging Face hub or the folder of another DINOv2.
    edges : array of the picture's shape, optional
        Boundary probabilities from 0 to 1, or in uint8 or uint16, for the contour criterion. They shape the basins too.
    spacing : float or sequence of float, optional
        A pixel's size along each axis, such as (z, y, x). The paper's criteria ignore it, and only the ratios
        matter: `scale` counts pixels along the finest axis.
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

    See Also
    --------
    Tree : The result, and the ways to cut it.
    srm : One partition, in less time.
    superpixels : One cut of a Ward tree, with basins that suit its number of regions.

    References
    ----------
    .. [1] Calderero and Marques, "Region merging techniques using information theory statistical measures", IEEE
       Transactions on Image Processing, 2010. This is "the paper" above.

    Examples
    --------
    >>> tree = hierarchy(np.uint8([[0, 0, 10, 10, 250, 250]]), initial=[[0, 0, 1, 1, 2, 2]])
    >>> tree.cut(2)
    array([[1, 1, 1, 1, 2, 2]], dtype=int32)
    """
    options = TreeOptions(criterion, model, weighted, bins, alpha, basin, color_space, scale, compactness)
    picture = as_picture(image, mask, channel_axis, volume)
    names, picture = (None, picture) if initial is None else _as_names(initial, picture)
    guides, picture = as_guides(features, edges, spacing, picture)
    if features is not None or edges is not None:
        options.check_contour("edges" if features is None else "features")
    if basin == 1 and names is None:  # their number is known, so refuse too many before any work
        with device_of(picture.values):
            pixels = picture.pixels if picture.mask is None else int(picture.mask.sum())
        most = MAX_GRAPH_BASINS if criterion == "ward" else None
        check_basins(pixels, options.counters(picture.values.shape[-1]), most)

    def work(chosen: Backend) -> tuple[Array, int, Merges]:
        intensities = to_intensities(picture, value_range, chosen)
        if criterion == "contour":
            basins, count, tallied = tally_contours(intensities, names, guides, options, chosen)
            with stage("agglomeration"):
                merges = new_merges(0) if tallied is None else contour.agglomerate(tallied)
        elif criterion == "ward":
            basins, count, merges = ward.build(intensities, names, options, guides.spacing, chosen)
        else:
            if names is None:
                basins, count = _papers_basins(intensities, basin or scales.LARGEST_BASIN, chosen)
            else:
                basins, count = _given_basins(names, intensities, chosen)
            merges = _merges(intensities, basins, count, options, len(picture.shape), chosen)
        return backends.deliver(basins, picture, chosen), count, merges

    basins, count, merges = backends.run(backend, picture, work, "hierarchy")
    tree = new_tree(basins.reshape(picture.shape), count, merges, criterion)
    return replace(tree, spacing=guides.spacing, _grid=picture.stated_grid)


def new_tree(basins: Array, count: int, merges: Merges, criterion: str) -> Tree:
    heights = np.maximum.accumulate(np.where(merges.forced, 0.0, merges.costs))
    if criterion == "contour":
        levels = 1 - 1 / (heights + 1)  # h / (h + 1), in a form that rounding cannot make fall
        automatic = count - int(np.count_nonzero(levels <= contour.AUTOMATIC_LEVEL))
    elif criterion == "ward":  # equal steps of level divide the number of regions by equal factors
        fewer = np.log(count / (count - np.arange(1, len(heights) + 1)))
        levels = fewer / (fewer.max(initial=0) or 1)
        automatic = count - int(np.count_nonzero(levels <= 0.5))
    else:
        levels = heights / (heights.max(initial=0) or 1)
        ranked = rank(merges.costs, merges.forced, count)
        automatic = ranked[0].regions if ranked and ranked[0].score > 0 else count - len(levels)
    return Tree(basins, *merges, np.maximum(levels, LOWEST_LEVEL), count, automatic, criterion)


def tally_contours(
    intensities: Intensities, names: Array | None, guides: Guides, options: TreeOptions, backend: Backend
) -> tuple[Array, int, BasinTallies | None]:
    """All of the contour criterion's work on pixels: the basins, their number, and their tallies if several."""
    view = scales.view_of(intensities, options.scale, backend, guides.spacing)
    edges = None if guides.edges is None else to_intensities(guides.edges, (0, guides.certainty), backend).values
    if names is None:
        size = options.basin or least_size(view, intensities.count)
        basins, count = find_basins(intensities, size, view, backend, edges)
    else:
        basins, count = _given_basins(names, intensities, backend)
    features = guides.features
    if guides.model is not None:
        with stage("network"):
            model = dinov2.load(guides.model, backend.name == "cuda")
            features = dinov2.features_of(backend.to_host(intensities.values), options.color_space == "ycbcr", model)
    if count < 2:
        return basins, count, None
    tallied = tallies.for_contours(intensities, basins, count, options, backend, view)
    return basins, count, guidance.guided(tallied, basins, features, edges, backend)


def _papers_basins(intensities: Intensities, size: int, backend: Backend) -> tuple[Array, int]:
    with stage("basins"):
        return merging.basins(intensities, backend.edges.edge_map(intensities, delta=1), size, backend)


def _given_basins(names: Array, intensities: Intensities, backend: Backend) -> tuple[Array, int]:
    with stage("basins"):
        basins, count = backend.adjacency.renumber(backend.to_device(names), intensities.mask)
    return basins, int(count)


def _merges(
    intensities: Intensities, basins: Array, count: int, options: TreeOptions, axes: int, backend: Backend
) -> Merges:
    if count < 2:
        return new_merges(0)
    counts, pairs = tallies.for_statistics(intensities, basins, count, options, axes, backend)
    with stage("agglomeration"):
        per_pixel = 2 * axes if options.model == "markov" else 1
        sizes = counts[:, 0].sum(axis=1) // per_pixel
        models = Models(counts, sizes, per_pixel, options.criterion == "kl", bool(options.weighted))
        return statistical.agglomerate(models, pairs, float(options.alpha))[0]


def _as_names(initial: Any, picture: Picture) -> tuple[Array, Picture]:
    """`initial` as unsigned integers that are equal where its values are, and the picture less what it hides."""
    values, keep = as_label_image(initial, "initial", grid=picture.grid, mask=picture.mask, zero_is_region=True)
    names = values.view(f"u{values.dtype.itemsize}").reshape(picture.values.shape[:3])
    if is_on_device(names):  # the work runs on the picture's device, and for a host picture on a stream of its own
        names = backends.beside(names, picture.values)
    return names, picture if keep is None else within(picture, keep)
