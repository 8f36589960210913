"""Measure samples and turn them into tones."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, Kernels, c_type, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array
from gpuseg.data.tones import Survey

SURVEY_BLOCKS = 1024


def usable(values: Array, mask: Array | None) -> tuple[Array, int]:
    """The mask less the pixels that are not finite, and how many remain. It waits for the device."""
    keep, hidden = cupy.empty(values.shape[:3], bool), cupy.zeros(1, np.uint32)
    channels = values.shape[-1] if values.dtype.kind == "f" else 0
    _kernels(values).launch("usable", keep.size, values, mask, keep, hidden, keep.size, channels)
    return keep, keep.size - int(hidden.get()[0])


def survey(values: Array, mask: Array | None, pairs: bool) -> Survey:
    """The extremes; those of neighbouring pixels only if `pairs`, and `off_grid` only if not. It waits."""
    channels = values.shape[-1]
    extremes, off_grid = cupy.zeros((4, channels), np.uint64), cupy.zeros(1, np.uint32)
    grid = min(-(-values.size // channels // BLOCK), SURVEY_BLOCKS), channels
    _kernels(values).launch_grid("survey", grid, (BLOCK,), values, mask, extremes, off_grid, *values.shape, int(pairs))
    ordered, off = fetch(extremes, off_grid)
    sign = np.uint64(1 << 63)
    maxima = np.where(ordered & sign, ordered ^ sign, ~ordered).view(np.float64)
    return Survey(-maxima[0], maxima[1], -maxima[2], maxima[3], bool(off[0]))


def convert(values: Array, mapping: np.ndarray) -> Array:
    """Tones, given each channel's (shrink, low, span) as a column of `mapping`."""
    tones, channels = cupy.empty(values.shape, np.uint8), values.shape[-1]
    pixels = values.size // channels
    _kernels(values).launch("convert", pixels, values, to_device(mapping), tones, pixels, channels)
    return tones


def _kernels(values: Array) -> Kernels:
    return kernels("tones", SAMPLE=c_type(values.dtype))
