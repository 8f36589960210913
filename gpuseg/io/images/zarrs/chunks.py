"""Read windows of a Zarr array, and refuse chunks that are cut off, which zarr and Blosc would take for whole."""

import json
import os
import struct
from collections.abc import Callable, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.layout import Window
from gpuseg.io.images.zarrs.opening import folder_of

_LARGEST_CHUNK = 1 << 32  # bytes
_ABSENT = (1 << 64) - 1  # in a shard's index


def reader(array: Any) -> Callable[[Window], np.ndarray]:
    """For an array that should be a picture."""
    if array.dtype.kind not in "buifc" or array.ndim < 2:
        raise InputError(f"this is not a picture: it is an array of {array.dtype} with shape {array.shape}")
    return _reader(array)


def whole(array: Any) -> np.ndarray:
    """For an axis's coordinates."""
    if array.nbytes > _LARGEST_CHUNK:
        raise InputError(f"its coordinates {folder_of(array).name!r}, of shape {array.shape}, are too large to decode")
    return _reader(array)(tuple(slice(0, size) for size in array.shape))


def _reader(array: Any) -> Callable[[Window], np.ndarray]:
    header = array.metadata.to_dict()
    if "pickle" in json.dumps([header.get(key) for key in ("compressor", "filters", "codecs")], default=repr).lower():
        raise InputError("its chunks are pickles, and reading those would run the code in them")
    if np.prod(array.chunks, dtype=float) * array.dtype.itemsize > _LARGEST_CHUNK:
        raise InputError(f"its chunks, of shape {array.chunks}, are too large to decode")
    folder = folder_of(array)
    if header.get("dimension_separator") == "." and _is_nested(folder):
        array = type(array).from_dict(array.store_path, header | {"dimension_separator": "/"})
    is_whole = _check_for(array, header)

    def read(window: Window) -> np.ndarray:
        pairs = zip(window, array.shards or array.chunks, strict=True)
        places = product(*(range(span.start // size, -(-span.stop // size)) for span, size in pairs))
        keys = list(map(array.metadata.encode_chunk_key, places))
        if buckets.holds(folder):
            buckets.fetch(*(folder / key for key in keys))
        for key in keys:
            try:
                with (folder / key).open("rb", buffering=0) as file:
                    size = os.fstat(file.fileno()).st_size
                    if not (size and is_whole(file, size)):
                        raise InputError(f"it is damaged: its chunk {key} is cut off")
            except FileNotFoundError:
                if (folder / key).is_symlink():  # otherwise it holds only the fill value, and was never written
                    raise InputError(f"its chunk {key} is a link to a file that is missing") from None
        return array[window]

    return read


def _is_nested(folder: Path) -> bool:
    """Early writers of OME-Zarr nested the chunks in folders, and did not say so in the array's header."""
    with os.scandir(folder) as entries:
        return next((entry.is_dir() for entry in entries if entry.name[0].isdigit()), False)


def _check_for(array: Any, header: Mapping[str, Any]) -> Callable[[IO[bytes], int], bool]:
    """A test of a chunk's file and its size. The other codecs notice for themselves that bytes are missing."""
    outermost = header["codecs"][-1] if "codecs" in header else header["compressor"] or {}
    name = outermost.get("name") or outermost.get("id") or ""
    if name.endswith("blosc"):
        return lambda file, size: size >= 16 and struct.unpack_from("<I", file.read(16), 12)[0] <= size
    if name != "sharding_indexed":
        return lambda _file, _size: True
    options = outermost["configuration"]
    entry_bytes = 16 * prod(shard // chunk for shard, chunk in zip(array.shards, array.chunks, strict=True))
    layout, *checksums = options["index_codecs"]
    index_bytes = entry_bytes + 4 * len(checksums)
    order = ">" if layout.get("configuration", {}).get("endian") == "big" else "<"

    def holds_its_chunks(file: IO[bytes], size: int) -> bool:
        if size < index_bytes:
            return False
        file.seek(0 if options.get("index_location") == "start" else size - index_bytes)
        index = np.frombuffer(file.read(entry_bytes), order + "u8").reshape(-1, 2)
        return bool((index[index[:, 0] != _ABSENT].sum(axis=1, dtype=float) <= size).all())

    return holds_its_chunks
