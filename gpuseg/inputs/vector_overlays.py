"""Draw the shapes of a vector file on a picture's grid, by windows, as a mask, markers or labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize

from gpuseg.data.grids import Block, Grid, Position, Window
from gpuseg.data.limits import MAX_LABELS
from gpuseg.errors import InputError
from gpuseg.io.images.geo import gdal
from gpuseg.io.reprojection import is_same_system, reproject
from gpuseg.io.vectors import Vectors

VALUE_FIELDS = ("label", "class", "classification", "value", "id")  # in order of preference
EDGE_PARTS = 200  # into which a shape's extent is cut before it is reprojected, since straight edges bend
FULL_CIRCLE = 360


class VectorOverlay:
    """Shapes as an `Overlay` with the picture's own grid. A polygon has the pixels whose centres it holds.

    Attributes
    ----------
    classes : dict
        The value that each name of a class was given, if the file names them.
    """

    chunk_height = 1
    reads_whole_rows = False

    def __init__(self, vectors: Vectors, picture: Grid, times: int | None, is_mask: bool) -> None:
        count = len(vectors.shapes)
        values, self.classes = (np.ones(count, np.uint8), {}) if is_mask else _values(vectors.fields, count)
        parts, owners = _simple_parts(vectors.shapes)
        parts, is_near = _in_pixels(parts, vectors, picture)
        height, width = picture.shape[-2:]
        is_near[is_near] = shapely.intersects(parts[is_near], shapely.box(0, 0, width, height))
        if not is_near.any():
            raise InputError("its shapes and the picture do not overlap, going by where each says that it lies")
        parts, owners = parts[is_near], owners[is_near]
        if not is_mask:  # a shape too small to hold a pixel's centre still marks one, unless another covers that
            parts, owners = np.append(shapely.point_on_surface(parts), parts), np.tile(owners, 2)

        self._parts = parts
        self._values = values[owners]
        self._bounds = shapely.bounds(parts)
        self.grid, self._planes = _outer_axes(vectors.planes, picture, times, is_mask)
        self._planes = self._planes if self._planes is None else self._planes[owners]

    def read(self, window: Window) -> Block:
        *outer, rows, columns = window
        drawn = np.zeros([span.stop - span.start for span in window], self._values.dtype)
        left, top, right, bottom = self._bounds.T
        is_near = (bottom >= rows.start) & (top <= rows.stop) & (right >= columns.start) & (left <= columns.stop)
        corner = Affine.translation(columns.start, rows.start)
        for index in np.ndindex(drawn.shape[:-2]):
            plane = [span.start + at for span, at in zip(outer, index, strict=True)]
            chosen = is_near if self._planes is None else is_near & (self._planes == plane).all(axis=1)
            if chosen.any():
                with gdal.environment():
                    pairs = zip(self._parts[chosen], self._values[chosen].tolist(), strict=True)
                    rasterize(pairs, out=drawn[index], transform=corner)
        return Block(drawn, None)


def _outer_axes(
    planes: np.ndarray | None, picture: Grid, times: int | None, is_mask: bool
) -> tuple[Grid, np.ndarray | None]:
    """The grid to draw on, and each shape's index along its axes of time and depth."""
    is_volume = len(picture.shape) > 2
    if planes is None or (is_mask and not planes.any()):
        if is_volume and not is_mask:
            raise InputError("its shapes do not say which slice of the volume they lie in")
        return Grid(picture.shape[-2:]), None
    last_time, last_slice = planes.max(axis=0).tolist()
    if (
        planes.min() < 0
        or last_time >= (times or last_time + 1)
        or last_slice >= (picture.shape[0] if is_volume else 1)
    ):
        raise InputError(f"its shapes reach time point {last_time} and slice {last_slice}, which the picture lacks")
    is_series = last_time > 0
    shape = (times or last_time + 1, *picture.shape) if is_series else picture.shape
    return Grid(shape, is_series=is_series), planes[:, [is_series, is_volume]]


def _simple_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single points, lines and polygons, so that a window draws only what is near; and the shape that each is from."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, within = shapely.get_parts(shapes, return_index=True)
        owners = owners[within]
    return shapes, owners


