"""A picture as the 256 intensities in each channel that the methods work on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuseg.data.picture import Array

PATCH_PIXELS = 64  # four by four quads, each of two by two pixels
TEXTURED, FLAT, EMPTY = range(3)  # a patch's unmasked pixels differ, are all the same, or do not exist

# A survey's bounds are float64 (3, 2, channels), with their sides as in the survey. BULK is the end of most values. One
# beyond LIMIT is an outlier, unless its row slopes down on both sides to within FOOT of BULK.
BULK, LIMIT, FOOT = range(3)
STEEPEST_SLOPE = 8  # how many times a value's height above the bulk may shrink from one pixel to the next
LONGEST_SLOPE = 64  # pixels


@dataclass(frozen=True)
class Intensities:
    values: Array  # uint8 (depth, height, width, channels), contiguous, in the back end's memory
    mask: Array | None  # bool (depth, height, width); None if every pixel counts
    count: int  # of unmasked pixels


class Lattice(NamedTuple):
    """Where patches lie. Pixel k of a patch is corner k % 4 of quad k // 4, and both are counted in raster order."""

    origins: np.ndarray  # int32 (patches, 3): z, y and x of each patch's first pixel
    down: int  # rows from one quad to the next
    across: int  # columns from one quad to the next


class Survey(NamedTuple):
    """The unmasked values' extremes. Each array is (2, channels): the low side, negated, and then the high side."""

    extreme: np.ndarray
    inlier_extreme: np.ndarray  # the extreme of the values that are no outliers
    outliers: np.ndarray  # how many lie beyond the limit and on no slope
