"""Polygons with their columns, as a GeoPackage for georeferenced rasters or as GeoJSON for QuPath."""

import errno
import os
import shutil
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, pairwise, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson

from gpuseg.data.geometry import Geometry
from gpuseg.data.rings import Rings
from gpuseg.errors import InputError

Attributes = Mapping[str, np.ndarray]  # "label", perhaps the time point "t", and other numbers
Append = Callable[[Rings, Attributes], None]

LAYER = "regions"
MOST_COLUMNS = 1999  # SQLite's limit, less the features' ids
_NUMBERS_AT_ONCE = 1 << 22
_LEAST_FREE_BYTES = 1 << 20


@contextmanager
def geojson_writer(path: Path) -> Iterator[Append]:
    """Give a function that appends features. QuPath takes each for a detection, with the columns as measurements."""
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        separators = chain([b"\n"], repeat(b",\n"))

        def append(rings: Rings, columns: Attributes) -> None:
            for feature in _features(rings, columns):
                file.write(next(separators) + orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY))

        yield append
        file.write(b"\n]}\n")


def _features(rings: Rings, columns: Attributes) -> Iterator[dict[str, Any]]:
    nested: Any = rings.points
    for firsts in (rings.first_points, rings.first_rings, rings.first_parts):
        nested = [nested[start:stop] for start, stop in pairwise(firsts.tolist())]
    for parts, *cells in zip(nested, *(column.tolist() for column in columns.values()), strict=True):
        row = dict(zip(columns, cells, strict=True))
        kind, points = ("MultiPolygon", parts) if parts[1:] else ("Polygon", parts[0])
        plane = {"plane": {"c": -1, "z": 0, "t": row["t"]}} if "t" in row else {}
        properties = {"objectType": "detection", "name": str(row["label"]), "label": row["label"], "measurements": row}
        yield {"type": "Feature", "geometry": {"type": kind, "coordinates": points, **plane}, "properties": properties}


@contextmanager
def geopackage_writer(path: Path, geometry: Geometry) -> Iterator[Append]:
    """Give a function that appends features to one layer. It must be called at least once, if only with none."""
    import shapely

    # pyogrio would take a path with some characters for an archive's or a URL, and write somewhere else.
    beside = path.parent.absolute()
    plain = str(beside).isprintable() and not set(str(beside)) & set("!;?")
    with TemporaryDirectory(prefix=".gpuseg-", dir=beside if plain else None) as folder:
        package = Path(folder, "polygons.gpkg")
        waiting: list[Attributes] = []
        numbers = 0  # in the features that are waiting
        written = 0  # features

        def flush() -> None:
            nonlocal numbers, written
            features = {name: np.concatenate([some[name] for some in waiting]) for name in waiting[0]}
            waiting.clear()
            _write(package, features, geometry.crs)
            numbers = 0
            written += len(features["geometry"])

        def append(rings: Rings, columns: Attributes) -> None:
            nonlocal numbers
            waiting.append({**columns, "geometry": shapely.to_wkb(rings.shapes(geometry.transform))})
            numbers += rings.points.size + len(columns) * len(rings.labels)
            if numbers > _NUMBERS_AT_ONCE:  # each write opens the database anew, so small slabs wait for more
                flush()

        yield append
        if waiting:
            flush()
        _check_complete(package, written)
        shutil.move(package, path)


def _write(package: Path, features: Attributes, crs: str | None) -> None:
    from pyogrio import errors, raw, set_gdal_config_options

    if len(features) > MOST_COLUMNS:
        raise InputError(f"a GeoPackage takes {MOST_COLUMNS:,} columns, not {len(features):,}; choose fewer --channels")
    columns = {name: column for name, column in features.items() if name != "geometry"}
    warnings.filterwarnings("ignore", "'crs' was not provided")  # a world file names none
    options = {"layer": LAYER, "driver": "GPKG", "geometry_type": "MultiPolygon", "promote_to_multi": True, "crs": crs}
    set_gdal_config_options({"OGR_CURRENT_DATE": "1970-01-01T00:00:00.000Z"})  # a second run writes the same bytes
    try:
        raw.write(
            package, features["geometry"], list(columns.values()), list(columns), append=package.exists(), **options
        )
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise _write_error(package, str(error)) from error


def _check_complete(package: Path, features: int) -> None:
    """GDAL writes the spatial index and the counts as it closes the file, and tells nobody if that fails."""
    counts = (
        f"SELECT count(*) FROM {LAYER}",
        f"SELECT count(*) FROM rtree_{LAYER}_geom",
        "SELECT feature_count FROM gpkg_ogr_contents",
    )
    try:
        with closing(sqlite3.connect(package)) as database:
            is_complete = all(database.execute(query).fetchone() == (features,) for query in counts)
    except sqlite3.Error as error:
        raise _write_error(package, str(error)) from error
    if not is_complete:
        raise _write_error(package, "some features are missing from it or from its index")


def _write_error(package: Path, cause: str) -> OSError:
    """SQLite has taken back what did not fit, so a disk that was full now has about that much free."""
    size = package.stat().st_size if package.exists() else 0
    is_full = "disk is full" in cause or shutil.disk_usage(package.parent).free < size + _LEAST_FREE_BYTES
    code = errno.ENOSPC if is_full else errno.EIO
    return OSError(code, f"{os.strerror(code)}: the GeoPackage could not be completed ({cause})")
