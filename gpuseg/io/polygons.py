"""Polygons with their columns, as a GeoPackage for maps or as GeoJSON for QuPath."""

import errno
import json
import shutil
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpuseg.errors import InputError

Features = Mapping[str, np.ndarray]  # "label", "geometry", perhaps the time point "t", and other numbers

LAYER = "regions"
MOST_COLUMNS = 1999  # SQLite's limit, less the features' ids
_FEATURES_AT_ONCE = 1 << 14
_POINTS_AT_ONCE = 1 << 21


@contextmanager
def geojson_writer(path: Path) -> Iterator[Callable[[Features], None]]:
    """Give a function that appends features. QuPath takes each for a detection, with the columns as measurements."""
    import shapely

    with path.open("w", encoding="ascii", newline="") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"

        def append(features: Features) -> None:
            nonlocal separator
            names = [name for name in features if name != "geometry"]
            for start in range(0, len(features["label"]), _FEATURES_AT_ONCE):
                some = slice(start, start + _FEATURES_AT_ONCE)
                rows = zip(*(features[name][some].tolist() for name in names), strict=True)
                for geometry, row in zip(shapely.to_geojson(features["geometry"][some]), rows, strict=True):
                    file.write(separator + _feature(geometry, dict(zip(names, row, strict=True))))
                    separator = ",\n"

        yield append
        file.write("\n]}\n")


def _feature(geometry: str, row: dict[str, float]) -> str:
    if "t" in row:
        geometry = f'{geometry[:-1]},"plane":{{"c":-1,"z":0,"t":{row["t"]}}}}}'
    properties = {"objectType": "detection", "name": str(row["label"]), "label": row["label"], "measurements": row}
    return f'{{"type":"Feature","geometry":{geometry},"properties":{json.dumps(properties, separators=(",", ":"))}}}'


@contextmanager
def geopackage_writer(path: Path, crs: str | None) -> Iterator[Callable[[Features], None]]:
    """Give a function that appends features to one layer. It must be called at least once, if only with none."""
    import shapely

    # pyogrio would take a path with some characters for an archive's or a URL, and write somewhere else.
    beside = path.parent.absolute()
    plain = str(beside).isprintable() and not set(str(beside)) & set("!;?")
    with TemporaryDirectory(prefix=".gpuseg-", dir=beside if plain else None) as folder:
        package, waiting, points = Path(folder, "polygons.gpkg"), list[Features](), 0

        def flush() -> None:
            nonlocal points
            _write(package, {name: np.concatenate([part[name] for part in waiting]) for name in waiting[0]}, crs)
            waiting.clear()
            points = 0

        def append(features: Features) -> None:
            nonlocal points
            waiting.append(features)  # each write opens the database anew, so small bands wait for more
            points += shapely.count_coordinates(features["geometry"]) + len(features) * len(features["label"])
            if points > _POINTS_AT_ONCE:
                flush()

        yield append
        if waiting:
            flush()
        with closing(sqlite3.connect(package)) as database, database:  # so that a second run writes the same bytes
            database.execute("UPDATE gpkg_contents SET last_change = '1970-01-01T00:00:00.000Z'")
        shutil.move(package, path)


def _write(package: Path, features: Features, crs: str | None) -> None:
    import shapely
    from pyogrio import errors, raw

    if len(features) > MOST_COLUMNS:
        raise InputError(f"a GeoPackage takes {MOST_COLUMNS:,} columns, not {len(features):,}; choose fewer --channels")
    columns = {name: column for name, column in features.items() if name != "geometry"}
    warnings.filterwarnings("ignore", "'crs' was not provided")  # a world file names none
    options = {"layer": LAYER, "driver": "GPKG", "geometry_type": "MultiPolygon", "promote_to_multi": True, "crs": crs}
    try:
        shapes = shapely.to_wkb(features["geometry"])
        raw.write(package, shapes, list(columns.values()), list(columns), append=package.exists(), **options)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise OSError(errno.ENOSPC if "disk is full" in str(error) else errno.EIO, f"GeoPackage: {error}") from error
