"""OME-Zarr 0.1 to 0.5, at its full size, and plain Zarr arrays."""

import json
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io.images import axes, units
from gpuseg.io.images.extras import bio
from gpuseg.io.images.layout import FileLayout, StoredSamples

_LETTERS = {"time": "T", "channel": "C"}
_LARGEST_CHUNK = 1 << 32  # bytes


def describe(path: Path, series: int | None) -> FileLayout:
    zarr = bio("zarr", "OME-Zarr")
    root = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(root, zarr.Array):
        axes.choose_picture([root.shape], series)
        names = getattr(root.metadata, "dimension_names", None) or root.attrs.get("_ARRAY_DIMENSIONS")
        letters = "".join(_letter({"name": name}) for name in names or ())
        if not {"Y", "X"} <= set(letters):
            letters = axes.unlabelled(root.shape)
        return _layout(root, letters, {})
    names = list(_pictures(root))
    if not names:
        raise InputError(
            "this Zarr group has no OME metadata that names a picture; name the folder of one of its arrays"
        )
    name = names[axes.choose_picture(names, series)]
    return _picture(root[name] if name else root)


def _ome(group: Any) -> Mapping[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _pictures(root: Any) -> Iterator[str]:
    """The groups that hold a picture: the root, the fields of a plate or a well, or what bioformats2raw wrote."""
    ome = _ome(root)
    if "multiscales" in ome:
        yield ""
    elif "plate" in ome:
        for well in ome["plate"]["wells"]:
            yield from (f"{well['path']}/{field['path']}" for field in _ome(root[well["path"]])["well"]["images"])
    elif "well" in ome:
        yield from (field["path"] for field in ome["well"]["images"])
    elif "bioformats2raw.layout" in ome:
        yield from takewhile(root.__contains__, map(str, count()))


def _picture(group: Any) -> FileLayout:
    scales = _ome(group)["multiscales"][0]
    dataset = scales["datasets"][0]
    array = group[dataset["path"]]
    listed = [{"name": axis} if isinstance(axis, str) else axis for axis in scales.get("axes", "tczyx"[-array.ndim :])]
    if len(listed) != array.ndim:
        raise InputError(f"its metadata names {len(listed)} axes, but its shape is {array.shape}")
    scale = np.ones(array.ndim)
    translation = np.zeros(array.ndim)
    for change in (*dataset.get("coordinateTransformations", ()), *scales.get("coordinateTransformations", ())):
        factor = change.get("scale", 1)
        scale = scale * factor
        translation = translation * factor + change.get("translation", 0)
    letters = "".join(map(_letter, listed))
    placed = {
        letter: {"unit": axis.get("unit"), "scale": size, "translation": start}
        for letter, axis, size, start in zip(letters, listed, scale.tolist(), translation.tolist(), strict=True)
    }
    colours = [str(channel.get("color")).upper() for channel in _ome(group).get("omero", {}).get("channels", ())]
    is_rgb = array.dtype == np.uint8 and colours == ["FF0000", "00FF00", "0000FF"] and "C" in letters
    if is_rgb and array.shape[letters.index("C")] == 3:
        letters = letters.replace("C", "S")
    return _layout(array, letters, placed)


def _letter(axis: Mapping[str, Any]) -> str:
    name = str(axis.get("name")).lower()
    return _LETTERS.get(axis.get("type", name)) or (name.upper() if name in tuple("tzyxc") else "Q")


def _layout(array: Any, letters: str, placed: Mapping[str, Mapping[str, Any]]) -> FileLayout:
    if array.dtype.kind not in "buifc" or array.ndim < 2:
        raise InputError(f"this is not a picture: it is an array of {array.dtype} with shape {array.shape}")
    header = array.metadata.to_dict()
    if "pickle" in json.dumps([header.get(key) for key in ("compressor", "filters", "codecs")], default=repr).lower():
        raise InputError("its chunks are pickles, and reading those would run the code in them")
    if np.prod(array.chunks, dtype=float) * array.dtype.itemsize > _LARGEST_CHUNK:
        raise InputError(f"its chunks, of shape {array.chunks}, are too large to decode")
    return FileLayout(
        array.shape,
        letters,
        array.dtype,
        lambda window: StoredSamples(array[window]),
        chunks=array.chunks,
        colour="rgb" if "S" in letters else "grey",
        steps=units.known(**{letter: units.step(axis["scale"], axis["unit"]) for letter, axis in placed.items()}),
        geometry=Geometry(ome_zarr={"zarr_format": array.metadata.zarr_format, "axes": placed}),
    )
