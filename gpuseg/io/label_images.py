"""Read label images as other tools save them. Every value, or every colour, is a region."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.io.images import formats, open_image
from gpuseg.io.images.file import decoding


def read_annotations(path: Path) -> list[np.ndarray]:
    """The one label image in a picture or .npy file, or those in a .mat file of the Berkeley data set."""
    try:
        with path.open("rb") as file:
            start = file.read(formats.SIGNATURE_LENGTH)
        if start.startswith(b"\xff\xd8\xff"):
            raise InputError("JPEG changes values, so it cannot hold labels; save them as PNG or TIFF")
        with decoding():
            if start.startswith(b"MATLAB"):
                return _berkeley(path)
            return [np.load(path) if start.startswith(b"\x93NUMPY") else _picture(path, start)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_label_image(path: Path) -> np.ndarray:
    first, *others = read_annotations(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} label images, where one is needed")
    return first


def _berkeley(path: Path) -> list[np.ndarray]:
    from scipy.io import loadmat

    variables = loadmat(path)
    if "groundTruth" in variables and variables["groundTruth"].size:
        return [person["Segmentation"][0, 0] for person in variables["groundTruth"].ravel()]
    if "segs" in variables and variables["segs"].size:
        return list(variables["segs"].ravel())
    raise InputError("it has neither of the Berkeley data set's variables, groundTruth and segs")


def _picture(path: Path, start: bytes) -> np.ndarray:
    with open_image(path) as image:
        indices = _palette_indices(path, start)  # two entries of a palette may have one colour
        if indices is not None and indices.shape == image.shape:
            return indices
        frames = list(image.frames())
    pixels = np.stack([frame.pixels for frame in frames]) if len(frames) > 1 else frames[0].pixels
    names = pixels[..., 0]
    for channel in range(1, pixels.shape[-1]):
        names = _paired(names, pixels[..., channel])
    if len(frames) == 1 and frames[0].mask is not None:
        names = _paired(np.where(frames[0].mask, names, 0), frames[0].mask)  # what is not shown is one more region
    return names


def _palette_indices(path: Path, start: bytes) -> np.ndarray | None:
    if start.startswith(formats.TIFF_SIGNATURES):
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            upright = page.tags.valueof("Orientation", 1) == 1
            return tiff.asarray() if page.photometric == tifffile.PHOTOMETRIC.PALETTE and upright else None
    with Image.open(path) as image:
        return np.asarray(image) if image.mode == "P" else None


def _paired(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A number for each pair of values."""
    if other.dtype.itemsize == 1 and one.dtype.kind == "u" and one.max() < 1 << 56:
        return one.astype(np.uint64) << np.uint64(8) | other.view(np.uint8)
    first, second = (np.unique(values, return_inverse=True)[1] for values in (one, other))
    return first * (second.max() + 1) + second
