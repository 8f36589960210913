"""Regions as Shapely's polygons."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.analysis.encoding import encode, renumbered
from gpuseg.analysis.outlines import Outlines, Rings
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_labelled, where_they_lie

Transform = tuple[float, ...]  # a, b, c, d, e, f


def polygons(
    labels: Any, transform: Any = None, simplify: float = 0, *, backend: str = "auto"
) -> dict[str, np.ndarray]:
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
        `label`, and `geometry`: a valid Polygon, or a MultiPolygon for a region in several parts.

    Examples
    --------
    >>> polygons([[1, 1, 2]])["geometry"][0].wkt
    'POLYGON ((0 0, 2 0, 2 1, 0 1, 0 0))'
    """
    shapely = load_shapely()
    label_picture, _ = as_labelled(labels, None, None)
    if len(label_picture.shape) != 2:
        raise InputError(f"polygons need labels with two axes, not of shape {label_picture.shape}; pass one slice")
    if isinstance(simplify, bool) or not isinstance(simplify, Real) or not 0 <= simplify < math.inf:
        raise InputError(f"simplify must be a number of pixels, 0 or more, not {simplify!r}")
    transform = None if transform is None else _as_transform(transform)

    choice, values = where_they_lie(label_picture, backend), label_picture.values[..., 0]
    band, names = backends.run(choice, label_picture, lambda backend: renumbered(encode(values, None, backend)))
    # With label 0 as one more region, the only outer boundary is the frame, which must not be simplified.
    runs = band.runs._replace(labels=band.runs.labels + np.int32(1)) if simplify else band.runs
    rings = Outlines(label_picture.shape).add(runs)
    assert rings is not None
    if not simplify:
        return {"label": names[1:], "geometry": to_shapes(rings, transform)}
    shapes = shapely.coverage_simplify(to_shapes(rings, None), float(simplify), simplify_boundary=False)
    shapes = shapes[rings.labels > 1]
    if transform is not None:
        shapes = shapely.transform(shapes, lambda points: _place(points, transform))
    return {"label": names[1:], "geometry": shapely.orient_polygons(shapes)}


def to_shapes(rings: Rings, transform: Transform | None) -> np.ndarray:
    """Each region's Polygon or MultiPolygon, with its shells anticlockwise."""
    shapely = load_shapely()
    if not len(rings.labels):
        return np.empty(0, object)
    points = rings.points.astype(np.float64) if transform is None else _place(rings.points, transform)
    parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (rings.first_points, rings.first_rings))
    counts = np.diff(rings.first_parts)
    shapes, owners = parts[rings.first_parts[:-1]], np.repeat(np.arange(len(counts)), counts)
    if len(parts) > len(shapes):
        shared = counts[owners] > 1
        shapely.multipolygons(parts[shared], indices=owners[shared], out=shapes)
    return shapely.reverse(shapes) if transform is not None and _determinant(transform) < 0 else shapes


def load_shapely() -> Any:
    try:
        import shapely
    except ModuleNotFoundError as error:
        raise InputError("polygons need Shapely: install gpuseg's geo extra") from error
    return shapely


def _as_transform(transform: Any) -> Transform:
    problem = f"transform must be an invertible Affine, or its six numbers (a, b, c, d, e, f), not {transform!r}"
    try:
        numbers = tuple(np.asarray(tuple(transform), np.float64).ravel().tolist())
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    is_affine = len(numbers) == 6 or numbers[6:] == (0, 0, 1)
    if not is_affine or not np.isfinite(numbers).all() or _determinant(numbers) == 0:
        raise InputError(problem)
    return numbers[:6]


def _determinant(transform: Transform) -> float:
    return transform[0] * transform[4] - transform[1] * transform[3]


def _place(points: np.ndarray, transform: Transform) -> np.ndarray:
    """A matrix product might round one vertex differently for its two neighbours."""
    (a, b, c, d, e, f), (x, y) = transform, points.T
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=1)
