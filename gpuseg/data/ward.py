"""The tables of the Ward criterion, which both back ends fill. kernels/ward.cuh agrees.

Basins are numbered from 1, and row 0 of a table by basin is unused. A region has the number of the basin that it grew
from. Several pictures of one shape may be *stacked* along z, with no edges between them.
"""

from typing import NamedTuple

from gpuseg.data.picture import Array

# The int64 columns of a region's sums, which add up in a merge. PLACE has z, y and x, and INTENSITIES the channels.
SIZE = 0
ROUGHNESS = 1  # in units of 1 / ROUGHNESS_UNIT of the picture's contrast
PLACE = 2
INTENSITIES = 5

# The int64 columns of a border. PAIR is the lower region · 2³² + the higher. TOTALS is the summed weight of the
# border's edges · 2^LENGTH_BITS + its length, which counts them.
PAIR = 0
TOTALS = 1
LENGTH_BITS = 28

ROUGHNESS_UNIT = 1 << 12
EASE_UNIT = 1 << 16  # of the reciprocal of a border's weight

COST_SHIFT = 17  # a float32 without so many low bits rises in 64 steps to a doubling
TOLERANCE = 32  # steps, which are a factor of about √2
GREATEST_COST = 1e30
NEVER = 2**31 - 1  # the height of a region that joins no other


class BasinGraph(NamedTuple):
    """All that merging needs to know of the pixels. The graphs of a picture's slabs add up to the picture's."""

    sums: Array  # (basins + 1, INTENSITIES + channels), with 0 for ROUGHNESS
    borders: Array  # (rows, 2), in any order, and perhaps several rows for one border
    totals: Array  # int64 (pictures, 2): the length and the weight of all of a picture's borders


class WardCost(NamedTuple):
    """The constants in the cost of a merge, in the order in which the kernels read them."""

    distance: float  # how much the distance between two centres counts beside colour
    roughness: float  # how much a difference in roughness does
    least_edge: float  # added to a border's weight
    least_roughness: float  # added to a region's
    least_difference: float  # so that size still decides on a flat picture
    chroma: float  # 0 unless the channels are red, green and blue
    dark: float  # the luma below which hues are too noisy to count in full
    pitch_z: float  # a pixel's extent, or 0 along an axis that has one pixel
    pitch_y: float
    pitch_x: float


class Dendrogram(NamedTuple):
    """What the rounds did, by basin: the region of that number joined the region `parents`, at the height `heights`."""

    parents: Array  # int32; its own number if it joined none
    heights: Array  # int32: the bits of a float32 cost, greater than those of the merges that made either region
    sums: Array  # of the region as it was when it joined
    components: int  # how many regions joined none
