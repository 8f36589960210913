"""Block matching in integers. The CPU's module of this name defines each step."""

import cupy
import numpy as np

from gpuseg.backends.cuda import tracking
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.interface.motion import BLOCK, Probes
from gpuseg.data.picture import Array

WARP = 32


def sketch(planes: Array, side: int) -> Array:
    cells = cupy.empty((*(-(-length // side) for length in planes.shape[1:]), 4), np.uint8)
    kernels("motion").launch("sketch", cells.size // 4, planes, *planes.shape, side, cells)
    return cells


def match(now: Array, before: Array, guide: Array, shift: int, radius: int) -> Array:
    field = cupy.empty((*(-(-length // BLOCK) for length in now.shape[:3]), 4), np.int32)
    sketches = now.view(np.uint32), before.view(np.uint32), *now.shape[:3]
    kernels("motion").launch(
        "match_blocks", field.size // 4 * WARP, *sketches, guide, *guide.shape[:3], shift, radius, field
    )
    return field


def probe(values: Array, basins: Array, count: int, before: Array, field: Array, factor: int, side: int) -> Probes:
    shape = tuple(-(-length // side) for length in basins.shape)
    own, earlier, traits = cupy.empty(shape, np.int32), cupy.empty(shape, np.int32), cupy.empty((*shape, 6), np.uint8)
    kernels("motion").launch(
        "probe", own.size, values, basins, before, *values.shape, field, factor, side, own, earlier, traits
    )
    return Probes(own, traits, *tracking.overlaps(own, tracking.Ids(earlier, count)))
