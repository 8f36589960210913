"""RGB to YCbCr."""

import numpy as np

from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, jit


def to_ycbcr(values: np.ndarray) -> np.ndarray:
    """Full-range BT.601 as in JFIF, rounded half up."""
    converted = np.empty_like(values)
    source = flat(values)
    target = converted.reshape(-1)
    pixels = values.size // 3
    threads.split(lambda start, stop: _convert(source[3 * start : 3 * stop], target[3 * start :]), pixels, pixels)
    return converted


@jit
def _convert(source: np.ndarray, target: np.ndarray) -> None:
    for pixel in range(len(source) // 3):
        red, green, blue = np.int32(source[3 * pixel]), np.int32(source[3 * pixel + 1]), np.int32(source[3 * pixel + 2])
        # The chroma coefficients are JFIF's six digits, over their common factor of 32.
        target[3 * pixel] = np.uint32(299 * red + 587 * green + 114 * blue + 500) // np.uint32(1000)
        blueness = np.uint32(4015625 - 5273 * red - 10352 * green + 15625 * blue) // np.uint32(31250)
        redness = np.uint32(4015625 + 15625 * red - 13084 * green - 2541 * blue) // np.uint32(31250)
        target[3 * pixel + 1], target[3 * pixel + 2] = min(blueness, np.uint32(255)), min(redness, np.uint32(255))
