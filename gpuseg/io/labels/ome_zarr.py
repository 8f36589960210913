"""Labels as a multiscale OME-Zarr, in the version of their picture: 0.4 on Zarr 2, or 0.5 on Zarr 3."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.io.authorship import SOFTWARE
from gpuseg.io.labels.slabs import LabelStack, Overview, Sink, factors
from gpuseg.runtime import threads

SUFFIX = ".ome.zarr"
TILE = 512

_DEEPEST_CHUNK = 16
_SLAB_PIXELS = 1 << 24  # a volume's chunks are flatter where their slices would not fit in this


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

    assert stack.geometry.ome_zarr is not None
    version = stack.geometry.ome_zarr["zarr_format"]
    chunk = _chunk(stack.shape)
    reductions = factors(stack.shape, TILE)
    path.mkdir()  # zarr would make a missing parent too
    store = zarr.storage.LocalStore(path)
    group = zarr.create_group(store, zarr_format=version, attributes=_attributes(stack, version, reductions))
    options: dict[str, Any] = {"dimension_names": list(stack.axes.lower())}
    if version == 2:
        options = {
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1},
        }
    overviews = []
    for number, factor in enumerate(reductions):
        shape = stack.reduced_shape(factor)
        chunks = tuple(map(min, (1, *chunk)[-len(shape) :], shape))
        array = group.create_array(str(number), shape=shape, dtype=stack.dtype, chunks=chunks, fill_value=0, **options)
        overviews.append(Overview(stack.shape, factor, chunk[0], _Chunks(array, stack.times > 1).add))

    def add(slab: np.ndarray, start: int) -> None:
        for overview in overviews:
            overview.add(slab, start)

    yield add


class _Chunks:
    """Fills one array in order."""

    def __init__(self, array: Any, has_time: bool) -> None:
        self._array = array
        self._has_time = has_time
        self._time = -1

    def add(self, slab: np.ndarray, start: int) -> None:
        """Chunk by chunk: after an error in a larger write, zarr would go on filling a folder that is being removed."""
        self._time += start == 0
        chunk = self._array.chunks[self._has_time :]
        corners = list(product(*(range(0, size, step) for size, step in zip(slab.shape, chunk, strict=True))))

        def write(first: int, last: int) -> Exception | None:
            for corner in corners[first:last]:
                lead, *others = (slice(at, at + step) for at, step in zip(corner, chunk, strict=True))
                place = (self._time, slice(start + lead.start, start + lead.stop), *others)[not self._has_time :]
                try:
                    self._array[place] = np.ascontiguousarray(slab[lead, *others])
                except Exception as error:
                    return error
            return None

        for error in filter(None, threads.split(write, len(corners), slab.size)):
            raise error


def _attributes(stack: LabelStack, zarr_format: int, reductions: list[int]) -> dict[str, Any]:
    assert stack.geometry.ome_zarr is not None
    known = [stack.geometry.ome_zarr["axes"].get(letter, {}) for letter in stack.axes]
    axes = [
        {"name": letter.lower(), "type": "time" if letter == "T" else "space"}
        | ({"unit": axis["unit"]} if axis.get("unit") else {})
        for letter, axis in zip(stack.axes, known, strict=True)
    ]

    def dataset(number: int, factor: int) -> dict[str, Any]:
        scale = [
            axis.get("scale", 1.0) * (factor if at in "YX" else 1) for at, axis in zip(stack.axes, known, strict=True)
        ]
        # Every size starts with the picture's first pixel, and a translation places that pixel's centre.
        translation = [axis.get("translation", 0.0) for axis in known]
        changes = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
        return {"path": str(number), "coordinateTransformations": changes}

    scales = {"name": SOFTWARE, "axes": axes, "datasets": [dataset(*pair) for pair in enumerate(reductions)]}
    inner = {"version": "0.4"} if zarr_format == 2 else {}
    ome = {"multiscales": [scales | inner]} | ({"image-label": inner} if stack.are_labels else {})
    return ome if zarr_format == 2 else {"ome": {"version": "0.5", **ome}}
