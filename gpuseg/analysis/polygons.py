"""Vectorise regions as Shapely's polygons."""

from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.analysis.encoding import encode, renumbered
from gpuseg.analysis.outlines import Outlines
from gpuseg.data.numbers import as_number
from gpuseg.data.rings import Transform, determinant, place
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_labelled, where_they_lie
from gpuseg.typing import BackendName, Table


def polygons(labels: Any, transform: Any = None, simplify: float = 0, *, backend: BackendName = "auto") -> Table:
    """Outline each region. This needs the extra `geo`.

    Parameters
    ----------
    labels : integer array of shape (H, W)
        Label 0 is left out. The others need not be consecutive.
    transform : Affine, or its numbers (a, b, c, d, e, f), optional
        As in rasterio: the top left corner of the pixel at (row, column) lies at x = a·column + b·row + c and
        y = d·column + e·row + f. By default x is the column and y the row.
    simplify : float
        Drop details of about this size, in pixels. Neighbours keep one border, and the picture keeps its frame.
    backend : {"auto", "cpu", "cuda"}
        "auto" reads the labels where they lie.

    Returns
    -------
    dict of 1-D NumPy arrays, one row for each label that occurs
        `label`, and `geometry`: a valid Polygon, or a MultiPolygon for a region with several connected components.

    See Also
    --------
    regions : Measurements of the same rows, as attributes for the polygons.

    Examples
    --------
    >>> polygons([[1, 1, 2]])["geometry"][0].wkt
    'POLYGON ((0 0, 2 0, 2 1, 0 1, 0 0))'
    """
    try:
        import shapely
    except ModuleNotFoundError as error:
        raise InputError("polygons need Shapely: install gpuseg's geo extra") from error
    label_picture, _ = as_labelled(labels, None, None)
    if len(label_picture.shape) != 2:
        raise InputError(f"polygons need labels with two axes, not of shape {label_picture.shape}; pass one slice")
    if not as_number(simplify) >= 0:
        raise InputError(f"simplify must be a number of pixels, 0 or more, not {simplify!r}")
    transform = None if transform is None else _as_transform(transform)

    choice = where_they_lie(label_picture, backend)
    values = label_picture.values[..., 0]
    slab, originals = backends.run(choice, label_picture, lambda backend: renumbered(encode(values, None, backend)))
    # With label 0 as one more region, the only outer boundary is the frame, which must not be simplified.
    runs = slab.runs._replace(labels=slab.runs.labels + np.int32(1)) if simplify else slab.runs
    rings = Outlines(label_picture.shape).add(runs)
    assert rings is not None
    if not simplify:
        return {"label": originals[1:], "geometry": rings.shapes(transform)}
    shapes = shapely.coverage_simplify(rings.shapes(None), float(simplify), simplify_boundary=False)
    shapes = shapes[rings.labels > 1]
    if transform is not None:
        shapes = shapely.transform(shapes, lambda points: place(points, transform))
    return {"label": originals[1:], "geometry": shapely.orient_polygons(shapes)}


def _as_transform(transform: Any) -> Transform:
    problem = f"transform must be an invertible Affine, or its six numbers (a, b, c, d, e, f), not {transform!r}"
    try:
        numbers = tuple(np.asarray(tuple(transform), np.float64).ravel().tolist())
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(problem) from error
    is_affine = len(numbers) == 6 or numbers[6:] == (0, 0, 1)
    if not is_affine or not np.isfinite(numbers).all() or determinant(numbers) == 0:
        raise InputError(problem)
    return numbers[:6]
