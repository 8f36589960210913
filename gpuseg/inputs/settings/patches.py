"""The patches from which Q and the range are chosen: a sample of bounded size, the same in slabs as whole.

Each block of the picture has a patch and a pseudo-random key. The sample is the textured patches of lowest key, filled
up with flat ones, so it finds a small picture within a wide margin or mask.
"""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import EMPTY, TEXTURED, Lattice
from gpuseg.inputs.samples import Samples
from gpuseg.inputs.settings.scans import SLAB_ROWS, Scan

SHORT_AXIS = 32  # along a shorter one, blocks are 8 pixels long and their quads touch
MOST_PATCHES = 512
MOST_PATCH_CHANNELS = 4096  # patches times channels
FEWEST_PATCHES = 32
MOST_REMEMBERED = 1 << 18  # blocks
KEY_BITS = 61  # the patch's kind lies above them


class Patches(NamedTuple):
    keys: np.ndarray  # rising
    values: np.ndarray  # (patches, PATCH_PIXELS, channels)
    seen: np.ndarray  # bool (patches, PATCH_PIXELS): unmasked, and inside the picture
    weight: int  # how many of a block's pixels each of its patch's stands for
    depth: int  # the whole picture's slices

    @property
    def textured(self) -> int:
        """How many patches are textured. They come first."""
        return int(self.keys.searchsorted(1 << KEY_BITS))


def sample_patches(scan: Scan) -> Patches:
    """The whole picture's patches, in one pass."""
    return reduce(_merge_patches, scan.map(_take_patches))


def _take_patches(samples: Samples, backend: Backend) -> Patches:
    values, mask = samples.values, samples.mask
    wanted = _wanted(values.shape[-1])
    down, across = (4 if length >= SHORT_AXIS else 2 for length in samples.shape[-2:])
    is_cut_into_slices = math.prod(samples.shape[:-2]) > 1  # a volume of one slice is cut into rows
    start = (samples.start, 0) if is_cut_into_slices else (0, samples.start)
    if start[1] % SLAB_ROWS:
        raise ValueError(f"a slab must start at a multiple of {SLAB_ROWS} rows, not at {start[1]}")
    slab = samples.shape[-2], start, values.shape[:3], down, across
    blocks = values.shape[0] * -(-values.shape[1] // (4 * down)) * -(-values.shape[2] // (4 * across))

    # In most pictures the first few blocks hold enough textured ones.
    for count in sorted({min(2 * wanted, blocks), min(8 * wanted, blocks), blocks}):
        keys, origins, by_key = (_remembered_blocks if count <= MOST_REMEMBERED else _blocks)(*slab, count)
        kinds = backend.intensities.classify(values, mask, Lattice(origins, down, across))
        if np.count_nonzero(kinds == TEXTURED) >= wanted:
            break
    chosen = by_key[kinds[by_key].argsort(kind="stable")[: min(wanted, np.count_nonzero(kinds != EMPTY))]]
    pixels, seen = backend.intensities.gather(values, mask, Lattice(origins[chosen], down, across))
    keys = keys[chosen] | kinds[chosen].astype(np.int64) << KEY_BITS
    return Patches(keys, pixels, seen, down * across // 4, math.prod(samples.shape[:-2]))


def _merge_patches(one: Patches, other: Patches) -> Patches:
    keys, values, seen = map(np.concatenate, zip(one[:3], other[:3], strict=True))
    chosen = keys.argsort()[: _wanted(values.shape[-1])]
    return Patches(keys[chosen], values[chosen], seen[chosen], one.weight, one.depth)


def _wanted(channels: int) -> int:
    return max(min(MOST_PATCHES, MOST_PATCH_CHANNELS // channels), FEWEST_PATCHES)


def _blocks(
    height: int, start: tuple[int, int], size: tuple[int, ...], down: int, across: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` lowest keys in a slab and their patches' origins, in raster order; and the order of the keys."""
    rows, columns = -(-size[1] // (4 * down)), -(-size[2] // (4 * across))
    skipped = start[1] // (4 * down)
    first = (start[0] * -(-height // (4 * down)) + skipped) * columns
    keys = _scrambled(np.arange(first, first + size[0] * rows * columns, dtype=np.uint64))
    lowest = np.sort(keys.argpartition(count - 1)[:count])
    z, row, column = np.unravel_index(lowest, (size[0], rows, columns))
    # Spread quads leave gaps. Shifting them lets every row and column be seen somewhere.
    y = row * 4 * down + (column + z + start[0]) % 3 * (down > 2)
    x = column * 4 * across + (row + skipped + z + start[0]) % 3 * (across > 2)
    return keys[lowest], np.stack([z, y, x], axis=1).astype(np.int32), keys[lowest].argsort()


_remembered_blocks = lru_cache(maxsize=8)(_blocks)


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """A permutation of the numbers of KEY_BITS bits, with no period that a picture could share."""
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        numbers = (numbers + 1) * np.uint64(factor) & np.uint64((1 << KEY_BITS) - 1)
        numbers ^= numbers >> 31
    return numbers.view(np.int64)
