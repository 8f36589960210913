"""How large a georeferenced raster's pixels are on the ground. A projection's metre need not be a metre there."""

import re
from functools import lru_cache
from math import hypot

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS

from gpuseg.io.images import units
from gpuseg.io.images.geo import gdal
from gpuseg.io.images.layout import Step

_TOLERANCE = 0.01
_SAMPLES = 5  # pixels that are measured along each side
_ELLIPSOID = re.compile(r'ELLIPSOID\["[^"]*",([^,]+),([^,\]]+)(?:,LENGTHUNIT\["[^"]*",([^,\]]+))?')


def as_wkt(text: str) -> str:
    """From WKT of any dialect, or a code such as EPSG:32633."""
    with gdal.environment():
        is_code = re.fullmatch(r"\w+:\w+", text)
        return (CRS.from_authority(*text.split(":")) if is_code else CRS.from_wkt(text)).to_wkt()


def pixel_steps(transform: tuple[float, ...], wkt: str | None, shape: tuple[int, int]) -> dict[str, Step]:
    """The steps along Y and X. They are physical if they give every pixel's sides and area to within 1%."""
    a, b, _, d, e, _ = transform
    stated = np.array([hypot(b, e), hypot(a, d)])
    with gdal.environment():
        crs = CRS.from_wkt(wkt) if wkt else None
        if crs and crs.is_geographic:
            return {}
        unit, metres = crs.units_factor if crs else (None, 1)
        if crs and crs.is_projected:
            measured = _measured(transform, crs, shape) / (metres, metres, metres**2)
        else:  # a site's own grid
            measured = np.array([[*stated, abs(a * e - b * d)]])
    corrected = (measured.min(axis=0) + measured.max(axis=0))[:2] / 2
    fitting = [sides for sides in (stated, corrected) if _fits(sides, measured)]
    is_physical = bool(fitting) and unit not in (None, "unknown")
    steps = (units.step(size, unit) for size in (fitting[0] if fitting else stated))
    return {axis: step._replace(is_physical=is_physical) for axis, step in zip("YX", steps, strict=True) if step}


def _fits(sides: np.ndarray, measured: np.ndarray) -> bool:
    return bool((np.abs(np.array([*sides, sides.prod()]) - measured) <= _TOLERANCE * measured).all())


def _measured(transform: tuple[float, ...], crs: CRS, shape: tuple[int, int]) -> np.ndarray:
    """The height, width and area in metres of pixels all over the raster. NaN where the projection has no ground."""
    a, b, c, d, e, f = transform
    rows, columns = (grid.ravel() for grid in np.meshgrid(*(np.linspace(0, size - 1, _SAMPLES) for size in shape)))
    rows = np.concatenate([rows, rows + 1, rows])
    columns = np.concatenate([columns, columns, columns + 1])
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    try:
        points = np.array(warp.transform(crs, _geocentric(crs.to_wkt(version="WKT2_2019")), x, y, np.zeros_like(x)))
    except CPLE_BaseError:
        return np.full((1, 3), np.nan)
    corner, below, beside = np.where(np.isfinite(points), points, np.nan).T.reshape(3, -1, 3)
    down, across = below - corner, beside - corner
    return np.linalg.norm([down, across, np.cross(down, across)], axis=-1).T


@lru_cache
def _geocentric(wkt: str) -> CRS:
    """Cartesian coordinates about the centre of the same ellipsoid. Having no datum, they need no grids of shifts."""
    found = _ELLIPSOID.search(wkt)
    assert found is not None
    radius = float(found[1]) * float(found[3] or 1)
    flattening = 1 / float(found[2]) if float(found[2]) else 0
    return CRS.from_dict(proj="geocent", a=radius, b=radius * (1 - flattening), units="m")
