"""OME-Zarr 0.1 to 0.6: which pictures a group holds, and what their axes, sizes and channels are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io.images import units
from gpuseg.io.images.layout import FileLayout, StoredSamples
from gpuseg.io.images.zarrs import chunks, dimensions

Metadata = Mapping[str, Any]

_KNOWN_VERSION = re.compile(r"0\.[1-6](\D.*)?")  # with their drafts, such as 0.6.dev4 and 0.4-dev-spatialdata
_TYPES = {"time": "T", "channel": "C"}
_BY_NAME = (None, "space", "array")  # the types that leave open which axis is meant


class Level(NamedTuple):
    """One size of a picture."""

    name: str
    group: Any
    multiscale: Metadata
    dataset: Metadata


def pictures(root: Any) -> Iterator[Level]:
    """At full size: the group's own pictures, the fields of a plate or a well, or what bioformats2raw wrote."""
    for path in _picture_groups(root):
        group = root[path] if path else root
        multiscales = _metadata(group)["multiscales"]
        # Entries that share their full size are one picture, reduced in different ways.
        for array in dict.fromkeys(multiscale["datasets"][0]["path"] for multiscale in multiscales):
            if level := level_at(group, array):
                yield level._replace(name=path or array)


def level_at(group: Any, path: str) -> Level | None:
    for multiscale in _metadata(group).get("multiscales", ()):
        for dataset in multiscale["datasets"]:
            if dataset["path"] == path:
                return Level(path, group, multiscale, dataset)
    return None


def _metadata(group: Any) -> Metadata:
    ome = group.attrs.get("ome", group.attrs)
    if not isinstance(ome.get("multiscales", []), list):  # another convention, for rasters, has the same key
        return {}
    parts = [*ome.get("multiscales", ()), *(ome[key] for key in ("plate", "well") if key in ome)]
    for part in [ome, *parts] if "ome" in group.attrs else parts:
        if "version" in part and not _KNOWN_VERSION.fullmatch(str(part["version"])):
            raise InputError(f"it is OME-Zarr {part['version']}, and gpuseg reads versions 0.1 to 0.6")
    return ome


def _picture_groups(root: Any) -> Iterator[str]:
    ome = _metadata(root)
    if "multiscales" in ome:
        yield ""
    elif "plate" in ome:
        for well in ome["plate"]["wells"]:
            fields = _metadata(root[well["path"]])["well"]["images"]
            yield from (f"{well['path']}/{field['path']}" for field in fields)
    elif "well" in ome:
        yield from (field["path"] for field in ome["well"]["images"])
    elif "bioformats2raw.layout" in ome:
        yield from takewhile(root.__contains__, map(str, count()))
    elif "scene" in ome:
        yield from sorted(name for name, group in root.groups() if "multiscales" in _metadata(group))


def describe(level: Level) -> FileLayout:
    array = level.group[level.dataset["path"]]
    read = chunks.reader(array)
    listed = _axes(level, array)
    if len(listed) != array.ndim:
        raise InputError(f"its metadata names {len(listed)} axes, but its shape is {array.shape}")
    letters = _letters(listed)
    channels = _metadata(level.group).get("omero", {}).get("channels", ())
    colours = [str(channel.get("color")).upper() for channel in channels]
    is_rgb = array.dtype == np.uint8 and colours == ["FF0000", "00FF00", "0000FF"] and "C" in letters
    if is_rgb and array.shape[letters.index("C")] == 3:
        letters = letters.replace("C", "S")

    changes = list(level.dataset.get("coordinateTransformations", ()))
    if "coordinateSystems" not in level.multiscale:  # from 0.6 on, the picture's own lead to further systems
        changes += level.multiscale.get("coordinateTransformations", ())
    scale, translation = _composed(changes, array.ndim)
    placed = {
        letter: {"unit": None, **axis, "scale": size, "translation": start}
        for letter, axis, size, start in zip(letters, listed, scale.tolist(), translation.tolist(), strict=True)
    }
    steps = units.known(**{letter: units.step(axis["scale"], axis["unit"]) for letter, axis in placed.items()})
    return FileLayout(
        array.shape,
        letters,
        array.dtype,
        lambda window: StoredSamples(read(window)),
        chunks=array.chunks,
        colour="rgb" if "S" in letters else "grey",
        axis_names=tuple(axis.get("name") for axis in listed),
        channel_names=tuple(channel.get("label") for channel in channels),
        steps=steps if changes else {},
        geometry=Geometry(ome_zarr={"zarr_format": array.metadata.zarr_format, "axes": placed, **_further(level)}),
    )


