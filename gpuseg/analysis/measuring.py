"""Tables of regions and of their borders."""

import math
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.analysis.contacts import HIGHER, PAIR_SHIFT, contacts_by_batch, sum_by_pair
from gpuseg.analysis.encoding import EncodedSlab, encode, encode_on_host, renumbered
from gpuseg.analysis.region_table import RegionTable, physical_size
from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import HostLabels
from gpuseg.data.picture import Array
from gpuseg.data.runs import Runs
from gpuseg.inputs.labels import as_labelled, where_they_lie
from gpuseg.inputs.spacing import as_spacing
from gpuseg.typing import BackendName, Table, device_aware


@device_aware
def regions(
    labels: Any,
    image: Any = None,
    *,
    spacing: Any = None,
    channel_axis: int | None = None,
    backend: BackendName = "auto",
) -> Table:
    """Measure each region.

    Parameters
    ----------
    labels : integer array of shape (H, W) or (D, H, W)
        Label 0 is left out. The others need not be consecutive.
    image : array or Pillow image, optional
        The picture whose values are averaged, in its own units. Pixels that are masked, NaN or infinite in it count
        as label 0.
    spacing : float or one for each axis, optional
        The size of a pixel, as (y, x) or (z, y, x).
    channel_axis : int, optional
        Where the image's channels are, if not last.
    backend : {"auto", "cpu", "cuda"}
        "auto" works where the labels lie. Every back end gives the same numbers, to the last bit.

    Returns
    -------
    dict of 1-D int64 and float64 arrays, one row for each label that occurs
        `label`, `area`, `mean_0`, ..., `centroid_y`, `centroid_x`, the box `min_y`, `min_x`, `max_y`, `max_x`, which
        includes both ends, `std_0`, ..., `perimeter` in pixel sides, and `neighbours`. With `spacing`, also
        `physical_area`, `physical_perimeter`, `physical_centroid_y` and `physical_centroid_x`. Volumes have the `_z`
        columns too, and `surface`, `physical_volume` and `physical_surface`.

        Then come each channel's extremes `min_0`, ..., `max_0`, ..., and the shape: `axis_major_length`,
        `axis_minor_length` and `orientation` as in scikit-image, `perimeter_estimate`, which is the length of the
        smooth outline by Crofton's formula, and `roundness`, which is 1 for a disc. Volumes have `axis_middle_length`,
        the unit vector `orientation_z`, `orientation_y`, `orientation_x`, and `surface_estimate`. With `spacing`, each
        column of the shape has a `physical_` version. CuPy arrays for device labels.

    See Also
    --------
    adjacency : The borders between the regions.
    polygons : Their outlines.

    Examples
    --------
    >>> table = regions([[1, 1, 2]], [[10, 20, 40]], spacing=0.5)
    >>> table["mean_0"], table["std_0"], table["perimeter"], table["physical_area"]
    (array([15., 40.]), array([5., 0.]), array([6, 4]), array([0.5 , 0.25]))
    """
    label_picture, picture = as_labelled(labels, image, channel_axis)
    steps = as_spacing(spacing, len(label_picture.shape))
    values, mask = (None, None) if picture is None else (picture.values, picture.mask)

    def work(backend: Backend) -> dict[str, Array]:
        slab = encode(label_picture.values[..., 0], values, backend, mask)
        columns = _measured(slab, label_picture.shape, 0 if values is None else values.shape[-1], steps)
        return {name: beside(column, label_picture.values) for name, column in columns.items()}

    return backends.run(where_they_lie(label_picture, backend), label_picture, work)


def regions_of_runs(labels: HostLabels, pixels: np.ndarray) -> Table:
    """`regions`, for labels that are 0 wherever the `pixels`, whose channels come last, are masked or not finite."""
    return _measured(encode_on_host(labels, np.ma.getdata(pixels)), labels.shape, pixels.shape[-1], None)


def _measured(slab: EncodedSlab, shape: tuple[int, ...], channels: int, steps: Any) -> Table:
    slab, originals = renumbered(slab)
    table = RegionTable(shape, len(originals) - 1, channels, steps)
    table.add(slab)
    return table.columns(np.arange(1, len(originals))) | {"label": originals[1:]}


@device_aware
def adjacency(labels: Any, *, spacing: Any = None, backend: BackendName = "auto") -> Table:
    """The region adjacency graph: the pairs of regions that touch along a side, or in a volume along a face.

    Parameters
    ----------
    labels : integer array of shape (H, W) or (D, H, W)
        Label 0 is left out. The others need not be consecutive.
    spacing, backend
        As for `regions`.

    Returns
    -------
    dict of 1-D arrays, one row for each pair, in order
        The lower label `source`, the higher `target`, and the border's `length` in pixel sides or voxel faces, all
        int64. With `spacing`, also its `physical_length`, which is an area in a volume. CuPy arrays for device labels.

    See Also
    --------
    regions : The measurements of each region, which are the graph's nodes.

    Examples
    --------
    >>> adjacency([[1, 1, 2], [3, 3, 2]])
    {'source': array([1, 1, 2]), 'target': array([2, 3, 3]), 'length': array([1, 2, 1])}
    """
    label_picture, _ = as_labelled(labels, None, None)
    shape = label_picture.shape
    steps = as_spacing(spacing, len(shape))

    def work(backend: Backend) -> dict[str, Array]:
        slab, originals = renumbered(encode(label_picture.values[..., 0], None, backend))
        outside = Runs.blank(math.prod(shape[1:-1]), shape[-1])
        parts = [(found.pairs, found.faces) for _, found in contacts_by_batch(outside, slab.runs, shape[1:])]
        pairs, faces = sum_by_pair(*map(np.concatenate, zip(*parts, strict=True)))
        source, target = pairs >> PAIR_SHIFT, pairs & HIGHER
        columns = {"source": originals[source], "target": originals[target], "length": faces.sum(0)}
        if steps is not None:
            columns["physical_length"] = physical_size(faces, steps)
        return {name: beside(column, label_picture.values) for name, column in columns.items()}

    return backends.run(where_they_lie(label_picture, backend), label_picture, work)
