"""The stages of optical flow, which finds where a frame's pixels were in the frame before.

A *thumbnail* is a reduced frame: uint8 (depth, height, width, 4), with three intensities and then 1, or 0s where
masked. Its pixels are called *cells*. A *flow* is int32 (depth, height, width, 4), with an entry for each block of
cells: the step back along z, y and x, in cells, and the sum of absolute differences that it leaves in the block's
window.
"""

from typing import NamedTuple, Protocol

import numpy as np

from gpuseg.data.picture import Array

BLOCK = 4  # cells along the side of a block
WINDOW = 8  # cells along y and x that are compared for it; along z, only its own
SMOOTHNESS = 12  # what a step costs for each cell by which it differs from each step around it,
DISCONTINUITY = 4  # up to this many, so that objects may move on their own
STILL = 128  # a step of zero among the readings


class Probes(NamedTuple):
    """One pixel from each cell of a grid."""

    basins: Array  # int32 (depth, height, width)
    readings: Array  # uint8 (depth, height, width, 6): three intensities, and the step back plus STILL
    keys: np.ndarray  # basin · 2³² + the basin of the frame before, in any order and perhaps repeated
    counts: np.ndarray


class Motion(Protocol):
    def thumbnail(self, planes: Array, side: int) -> Array: ...

    def match(self, now: Array, before: Array, coarse: Array, shift: int, radius: int) -> Array: ...

    def probe(
        self, values: Array, basins: Array, count: int, before: Array, flow: Array, factor: int, side: int
    ) -> Probes: ...