def _axes(level: Level, array: Any) -> Sequence[Metadata]:
    multiscale = level.multiscale
    if "coordinateSystems" in multiscale:
        return _own_system(level)["axes"]
    if "axes" in multiscale:
        return [{"name": axis} if isinstance(axis, str) else axis for axis in multiscale["axes"]]
    has_fixed_axes = array.ndim in (2, 5) or multiscale.get("version") in ("0.1", "0.2")
    return [{"name": name} for name in ("tczyx"[-array.ndim :] if has_fixed_axes else dimensions.names_of(array))]


def _own_system(level: Level) -> Metadata:
    """The coordinate system that the level's own scale leads to."""
    output = level.dataset["coordinateTransformations"][-1]["output"]
    name = output if isinstance(output, str) else output["name"]  # drafts gave the bare name
    for system in level.multiscale["coordinateSystems"]:
        if system["name"] == name:
            return system
    raise InputError(f"its metadata places it in a coordinate system, {name!r}, that it does not define")


def _letters(listed: Sequence[Metadata]) -> str:
    """An axis's type comes before its name. Axes in space may have any names, and are then in the order z, y, x."""
    letters = [
        dimensions.letter_of(axis["name"]) if axis.get("type") in _BY_NAME else _TYPES.get(axis["type"])
        for axis in listed
    ]
    in_space = [at for at, axis in enumerate(listed) if axis.get("type") == "space"]
    usual = "ZYX"[-len(in_space) :]
    if len(in_space) in (2, 3) and {letters[at] for at in in_space} != set(usual):
        fits = all(letters[at] in (None, letter) for at, letter in zip(in_space, usual, strict=True))
        for at, letter in zip(in_space, usual, strict=True):
            letters[at] = letter if fits else None
    return dimensions.spelled(letters)


def _composed(changes: Sequence[Metadata], axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The scale and then the translation that do the same as all the changes in turn."""
    scale = np.ones(axes)
    translation = np.zeros(axes)
    for change in changes:
        kind = change.get("type")
        if kind == "sequence":
            factor, shift = _composed(change["transformations"], axes)
        elif kind == "identity" or (kind in ("scale", "translation") and kind in change):
            factor = change.get("scale", 1)
            shift = change.get("translation", 0)
        else:
            raise InputError(f"its pixels are placed by a transformation that gpuseg does not know: {change}"[:200])
        scale = scale * factor
        translation = translation * factor + shift
    return scale, translation


def _further(level: Level) -> dict[str, Any]:
    """The other coordinate systems of version 0.6, such as an atlas's, for labels to repeat."""
    if "coordinateSystems" not in level.multiscale:
        return {}
    changes = list(filter(_stands_alone, level.multiscale.get("coordinateTransformations", ())))
    if not changes:
        return {}
    own = _own_system(level)["name"]
    return {"further": {"own": own, "systems": level.multiscale["coordinateSystems"], "transformations": changes}}


def _stands_alone(part: Any) -> bool:
    """Whether a transformation names no array or group of its own Zarr, which labels would not have."""
    if isinstance(part, Mapping):
        return not part.get("path") and all(map(_stands_alone, part.values()))
    return not isinstance(part, list) or all(map(_stands_alone, part))