def _in_pixels(parts: np.ndarray, vectors: Vectors, picture: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The parts with x and y in pixels from the picture's corner, and which of them its coordinate system reaches."""
    position = picture.position if picture.position and picture.position.space == "coordinates" else None
    if vectors.system == "pixels" or (position is None and vectors.system != "stated" and not picture.tie_points):
        return parts, np.ones(len(parts), bool)
    if position is None:
        raise InputError("its shapes have map coordinates, and the picture has no transform to place them by")

    crs = vectors.crs
    if vectors.system == "geojson" and (np.abs(shapely.total_bounds(parts)) <= (FULL_CIRCLE, 90) * 2).all():
        crs = CRS.from_epsg(4326).to_wkt()
    if crs and position.crs and not is_same_system(crs, position.crs):
        parts = _reprojected(parts, crs, position, picture.shape[-2:])
    elif position.is_longitude:
        parts = _at_the_pictures_longitudes(parts, position, picture.shape[-2:])
    inverse = np.linalg.inv(position.matrix)
    parts = shapely.transform(parts, lambda points: (points - position.origin) @ inverse.T + 0.5)
    return parts, ~(shapely.is_missing(parts) | shapely.is_empty(parts))


def _outline(position: Position, shape: Sequence[int]) -> np.ndarray:
    """Points all over the picture and a little beyond it, as (2, points) coordinates."""
    columns, rows = np.meshgrid(*(np.linspace(-0.05 * length - 1, 1.05 * length, 23) for length in shape[::-1]))
    return position.matrix @ [columns.ravel(), rows.ravel()] + position.origin[:, None]


def _at_the_pictures_longitudes(parts: np.ndarray, position: Position, shape: Sequence[int]) -> np.ndarray:
    west, _, east, _ = shapely.bounds(parts).T
    laps = np.round((_outline(position, shape)[0].mean() - (west + east) / 2) / FULL_CIRCLE)
    points, owners = shapely.get_coordinates(parts, return_index=True)
    points[:, 0] += FULL_CIRCLE * laps[owners]
    return shapely.set_coordinates(parts.copy(), points)


def _reprojected(parts: np.ndarray, crs: str, position: Position, shape: Sequence[int]) -> np.ndarray:
    """Only what lies around the picture, since far from it a projection folds or fails. The rest becomes None."""
    x, y = reproject(str(position.crs), crs, *_outline(position, shape))
    carried = np.full(len(parts), None, object)
    if np.isnan(x).all():
        return carried
    around = shapely.box(np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y))
    near = np.flatnonzero(shapely.intersects(shapely.envelope(parts), around))
    pieces = parts[near]
    sticks_out = ~shapely.covers(around, shapely.envelope(pieces))
    pieces[sticks_out] = shapely.intersection(shapely.make_valid(pieces[sticks_out]), around)
    pieces = shapely.segmentize(pieces, min(np.nanmax(x) - np.nanmin(x), np.nanmax(y) - np.nanmin(y)) / EDGE_PARTS)
    points = shapely.get_coordinates(pieces)
    if len(points):
        points = reproject(crs, str(position.crs), *points.T).T
        if np.isnan(points).any():
            raise InputError("some of its shapes lie where the picture's coordinate system does not reach")
        carried[near] = shapely.set_coordinates(pieces, points)
    return carried


def _values(fields: dict[str, list[Any]], count: int) -> tuple[np.ndarray, dict[str, int]]:
    """Each shape's number, and the numbers of the classes if those have names."""
    stated = {name.lower(): values for name, values in fields.items() if any(value is not None for value in values)}
    name = next((name for name in VALUE_FIELDS if name in stated), next(iter(stated)) if len(stated) == 1 else None)
    given = stated[name] if name else [None] * count
    known = {value for value in given if value is not None}
    classes = {}
    if not all(map(_is_whole, known)):
        names = [None if value is None else str(value) for value in given]
        classes = _codes_beside(names, stated) or {text: n for n, text in enumerate(sorted(set(map(str, known))), 1)}
        given = [None if text is None else classes[text] for text in names]
    largest = int(max((value for value in given if value is not None), default=0))
    if any(value is not None and value < 1 for value in given) or largest + given.count(None) > MAX_LABELS:
        raise InputError(f"its field {name} must hold numbers from 1 to {MAX_LABELS:,}, since 0 means no shape")
    others = iter(range(largest + 1, MAX_LABELS + 1))
    return np.array([next(others) if value is None else value for value in given], np.int32), classes


def _codes_beside(names: list[str | None], fields: dict[str, list[Any]]) -> dict[str, int] | None:
    """The file's own number for each class, if some field has just one for each."""
    for name in sorted(fields, key=lambda name: name not in VALUE_FIELDS):
        pairs = {(text, code) for text, code in zip(names, fields[name], strict=True) if text is not None}
        is_one_to_one = len(pairs) == len({text for text, _ in pairs}) == len({code for _, code in pairs})
        if is_one_to_one and all(_is_whole(code) and code > 0 for _, code in pairs):
            return {text: int(code) for text, code in sorted(pairs, key=lambda pair: pair[1])}
    return None


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | float) and value == int(value)
