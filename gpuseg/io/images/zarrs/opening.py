"""Open a Zarr's arrays and groups by their folders."""

import json
from pathlib import Path
from typing import Any

from gpuseg.io.images.extras import bio
from gpuseg.io.images.zarrs import folders


def open_folder(path: Path) -> Any:
    """A copy of the headers that was consolidated may be stale, so each array's own is read."""
    zarr = bio("zarr", "Zarr")
    store = zarr.storage.LocalStore(path, read_only=True)
    header = folders.header_of(path)
    if not (header and header.is_array):
        return zarr.open_group(store, mode="r", use_consolidated=False)
    if not (path / "zarr.json").is_file():
        return zarr.open_array(store, mode="r")
    # In Zarr 3, GDAL writes no fill value for a raster without no-data, and its older versions no codecs.
    defaults = {"fill_value": 0, "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]}
    stated = {key: value for key, value in json.loads((path / "zarr.json").read_bytes()).items() if value is not None}
    return zarr.Array.from_dict(zarr.storage.StorePath(store), defaults | stated)


def folder_of(node: Any) -> Path:
    return Path(node.store.root, node.path)


def member(group: Any, name: str | None) -> Any:
    """The array of that name in a group, if there are both."""
    if group is None or not name or Path(name).name != name:
        return None
    folder = folder_of(group) / name
    header = folders.header_of(folder)
    return open_folder(folder) if header and header.is_array else None
