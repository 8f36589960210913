"""Every file that GDAL may open for a raster, found without GDAL.

GDAL tries all its drivers on a VRT's sources, and on masks and overviews beside them. Some of those drivers are
clients of web services, so each such file must be one that a harmless driver takes first.
"""

import os
import re
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.damage import naming_file
from gpuseg.io.images import formats
from gpuseg.io.images.geo import sidecars, vrt

_DEEPEST = 30  # GDAL itself stops at 32
_MARKUP = re.compile(rb"[^\0]*<(VRT|GDAL)", re.IGNORECASE)  # what the drivers that come first look for
_PNM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s")


def linked_files(path: Path) -> dict[Path, str | None]:
    """Each file, with its driver if it is a raster. A raster comes after all that it names, so `path` is last."""
    found: dict[Path, str | None] = {}
    _visit(path.absolute(), found, ())
    return found


def _visit(path: Path, found: dict[Path, str | None], within: tuple[str, ...]) -> None:
    if found.get(path):
        return
    place = os.path.realpath(path)
    if place in within or len(within) > _DEEPEST:
        raise InputError("it names itself, or is nested too deeply")
    start = formats.first_bytes(path)
    kind = formats.identify(path, start)
    formats.check_in_bucket(path, kind)
    driver = kind.gdal
    is_disguised = driver != "VRT" and _MARKUP.match(start)
    if driver is None or is_disguised or re.search(r"^/vsi|<VRT|<GDAL", str(path), re.IGNORECASE):
        raise InputError("this is not a raster that gpuseg lets GDAL open; convert it to GeoTIFF")
    if driver == "PNM" and path.stat().st_size < _pnm_bytes(start):
        raise InputError("it is cut off: its pixels run past its end")
    named = vrt.named_by(path) if driver == "VRT" else []
    named += [vrt.Named(sidecar, not _is_raster(sidecar)) for sidecar in sidecars.beside(path)]
    buckets.fetch_named(path, [it.path for it in named])
    for other, is_raw, least_bytes in named:
        with naming_file(other):
            if not os.path.isfile(other):  # noqa: PTH113, which unlike the method never raises
                raise InputError("it is missing, or is not an ordinary file")
            if is_raw:
                if other.stat().st_size < least_bytes:
                    raise InputError(f"it is cut off: its VRT needs {least_bytes:,} bytes of it")
                found.setdefault(other, None)
                continue
            # Some versions of GDAL cancel a ".." against the folder before it, even where that is a link.
            for spelling in filter(os.path.exists, dict.fromkeys((other, Path(os.path.normpath(other))))):
                _visit(spelling, found, (*within, place))
    found[path] = driver


def _pnm_bytes(start: bytes) -> int:
    """The size that its header declares. GDAL reads zeros past the end of the file."""
    header = _PNM_HEADER.match(start)
    if header is None:
        raise InputError("its header is cut off or damaged")
    kind, width, height, greatest = map(int, header.groups())
    return header.end() + width * height * (3 if kind == 6 else 1) * (2 if greatest > 255 else 1)


def _is_raster(sidecar: Path) -> bool:
    suffix = sidecar.suffix.lower()
    is_erdas = suffix == ".aux" and sidecar.is_file() and formats.first_bytes(sidecar).upper().startswith(b"EHFA")
    return is_erdas or suffix in (".msk", ".ovr")
