"""Read the shapes in a GeoPackage, a Shapefile or GeoJSON, QuPath's included."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.damage import decoding

SUFFIXES = (".gpkg", ".shp", ".geojson", ".json")
_FORMATS = {".gpkg": ("GeoPackage", b"SQLite format 3\0"), ".shp": ("Shapefile", b"\0\0\x27\x0a")}
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


class Vectors(NamedTuple):
    shapes: np.ndarray  # Shapely's, none of them missing or empty
    fields: dict[str, list[Any]]  # a value for each shape, or None
    # What the coordinates are: those of `crs`; pixels, as in QuPath; or not stated, which in GeoJSON means degrees.
    system: Literal["stated", "pixels", "geojson", "unstated"]
    crs: str | None = None
    planes: np.ndarray | None = None  # QuPath's time point and slice of each shape


def is_vector_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def companions(path: Path) -> list[Path]:
    """The other files that hold part of it."""
    if path.suffix.lower() == ".shp":
        others = [path.with_suffix(case(suffix)) for suffix in _SHAPEFILE_PARTS for case in (str.lower, str.upper)]
    else:
        others = [path.with_name(f"{path.name}-wal")]  # changes that an open editor has not yet folded in
    return [other for other in others if other.is_file() and other.stat().st_size]


def read_vectors(path: Path) -> Vectors:
    """The message of an `InputError` does not name the file."""
    if not (find_spec("shapely") and find_spec("pyogrio")):
        raise InputError("reading shapes needs Shapely and pyogrio: install gpuseg's geo extra")
    import shapely

    buckets.fetch(path, *companions(path))
    with decoding():
        found = _through_gdal(path) if path.suffix.lower() in _FORMATS else _geojson(path)
    is_drawn = ~(shapely.is_missing(found.shapes) | shapely.is_empty(found.shapes))
    if not is_drawn.any():
        raise InputError("it holds no shapes")
    if not np.isfinite(shapely.get_coordinates(found.shapes)).all():
        raise InputError("some of its coordinates are not finite")
    fields = {name: [values[at] for at in np.flatnonzero(is_drawn)] for name, values in found.fields.items()}
    planes = None if found.planes is None else found.planes[is_drawn]
    return found._replace(shapes=found.shapes[is_drawn], fields=fields, planes=planes)


def _through_gdal(path: Path) -> Vectors:
    import pyogrio.raw
    import shapely

    # GDAL goes by the content, and some of its other formats name further files and addresses.
    name, signature = _FORMATS[path.suffix.lower()]
    with path.open("rb") as file:
        start = file.read(28)
    if not start.startswith(signature):
        raise InputError(f"it is not the {name} that its name says")
    if name == "Shapefile" and 2 * int.from_bytes(start[24:]) > path.stat().st_size:  # GDAL would skip what is lost
        raise InputError("the file is cut off: its shapes run past its end")
    with _by_a_plain_name(path) as plain:
        layers = [str(layer) for layer, geometry_type in pyogrio.list_layers(plain) if geometry_type]
        if len(layers) != 1:
            listed = f" ({', '.join(layers)}); save the one that you mean in a file of its own" if layers else ""
            raise InputError(f"it holds {len(layers)} layers of shapes{listed}")
        about, _, shapes, columns = pyogrio.raw.read(plain, layer=layers[0], force_2d=True)
    fields = {
        str(field): [None if value != value else value for value in column.tolist()]  # a missing number is NaN
        for field, column in zip(about["fields"], columns, strict=True)
    }
    crs = _as_wkt(about["crs"])
    return Vectors(shapely.from_wkb(shapes), fields, "stated" if crs else "unstated", crs)


@contextmanager
def _by_a_plain_name(path: Path) -> Iterator[Path]:
    """pyogrio would take a path with some characters for an archive's or a URL."""
    if str(path.absolute()).isprintable() and not set(str(path.absolute())) & set("!;?#"):
        yield path.absolute()
        return
    with TemporaryDirectory() as folder:
        for part in (path, *companions(path)):
            shutil.copyfile(part, Path(folder, f"shapes{part.suffix}"))
        yield Path(folder, f"shapes{path.suffix}")


def _as_wkt(crs: str | None) -> str | None:
    from rasterio.crs import CRS

    if not crs or "undefined" in crs[:60].lower():  # a GeoPackage's way to state none
        return None
    if crs.startswith("EPSG:"):
        return str(CRS.from_epsg(int(crs.removeprefix("EPSG:"))).to_wkt())
    return str(CRS.from_wkt(crs).to_wkt())


def _geojson(path: Path) -> Vectors:
    """GDAL would lose QuPath's planes, and refuse its bare lists of features."""
    from shapely.geometry import shape

    document = orjson.loads(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    entries = document if isinstance(document, list) else document.get("features", [document])
    if not all(isinstance(entry, dict) and "type" in entry for entry in entries):
        raise InputError("this JSON is not GeoJSON")
    features = [entry if entry["type"] == "Feature" else {"geometry": entry} for entry in entries]
    geometries = [feature.get("geometry") or {} for feature in features]
    properties = [feature.get("properties") or {} for feature in features]
    shapes = np.empty(len(features), object)
    shapes[:] = [shape(geometry) if geometry else None for geometry in geometries]
    names = dict.fromkeys(name for own in properties for name in own)
    fields = {name: [_plain_value(own.get(name)) for own in properties] for name in names}

    if {"objectType", "object_type", "isLocked"} & set(names):
        planes = [[geometry.get("plane", {}).get(axis, 0) for axis in "tz"] for geometry in geometries]
        kept = {name: fields[name] for name in ("label", "classification") if name in fields}
        return Vectors(shapes, kept, "pixels", planes=np.array(planes, int).reshape(-1, 2))
    stated = document.get("crs") if isinstance(document, dict) else None
    if not stated:
        return Vectors(shapes, fields, "geojson")
    name = str(stated["properties"]["name"])
    code = "4326" if name.endswith("CRS84") else name.rpartition(":")[2]
    if not (code.isdecimal() and ("EPSG" in name.upper() or name.endswith("CRS84"))):
        raise InputError(f"its coordinate system, {name}, has no EPSG code; save it as a GeoPackage")
    return Vectors(shapes, fields, "stated", _as_wkt(f"EPSG:{code}"))


def _plain_value(value: Any) -> Any:
    """QuPath's classification is an object with a name, or with the names of a class and its subclasses."""
    if isinstance(value, dict):
        return value.get("name") or ": ".join(map(str, value.get("names", ()))) or None
    return None if isinstance(value, list) else value
