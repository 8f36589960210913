"""NumPy's .npy and .npz formats, whose own readers allocate whatever a header asks for."""

import zipfile
from io import SEEK_END
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gpuseg.io import buckets
from gpuseg.io.damage import BEST_DEFLATE_RATIO


def read_npy(path: Path) -> np.ndarray:
    buckets.fetch(path)
    with path.open("rb") as file:
        return _read_array(file, path.stat().st_size)


def _read_array(file: IO[bytes], most_bytes: int) -> np.ndarray:
    """Raises ValueError for pickles, and for an array of more bytes than the file can hold."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if prod(shape) * max(dtype.itemsize, 1) > most_bytes:
        raise ValueError(f"its header promises an array of shape {shape}, which so small a file cannot hold")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_archive(file: IO[bytes]) -> dict[str, np.ndarray]:
    arrays = {}
    most_bytes = file.seek(0, SEEK_END) * BEST_DEFLATE_RATIO
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(member, min(entry.file_size, most_bytes))
                if member.read(1):  # its checksum is only tested at its end
                    raise ValueError(f"{entry.filename} holds more than its header says")
    return arrays
