"""Arrays of a picture's size in scratch files, one file for each slab. In a volume, a "row" is a slice."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg.methods.srm.slabs.layout import Span
from gpuseg.methods.srm.slabs.spill import new_stem
from gpuseg.sequential.contraction import Halo


class Stored(NamedTuple):
    """An array in a scratch file."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray, folder: Path) -> "Stored":
        path = new_stem(folder).with_suffix(".array")
        path.write_bytes(np.ascontiguousarray(array).reshape(-1).data)
        return cls(path, array.shape, array.dtype)

    def take(self) -> np.ndarray:
        """Read the array, and delete the file."""
        array = np.fromfile(self.path, self.dtype).reshape(self.shape)
        self.path.unlink()
        return array


class Raster(NamedTuple):
    """Its slabs have the axes z, y and x, and perhaps one of channels. It pickles, and keeps no page in memory."""

    axis: int  # along which it is cut: 0 for a volume, and 1 for a picture
    bounds: tuple[int, ...]  # each slab's first row, and then the height
    slabs: tuple[Stored, ...]

    @classmethod
    def of(cls, axis: int, slabs: Sequence[Stored]) -> "Raster":
        return cls(axis, (0, *np.cumsum([slab.shape[axis] for slab in slabs]).tolist()), tuple(slabs))

    @property
    def height(self) -> int:
        return self.bounds[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape_of(self.height)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Those of the rows that exist."""
        start, stop = max(start, 0), min(stop, self.height)
        array = np.empty(self._shape_of(stop - start), self.slabs[0].dtype)
        lines = array.reshape(stop - start, -1)
        for number in range(bisect_right(self.bounds, start) - 1, bisect_right(self.bounds, stop - 1)):
            first, last = max(self.bounds[number], start), min(self.bounds[number + 1], stop)
            wanted = lines[first - start : last - start]
            with self.slabs[number].path.open("rb") as file:
                file.seek((first - self.bounds[number]) * lines[0].nbytes)
                if file.readinto(wanted.data) != wanted.nbytes:
                    raise OSError(f"the scratch file {file.name} was cut short")
        return array

    def around(self, span: Span, reach: int, multiple: int = 1) -> tuple[int, int]:
        """The first row and the end of a window that reaches past the span, and starts at a `multiple`."""
        first = max(span.start - reach, 0)
        return first - first % multiple, min(span.stop + reach, self.height)

    def rows_of(self, array: np.ndarray, start: int, stop: int) -> np.ndarray:
        """A view of some rows of an array that has this raster's axes."""
        return array[(slice(None),) * self.axis + (slice(start, stop),)]

    def discard(self) -> None:
        for slab in self.slabs:
            slab.path.unlink()

    def _shape_of(self, rows: int) -> tuple[int, ...]:
        shape = self.slabs[0].shape
        return *shape[: self.axis], rows, *shape[self.axis + 1 :]


class Pixels(NamedTuple):
    """A picture's intensities."""

    values: Raster
    mask: Raster | None

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        return self.values.read(start, stop), None if self.mask is None else self.mask.read(start, stop)


def cells_of(span: Span, factor: int) -> tuple[int, int]:
    """The rows of a grid, whose cells are `factor` rows high, that start in the span. There may be none."""
    return -(-span.start // factor), -(-span.stop // factor)


def coarser(spans: Sequence[Span], factor: int) -> list[Span]:
    """The spans on such a grid."""
    height = cells_of(spans[-1], factor)[1]
    rows = (cells_of(span, factor) for span in spans)
    return [Span(start, stop, Halo(int(start > 0), int(stop < height))) for start, stop in rows if start < stop]
