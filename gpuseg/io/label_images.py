"""Read label images as other tools save them. Every value, or every colour, is a region."""

from pathlib import Path

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.arrays import read_npy
from gpuseg.io.damage import decoding, naming_file
from gpuseg.io.images import formats, open_image


def read_annotations(path: Path) -> list[np.ndarray]:
    """The one label image in a picture or .npy file, or those in a .mat file of the Berkeley data set."""
    if (arrays := label_arrays(path)) is not None:
        return arrays
    with naming_file(path), decoding():
        return [_picture(path)]


def label_arrays(path: Path) -> list[np.ndarray] | None:
    """Those in a .npy or .mat file, or None for a picture that can hold labels."""
    with naming_file(path):
        start = b"" if formats.is_picture_folder(path) else formats.first_bytes(path)
        if start.startswith(b"\xff\xd8\xff"):
            raise InputError("JPEG changes values, so it cannot hold labels; save them as PNG or TIFF")
        with decoding():
            if start.startswith(b"MATLAB"):
                return _berkeley(path)
            return [read_npy(path)] if start.startswith(b"\x93NUMPY") else None


def read_label_image(path: Path) -> np.ndarray:
    first, *others = read_annotations(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} label images, where one is needed")
    return first


def _berkeley(path: Path) -> list[np.ndarray]:
    from scipy.io import loadmat

    buckets.fetch(path)
    variables = loadmat(path)
    if "groundTruth" in variables and variables["groundTruth"].size:
        return [person["Segmentation"][0, 0] for person in variables["groundTruth"].ravel()]
    if "segs" in variables and variables["segs"].size:
        return list(variables["segs"].ravel())
    raise InputError("it has neither of the Berkeley data set's variables, groundTruth and segs")


def _picture(path: Path) -> np.ndarray:
    with open_image(path, palette_indices=True) as image:  # two entries of a palette may have one colour
        frames = list(image.frames())
    pixels = np.stack([frame.pixels for frame in frames]) if len(frames) > 1 else frames[0].pixels
    if all(frame.mask is None for frame in frames):
        return region_names(pixels, None)
    masks = [np.ones(image.shape, bool) if frame.mask is None else frame.mask for frame in frames]
    return region_names(pixels, np.reshape(masks, pixels.shape[:-1]))


def region_names(pixels: np.ndarray, shown: np.ndarray | None) -> np.ndarray:
    """A number for each colour of (..., C) pixels. What is not `shown` is one more region."""
    names = pixels[..., 0]
    for channel in range(1, pixels.shape[-1]):
        names = _paired(names, pixels[..., channel])
    if shown is None or shown.all():
        return names
    names = np.where(shown, names, 0)
    return names if np.array_equal(names != 0, shown) else _paired(names, shown)


def _paired(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A number for each pair of values."""
    if other.dtype.itemsize == 1 and one.dtype.kind == "u" and one.max() < 1 << 56:
        return one.astype(np.uint64) << np.uint64(8) | other.view(np.uint8)
    first, second = (np.unique(values, return_inverse=True)[1] for values in (one, other))
    return first * (second.max() + 1) + second
