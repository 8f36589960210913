"""The outlines of regions as flat arrays, and as Shapely's polygons."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Transform = tuple[float, ...]  # a, b, c, d, e, f, as in `Geometry`

REGIONS_AT_ONCE = 1 << 14


class Rings(NamedTuple):
    """Regions in order of label. Each has some *parts*, and each part has a shell and then its holes."""

    labels: np.ndarray
    first_parts: np.ndarray  # these three end with the total
    first_rings: np.ndarray
    first_points: np.ndarray
    points: np.ndarray  # int32 x, y; a ring ends with its first point

    def in_batches(self) -> Iterator["Rings"]:
        """Some regions at a time, since their polygons take far more memory. There is at least one batch."""
        for start in range(0, max(len(self.labels), 1), REGIONS_AT_ONCE):
            parts = self.first_parts[start : start + REGIONS_AT_ONCE + 1]
            rings = self.first_rings[parts[0] : parts[-1] + 1]
            points = self.first_points[rings[0] : rings[-1] + 1]
            offsets = (firsts - firsts[0] for firsts in (parts, rings, points))
            yield Rings._make(
                [self.labels[start : start + REGIONS_AT_ONCE], *offsets, self.points[points[0] : points[-1]]]
            )

    def shapes(self, transform: Transform | None) -> np.ndarray:
        """Each region's Polygon or MultiPolygon, with its shells anticlockwise."""
        import shapely

        if not len(self.labels):
            return np.empty(0, object)
        points = self.points.astype(np.float64) if transform is None else place(self.points, transform)
        parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, (self.first_points, self.first_rings))
        counts = np.diff(self.first_parts)
        shapes = parts[self.first_parts[:-1]]
        owners = np.repeat(np.arange(len(counts)), counts)
        if len(parts) > len(shapes):
            several = counts[owners] > 1
            shapely.multipolygons(parts[several], indices=owners[several], out=shapes)
        return shapely.reverse(shapes) if transform is not None and determinant(transform) < 0 else shapes


def determinant(transform: Transform) -> float:
    return transform[0] * transform[4] - transform[1] * transform[3]


def place(points: np.ndarray, transform: Transform) -> np.ndarray:
    """A matrix product might round one vertex differently for its two neighbours."""
    a, b, c, d, e, f = transform
    x, y = points.T
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=1)
