"""Tell a Zarr's folder from a folder of pictures, and list its files, by its headers alone."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.io.listing import files_in

GDAL_SIDECAR = "pam.aux.xml"

_HEADERS = ("zarr.json", ".zarray", ".zgroup")
_OME_KEYS = ("ome", "multiscales", "plate", "well", "bioformats2raw.layout")


class Header(NamedTuple):
    is_array: bool
    attributes: Mapping[str, Any]
    shape: tuple[int, ...]
    has_fill_value: bool = True


def header_of(folder: Path) -> Header | None:
    """None for what is no part of a Zarr. A header that cannot be read counts as an array's, for zarr to refuse."""
    if not os.path.isdir(folder):  # noqa: PTH112, which unlike the method never raises
        return None
    name = next((name for name in _HEADERS if os.path.isfile(f"{folder}{os.sep}{name}")), None)  # noqa: PTH113
    if name is None:
        return None
    try:
        header = json.loads((folder / name).read_bytes())
        if name != "zarr.json" and (folder / ".zattrs").is_file():
            header["attributes"] = json.loads((folder / ".zattrs").read_bytes())
        attributes = dict(header.get("attributes") or {})
        has_fill_value = header.get("fill_value") is not None
        return Header("shape" in header, attributes, tuple(header.get("shape", ())), has_fill_value)
    except (ValueError, TypeError, AttributeError):
        return Header(True, {}, ())


def arrays_in(folder: Path) -> Iterator[tuple[Path, Header]]:
    """The arrays that are members of a group. One that is called NAME.zarr is a store of its own."""
    for child in sorted(folder.iterdir()):
        if child.suffix.lower() != ".zarr" and (header := header_of(child)) and header.is_array:
            yield child, header


def is_picture_folder(path: Path) -> bool:
    """Whether a folder is a Zarr that holds pictures. napari leaves an empty group's header in ordinary folders."""
    header = header_of(path)
    if header is None:
        return False
    return header.is_array or any(key in header.attributes for key in _OME_KEYS) or any(arrays_in(path))


def groups_around(path: Path) -> list[Path]:
    """The groups that `path` is a member of, from the nearest out to the root of its store."""
    groups = []
    place = path.resolve()
    while place.suffix.lower() != ".zarr" and place != place.parent and header_of(place.parent):
        place = place.parent
        groups.append(place)
    return groups


def files_of(path: Path) -> list[Path]:
    """All files in the folder, through links too, and those around it that say what an array means."""
    files = files_in(path)
    header = header_of(path)
    groups = groups_around(path) if header and header.is_array else []
    files += filter(Path.is_file, (group / name for group in groups for name in (*_HEADERS, ".zattrs", GDAL_SIDECAR)))
    for sibling, other in arrays_in(groups[0]) if groups else ():
        if len(other.shape) < 2 and sibling != path.resolve():  # coordinates, or a coordinate system
            files += files_in(sibling)
    return files
