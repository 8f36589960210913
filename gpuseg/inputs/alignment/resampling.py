"""Read an overlay on its picture's grid, by nearest neighbour, in memory that grows only with the window asked for."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from gpuseg.data.grids import Block, Grid, Overlay, Window
from gpuseg.errors import InputError
from gpuseg.inputs.alignment.rule import Found, Sizes, match

OBLIQUE_AT_ONCE = 1 << 20  # pixels whose indices are held, where each has its own
LOCATED_AT_ONCE = 1 << 18  # and pixels whose coordinates are
LEAST_READ = 1 << 16  # pixels


class Aligned:
    """An overlay on the grid of a picture. It pickles if the overlay does, and several threads may read it at once.

    Attributes
    ----------
    change : Change or None
        What it took, to be reported. None if the grids were the same.
    frames : int or None
        How many time points the overlay holds, or None if it serves them all.
    """

    def __init__(
        self, overlay: Overlay, picture: Grid, what: str, sizes: Sizes = "equal", times: int | None = 1
    ) -> None:
        """`what` names the overlay in errors. The picture has `times` time points, or None if that is not known."""
        self._overlay = overlay
        self._what = what
        grid = overlay.grid
        has_frames = times != 1 and (grid.is_series or len(grid.shape) > len(picture.shape)) and grid.shape[0] > 1
        self.frames = grid.shape[0] if has_frames else None
        if has_frames and times not in (None, self.frames):
            raise InputError(f"the picture has {times} time points, but {what} has shape {grid.shape}")
        self._match = match(picture, grid.frame() if has_frames else grid, what, sizes)
        self.change = self._match.change
        self.is_identity = self._match.is_identity

    def read(self, window: Window = (), time: int = 0) -> Block:
        """The values in a window of the picture, whose last axes may be left out. Outside the overlay, none is kept."""
        shape = self._match.shape
        window = (*window, *[slice(None)] * (len(shape) - len(window)))
        window = tuple(slice(*span.indices(length)[:2]) for span, length in zip(window, shape, strict=True))
        if self.is_identity:
            return self._read_own(window, time)
        wanted = [np.arange(span.start, span.stop) for span in window]
        if self._match.is_separable:
            return self._separable(self._match.find(wanted), tuple(map(len, wanted)), time)
        blocks = [self._oblique(part, time) for part in _parts(wanted, OBLIQUE_AT_ONCE)]
        keep = np.concatenate([np.asarray(block.keep) for block in blocks])
        return Block(np.concatenate([block.values for block in blocks]), None if keep.all() else keep)

    def _separable(self, found: Found, shape: tuple[int, ...], time: int) -> Block:
        """Each of the overlay's axes follows one of the picture's, so whole rows and columns are taken at a time."""
        indices = [along.ravel() for along in found.indices]
        own_shape = tuple(map(len, indices))
        values = keep = None
        for taken, block, corner in self._pieces(indices, math.prod(shape), time):
            within = [along - start for along, start in zip([indices[0][taken], *indices[1:]], corner, strict=True)]
            if values is None:
                values = np.empty(own_shape + block.values.shape[len(indices) :], block.values.dtype)
            values[taken] = _take(block.values, within)
            if block.keep is not None:
                keep = np.ones(own_shape, bool) if keep is None else keep
                keep[taken] = _take(block.keep, within)
        assert values is not None

        order = np.argsort([np.argmax(along.shape) for along in found.indices], kind="stable").tolist()
        thin = np.broadcast_shapes(*(along.shape for along in found.indices))

        def in_pictures_order(array: np.ndarray) -> np.ndarray:
            channels = array.shape[len(order) :]
            turned = array.transpose(*order, *range(len(order), array.ndim)).reshape(thin + channels)
            return turned if thin == shape else np.broadcast_to(turned, shape + channels)

        masks = [inside for inside in found.inside if not inside.all()]
        masks += [] if keep is None else [in_pictures_order(keep)]
        keep = np.broadcast_to(reduce(np.logical_and, masks), shape) if masks else None
        return Block(in_pictures_order(values), keep)

    def _oblique(self, wanted: Sequence[np.ndarray], time: int) -> Block:
        """Each pixel has indices of its own."""
        shape = tuple(map(len, wanted))
        indices = np.empty((len(self._match.overlay.shape), *shape), np.int32)
        keep = np.empty(shape, bool)
        start = 0
        for part in _parts(wanted, LOCATED_AT_ONCE):
            found = self._match.find(part)
            rows = slice(start, start + len(part[0]))
            for axis, along in enumerate(found.indices):
                indices[axis, rows] = along
            keep[rows] = reduce(np.logical_and, found.inside)
            start = rows.stop

        flat = list(indices.reshape(len(indices), -1))
        values = None
        for taken, block, corner in self._pieces(flat, keep.size, time):
            within = tuple(along[taken] - start for along, start in zip(flat, corner, strict=True))
            if values is None:
                values = np.empty((keep.size, *block.values.shape[len(flat) :]), block.values.dtype)
            values[taken] = block.values[within]
            if block.keep is not None:
                keep.reshape(-1)[taken] &= block.keep[within]
        assert values is not None
        return Block(values.reshape(shape + values.shape[1:]), keep)

    def _pieces(
        self, indices: Sequence[np.ndarray], pixels: int, time: int
    ) -> Iterator[tuple[np.ndarray | slice, Block, list[int]]]:
        """The box around `indices`, in whole chunks of about so many `pixels`.

        It gives which of the first axis's indices fall in each piece, the piece, and the indices of its first pixel.
        """
        rows, *others = [slice(int(along.min()), int(along.max()) + 1) for along in indices]
        row_shape = [span.stop - span.start for span in others]
        row_pixels = math.prod(self._match.overlay.shape[1:] if self._overlay.reads_whole_rows else row_shape)
        chunk = self._overlay.chunk_height
        height = max(max(pixels, LEAST_READ) // row_pixels // chunk, 1) * chunk
        for start in range(rows.start - rows.start % chunk, rows.stop, height):
            span = slice(max(start, rows.start), min(start + height, rows.stop))
            taken = slice(None) if span == rows else (indices[0] >= span.start) & (indices[0] < span.stop)
            if isinstance(taken, slice) or taken.any():
                yield taken, self._read_own((span, *others), time), [each.start for each in (span, *others)]

    def _read_own(self, window: Window, time: int) -> Block:
        if self.frames is None:
            return self._overlay.read(window)
        if time >= self.frames:
            raise InputError(f"{self._what} has only {self.frames} time points")
        values, keep = self._overlay.read((slice(time, time + 1), *window))
        return Block(values[0], None if keep is None else keep[0])


def _parts(wanted: Sequence[np.ndarray], pixels: int) -> Iterator[list[np.ndarray]]:
    """`wanted`, cut along the first axis into parts of about so many pixels."""
    height = max(pixels // math.prod(map(len, wanted[1:])), 1)
    for start in range(0, len(wanted[0]), height):
        yield [wanted[0][start : start + height], *wanted[1:]]


def _take(array: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """The axes that shrink go first, so that nothing in between is larger than both ends."""
    for axis in sorted(range(len(indices)), key=lambda axis: (len(indices[axis]) > array.shape[axis], -axis)):
        if not np.array_equal(indices[axis], np.arange(array.shape[axis])):
            array = array.take(indices[axis], axis=axis)
    return array
