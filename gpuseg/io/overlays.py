"""Read a picture file that goes with another, such as a mask or markers, by windows of its own grid."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from gpuseg.data.grids import Block, Window
from gpuseg.io.damage import naming_file
from gpuseg.io.grids import grid_of_file
from gpuseg.io.images import Frame, open_image

ROLES = 5  # a job's mask, markers, initial regions, features and edges

_decoding = threading.Lock()


class FileOverlay:
    """A picture file as an `Overlay`. It pickles, and several threads may read it at once.

    Attributes
    ----------
    decoding_bytes : int
        The memory that decoding takes for a moment, at the least: that of a chunk's rows, or of the whole file.
    held_bytes : int
        What stays in memory afterwards, for each byte that a pixel of a block takes.
    """

    reads_whole_rows = True

    def __init__(self, path: Path, as_block: Callable[[Frame], Block], palette_indices: bool = False) -> None:
        """`as_block` keeps what matters of some rows. It must pickle."""
        self._path = path
        self._as_block = as_block
        self._palette_indices = palette_indices
        with naming_file(path), open_image(path, palette_indices=palette_indices) as image:
            self.grid = grid_of_file(image.shape, image.geometry, image.times)
            self.chunk_height = image.chunk_height
            self._source = image.source() if image.in_parts or image.times > 1 else None
            chunk_pixels = image.chunk_height * math.prod(image.shape[1:])
            self.decoding_bytes = image.decoding_bytes
        self.held_bytes = chunk_pixels if self._source is None else 0
        self._absolute = path.absolute()

    def read(self, window: Window) -> Block:
        if not self.grid.is_series:
            return self._read_frame(0, window)
        blocks = [self._read_frame(time, window[1:]) for time in range(window[0].start, window[0].stop)]
        values = np.stack([block.values for block in blocks])
        if all(block.keep is None for block in blocks):
            return Block(values, None)
        everywhere = np.ones(values.shape[1 : len(window)], bool)
        return Block(values, np.stack([everywhere if block.keep is None else block.keep for block in blocks]))

    def _read_frame(self, time: int, window: Window) -> Block:
        with naming_file(self._path):
            if self._source is None:
                with _decoding:  # the other threads wait for the result, and do not each decode a copy
                    changed = self._absolute.stat().st_ctime_ns
                    values, keep = _decoded(self._absolute, changed, self._as_block, self._palette_indices)
            else:
                values, keep = self._as_block(self._source.at(time).read(window[0].start, window[0].stop))
                window = (slice(None), *window[1:])
        return Block(values[window], None if keep is None else keep[window])


@lru_cache(maxsize=ROLES)
def _decoded(path: Path, _changed: int, as_block: Callable[[Frame], Block], palette_indices: bool) -> Block:
    """A file that cannot be read in parts. It serves each slab, and each picture of a job."""
    with open_image(path, palette_indices=palette_indices) as image:
        frame = next(image.frames())
    return as_block(frame)
