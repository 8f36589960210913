"""RGB to YCbCr."""

import cupy

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.data.picture import Array


def to_ycbcr(values: Array) -> Array:
    converted = cupy.empty_like(values)
    pixels = values.size // 3
    kernels("colours").launch("to_ycbcr", pixels, values, converted, pixels)
    return converted
