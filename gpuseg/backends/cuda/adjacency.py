"""Which regions touch, and the regions of a label image. The CPU's module of this name defines both."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import c_type, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array

FIRST_NAME_SLOTS = 1 << 17


def borders(labels: Array, count: int, cues: Array, factor: int, faces: tuple[int, int, int] = (1, 1, 1)) -> np.ndarray:
    module = kernels("adjacency", NAME="u32")
    # Connected regions have about 3 borders each in a picture, and 8 in a volume.
    slots = (8 if labels.shape[0] == 1 else 16) << count.bit_length()
    while True:
        table = cupy.zeros((slots, 4), np.int64)
        rows = cupy.empty((slots, 4), np.int64)
        overflowed = cupy.zeros(1, np.uint32)
        length = cupy.zeros(1, np.uint32)
        module.launch("sum_borders", labels.size, labels, *labels.shape, cues, factor, *faces, table, slots, overflowed)
        module.launch("list_borders", slots, table, slots, rows, length)
        overflowed, length = fetch(overflowed, length)
        if not overflowed[0]:
            return fetch(rows[: int(length[0])])[0]
        slots *= 4


def renumber(names: Array, mask: Array | None) -> tuple[Array, int]:
    module = kernels("adjacency", NAME=c_type(names.dtype))
    slots = FIRST_NAME_SLOTS
    while True:
        firsts = cupy.zeros(slots, np.uint32)
        overflowed = cupy.zeros(1, np.uint32)
        module.launch("find_firsts", names.size, names, mask, names.size, names.shape[2], firsts, slots, overflowed)
        if not fetch(overflowed)[0][0]:
            break
        slots *= 8

    (pixels,) = fetch(firsts)
    used = np.flatnonzero(pixels)
    ranks = np.zeros(slots, np.int32)
    ranks[used[np.argsort(pixels[used])]] = np.arange(1, len(used) + 1)
    labels = cupy.empty(names.shape, np.int32)
    module.launch("rename_regions", names.size, names, mask, names.size, firsts, to_device(ranks), slots, labels)
    return labels, len(used)
