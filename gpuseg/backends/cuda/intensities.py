"""Measure samples and turn them into intensities."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, Kernels, c_type, kernels
from gpuseg.backends.cuda.transfers import Parcel, fetch, to_device
from gpuseg.data.intensities import PATCH_PIXELS, Lattice, Survey
from gpuseg.data.picture import Array

SURVEY_BLOCKS = 1024


def usable(values: Array, mask: Array | None) -> tuple[Array, int]:
    """The mask less the pixels that are not finite, and how many remain. It waits for the device."""
    keep = cupy.empty(values.shape[:3], bool)
    hidden = cupy.zeros(1, np.uint32)
    channels = values.shape[-1] if values.dtype.kind == "f" else 0
    _kernels(values).launch("usable", keep.size, values, mask, keep, hidden, keep.size, channels)
    return keep, keep.size - int(hidden.get()[0])


def classify(values: Array, mask: Array | None, lattice: Lattice) -> np.ndarray:
    """Whether each patch is TEXTURED, FLAT or EMPTY. It waits."""
    kinds = cupy.empty(len(lattice.origins), np.uint8)
    kernels("patches").launch("classify", kinds.size, *_patch_arguments(values, mask, lattice), kinds)
    return fetch(kinds)[0]


def gather(values: Array, mask: Array | None, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's pixels, and which of them are unmasked and inside the picture. It waits."""
    count = len(lattice.origins) * PATCH_PIXELS
    channels = values.shape[-1]
    parcel = Parcel((count * channels, values.dtype), (count, bool))
    kernels("patches").launch("gather", count, *_patch_arguments(values, mask, lattice), *parcel.on_device())
    pixels, seen = parcel.fetch()
    return pixels.reshape(-1, PATCH_PIXELS, channels), seen.reshape(-1, PATCH_PIXELS)


def survey(values: Array, mask: Array | None, bounds: np.ndarray) -> Survey:
    """The extremes, with and without the outliers. It waits."""
    width, channels = values.shape[2:]
    found = cupy.zeros((3, 2, channels), np.uint64)
    pixels = values.size // channels
    grid = min(-(-pixels // BLOCK), SURVEY_BLOCKS), channels
    _kernels(values).launch_grid(
        "survey", grid, (BLOCK,), values, mask, to_device(bounds), found, pixels, width, channels
    )
    (rows,) = fetch(found)
    sign = np.uint64(1 << 63)
    extreme, inlier = np.where(rows[:2] & sign, rows[:2] ^ sign, ~rows[:2]).view(np.float64)
    return Survey(extreme, inlier, rows[2].astype(np.float64))


def convert(values: Array, mapping: np.ndarray) -> Array:
    """Intensities, given each channel's (shrink, low, span) as a column of `mapping`."""
    intensities = cupy.empty(values.shape, np.uint8)
    channels = values.shape[-1]
    pixels = values.size // channels
    _kernels(values).launch("convert", pixels, values, to_device(mapping), intensities, pixels, channels)
    return intensities


def _patch_arguments(values: Array, mask: Array | None, lattice: Lattice) -> tuple:
    size = values.shape[-1] * values.itemsize
    origins = to_device(lattice.origins)
    return values, size, mask, origins, len(origins), *values.shape[1:3], lattice.down, lattice.across


def _kernels(values: Array) -> Kernels:
    return kernels("intensities", SAMPLE=c_type(values.dtype))
