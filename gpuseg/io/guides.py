"""Read a network's features and edge map, from a .npy file or a picture."""

from pathlib import Path

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io.arrays import read_npy
from gpuseg.io.damage import decoding, naming_file
from gpuseg.io.images import open_image


def read_features(path: Path) -> np.ndarray:
    """An array as it was saved, or a picture with its channels last, and its time points first if it has several."""
    with naming_file(path), decoding():
        if path.suffix.lower() == ".npy":
            return read_npy(path)
        with open_image(path) as image:
            frames = [frame.pixels for frame in image.frames()]
        return np.stack(frames) if len(frames) > 1 else frames[0]


def read_edges(path: Path) -> np.ndarray:
    values = read_features(path)
    if path.suffix.lower() == ".npy":
        return values
    if not all(np.array_equal(values[..., 0], other, equal_nan=True) for other in np.moveaxis(values, -1, 0)[1:]):
        raise InputError(f"{path}: an edge map must be grey, but its {values.shape[-1]} channels differ")
    return values[..., 0]
