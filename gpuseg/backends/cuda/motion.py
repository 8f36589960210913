"""Optical flow by block matching, in integers. The CPU's module of this name defines each step."""

import cupy
import numpy as np

from gpuseg.backends.cuda import tracking
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.interface.motion import BLOCK, Probes
from gpuseg.data.picture import Array

WARP = 32


def thumbnail(planes: Array, side: int) -> Array:
    cells = cupy.empty((*(-(-length // side) for length in planes.shape[1:]), 4), np.uint8)
    kernels("motion").launch("thumbnail", cells.size // 4, planes, *planes.shape, side, cells)
    return cells


def match(now: Array, before: Array, coarse: Array, shift: int, radius: int) -> Array:
    flow = cupy.empty((*(-(-length // BLOCK) for length in now.shape[:3]), 4), np.int32)
    thumbnails = now.view(np.uint32), before.view(np.uint32), *now.shape[:3]
    kernels("motion").launch(
        "match_blocks", flow.size // 4 * WARP, *thumbnails, coarse, *coarse.shape[:3], shift, radius, flow
    )
    return flow


def probe(values: Array, basins: Array, count: int, before: Array, flow: Array, factor: int, side: int) -> Probes:
    shape = tuple(-(-length // side) for length in basins.shape)
    own = cupy.empty(shape, np.int32)
    earlier = cupy.empty(shape, np.int32)
    readings = cupy.empty((*shape, 6), np.uint8)
    kernels("motion").launch(
        "probe", own.size, values, basins, before, *values.shape, flow, factor, side, own, earlier, readings
    )
    return Probes(own, readings, *tracking.overlaps(own, tracking.Ids(earlier, count)))
