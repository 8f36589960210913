"""Labels as a multiscale OME-Zarr, with their picture's axes in its order, since viewers line layers up by those."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.flat_runs import HostLabels, painted
from gpuseg.io.authorship import SOFTWARE
from gpuseg.io.labels.slabs import LabelStack, Overview, Sink, factors
from gpuseg.runtime import threads

SUFFIX = ".ome.zarr"
TILE = 512

_DEEPEST_CHUNK = 16
_SLAB_PIXELS = 1 << 24  # a volume's chunks are flatter where their slices would not fit in this
_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}

Axes = Mapping[str, Mapping[str, Any]]  # as in `Geometry.ome_zarr`


def _chunk(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) == 2:
        return (TILE, TILE)
    return (min(max(_SLAB_PIXELS // prod(shape[1:]), 1), _DEEPEST_CHUNK), TILE // 2, TILE // 2)


def held_bytes(shape: tuple[int, ...]) -> int:
    height = _chunk(shape)[0]
    return 2 * 4 * height * prod(shape[1:]) if height > 1 else 0


@contextmanager
def writing(path: Path, stack: LabelStack) -> Iterator[Sink]:
    import zarr

    picture = stack.geometry.ome_zarr
    assert picture is not None
    axes = _axes(stack, picture)
    reductions = factors(stack.shape, TILE)
    attributes = _attributes(picture, axes, reductions, stack.are_labels)
    path.mkdir()  # zarr would make a missing parent too
    group = zarr.create_group(zarr.storage.LocalStore(path), zarr_format=picture["zarr_format"], attributes=attributes)
    options: dict[str, Any] = {"dimension_names": [axis["name"] for axis in axes.values()]}
    if picture["zarr_format"] == 2:
        options = {
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1},
        }
    spatial = stack.axes.removeprefix("T")
    chunk = dict(zip(spatial, _chunk(stack.shape), strict=True))
    overviews = []
    for number, factor in enumerate(reductions):
        lengths = dict(zip(stack.axes, stack.reduced_shape(factor), strict=True))
        shape = tuple(lengths.get(letter, 1) for letter in axes)
        chunks = tuple(min(chunk.get(letter, 1), lengths.get(letter, 1)) for letter in axes)
        array = group.create_array(str(number), shape=shape, dtype=stack.dtype, chunks=chunks, fill_value=0, **options)
        overviews.append(Overview(stack.shape, factor, chunk[spatial[0]], _Chunks(array, "".join(axes), spatial).add))

    def add(slab: HostLabels, start: int) -> None:
        pixels = painted(slab)
        for overview in overviews:
            overview.add(pixels, start)

    yield add


def _axes(stack: LabelStack, picture: Mapping[str, Any]) -> Axes:
    """The picture's axes, even those of length 1. Its channels stay, as one, only for further coordinate systems."""
    kept = {letter: axis for letter, axis in picture["axes"].items() if letter != "C" or picture.get("further")}
    if not set(stack.axes) <= set(kept):
        kept = {letter: kept.get(letter, {}) for letter in stack.axes}
    order = list(kept) if picture.get("further") else sorted(kept, key=lambda letter: letter != "T")  # as OME demands
    usual = {letter: {"name": letter.lower(), "type": _TYPES.get(letter), "scale": 1.0} for letter in order}
    return {letter: {"translation": 0.0, **usual[letter], **kept[letter]} for letter in order}


class _Chunks:
    """Fills one array in order. It has the axes `letters`, and the slabs have the axes `spatial`."""

    def __init__(self, array: Any, letters: str, spatial: str) -> None:
        self._array = array
        self._letters = letters
        self._spatial = spatial
        self._time = -1

    def add(self, slab: np.ndarray, start: int) -> None:
        """Chunk by chunk: after an error in a larger write, zarr would go on filling a folder that is being removed."""
        self._time += start == 0
        chunk = [self._array.chunks[self._letters.index(letter)] for letter in self._spatial]
        corners = list(product(*(range(0, size, step) for size, step in zip(slab.shape, chunk, strict=True))))
        stored_order = [self._spatial.index(letter) for letter in self._letters if letter in self._spatial]

        def write(first: int, last: int) -> Exception | None:
            for corner in corners[first:last]:
                rows, *others = (slice(at, at + step) for at, step in zip(corner, chunk, strict=True))
                spans = (slice(start + rows.start, start + rows.stop), *others)
                place = {"T": self._time, **dict(zip(self._spatial, spans, strict=True))}
                values = np.ascontiguousarray(slab[rows, *others].transpose(stored_order))
                try:
                    self._array[tuple(place.get(letter, 0) for letter in self._letters)] = values
                except Exception as error:
                    return error
            return None

        for error in filter(None, threads.split(write, len(corners), slab.size)):
            raise error


def _attributes(picture: Mapping[str, Any], axes: Axes, reductions: list[int], are_labels: bool) -> dict[str, Any]:
    """Version 0.4 on Zarr 2. On Zarr 3 it is 0.5, which more programs read, unless coordinate systems need 0.6."""
    further = picture.get("further")
    datasets = []
    for number, factor in enumerate(reductions):
        scale = [axis["scale"] * (factor if letter in "YX" else 1) for letter, axis in axes.items()]
        # Every size starts with the picture's first pixel, and a translation places that pixel's centre.
        translation = [axis["translation"] for axis in axes.values()]
        changes: list[Any] = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
        if further:
            ends = {"input": {"path": str(number)}, "output": {"name": further["own"]}}
            changes = [{"type": "sequence", **ends, "transformations": changes}]
        datasets.append({"path": str(number), "coordinateTransformations": changes})

    multiscale: dict[str, Any] = {"name": SOFTWARE, "datasets": datasets}
    if further:
        multiscale |= {"coordinateSystems": further["systems"], "coordinateTransformations": further["transformations"]}
    else:
        multiscale["axes"] = [
            {key: axis[key] for key in ("name", "type", "unit") if axis.get(key)} for axis in axes.values()
        ]
    inner = {"version": "0.4"} if picture["zarr_format"] == 2 else {}
    ome = {"multiscales": [multiscale | inner]} | ({"image-label": inner} if are_labels else {})
    return ome if inner else {"ome": {"version": "0.6" if further else "0.5", **ome}}
