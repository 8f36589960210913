"""Other libraries' methods, to time beside ours. None is a dependency."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gpuseg.benchmark import pictures

SUPERPIXELS = 200  # that each method is asked for


def dpm_srm(grey: np.ndarray) -> Any:
    """Fiji's statistical region merging, ported to C++, at its default Q of 25."""
    import dpm_srm

    merging = dpm_srm.SRM2D_u8(grey, Q=25)
    merging.segment()
    return merging.get_result()


def opencv(colour: np.ndarray, **settings: float) -> Any:
    """Felzenszwalb and Huttenlocher's graph segmentation. By default σ = 0.5, k = 300 and min_size = 100."""
    return import_module("cv2.ximgproc").segmentation.createGraphSegmentation(**settings).processImage(colour)


def scikit_image(colour: np.ndarray) -> Any:
    """The same method in scikit-image, with OpenCV's defaults."""
    return import_module("skimage.segmentation").felzenszwalb(colour, scale=300, sigma=0.5, min_size=100)


def higra(colour: np.ndarray) -> Any:
    """The watershed hierarchy by area on colour differences, and one cut."""
    import higra

    graph = higra.get_4_adjacency_graph(colour.shape[:2])
    weights = higra.weight_graph(graph, colour.astype(np.float32), higra.WeightFunction.L2)
    tree, altitudes = higra.watershed_hierarchy_by_area(graph, weights)
    return higra.labelisation_horizontal_cut_from_num_regions(tree, altitudes, 12)


def seeds(colour: np.ndarray, count: int = SUPERPIXELS) -> Any:
    """OpenCV's SEEDS superpixels, with four levels of blocks and its default of four iterations."""
    height, width, channels = np.atleast_3d(colour).shape
    method = import_module("cv2.ximgproc").createSuperpixelSEEDS(width, height, channels, count, 4)
    method.iterate(colour)
    return method.getLabels()


def _suits_seeds(height: int, width: int) -> bool:
    """On a small or a narrow picture SEEDS crashes, or never ends."""
    return min(height, width) >= max(64, max(height, width) / 8)


def slic(colour: np.ndarray, count: int = SUPERPIXELS) -> Any:
    """scikit-image's SLIC superpixels, with its defaults."""
    return import_module("skimage.segmentation").slic(np.atleast_3d(colour), count)


def watershed(colour: np.ndarray) -> Any:
    """scikit-image's watershed of the Sobel gradient, from the seeds that `markers` gets."""
    gradient = import_module("skimage.filters").sobel(pictures.grey(colour))
    return import_module("skimage.segmentation").watershed(gradient, pictures.seeds(gradient.shape))


def threshold(picture: np.ndarray, radius: int = pictures.NUCLEUS_RADIUS) -> Any:
    """scikit-image's Otsu threshold, distance transform and watershed, for bright objects of about this radius."""
    filters = import_module("skimage.filters")
    smooth = filters.gaussian(picture, 1)
    return split_at_necks(smooth > filters.threshold_otsu(smooth), radius)


def split_at_necks(inside: np.ndarray, radius: float) -> Any:
    """A watershed of the distance to the background, from that distance's peaks."""
    depths = ndimage.distance_transform_edt(inside)
    peaks = import_module("skimage.feature").peak_local_max(
        import_module("skimage.filters").gaussian(depths, 1),
        max(round(0.7 * radius), 1),
        radius / 4,
        exclude_border=False,
    )
    markers = np.zeros(inside.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    return import_module("skimage.segmentation").watershed(-depths, markers, mask=inside)


def regionprops(labels: np.ndarray, picture: np.ndarray) -> Any:
    """scikit-image's table, less the extremes, the shape and the neighbours."""
    properties = "label", "area", "intensity_mean", "intensity_std", "centroid", "bbox"
    return import_module("skimage.measure").regionprops_table(labels, picture, properties)


def cc3d(labels: np.ndarray, _picture: np.ndarray) -> Any:
    return import_module("cc3d").contacts(labels, connectivity=4)


def rasterio(labels: np.ndarray, _picture: np.ndarray) -> Any:
    """GDAL's polygons, as GeoJSON's lists and not yet Shapely's."""
    return list(import_module("rasterio.features").shapes(labels))


class Peer(NamedTuple):
    segment: Callable[..., Any]  # of the picture, after the labels if its rival starts from them
    module: str
    rival_of: str  # our method that does the same job
    grey: bool = False  # it takes no colour
    takes: Callable[[int, int], bool] = lambda _height, _width: True

    def installed(self) -> bool:
        try:
            import_module(self.module)
        except ImportError:
            return False
        return True


PEERS = {
    "dpm_srm": Peer(dpm_srm, "dpm_srm", "srm", grey=True),
    "opencv": Peer(opencv, "cv2.ximgproc", "srm"),
    "scikit-image": Peer(scikit_image, "skimage.segmentation", "srm"),
    "higra": Peer(higra, "higra", "hierarchy"),
    "seeds": Peer(seeds, "cv2.ximgproc", "superpixels", takes=_suits_seeds),
    "slic": Peer(slic, "skimage.segmentation.slic_superpixels", "superpixels"),
    "watershed": Peer(watershed, "skimage.segmentation._watershed", "markers"),
    "threshold": Peer(threshold, "skimage.segmentation._watershed", "objects", grey=True),
    "regionprops": Peer(regionprops, "skimage.measure", "regions"),
    "cc3d": Peer(cc3d, "cc3d", "adjacency"),
    "rasterio": Peer(rasterio, "rasterio.features", "polygons"),
}
