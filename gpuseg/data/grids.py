"""The pixel grid of a picture or of an input that goes with it: its shape, its axes' names and where it lies.

An array's axes are counted from the end here, so -1 is the columns whatever comes before.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

Window = tuple[slice, ...]  # a start and a stop along each axis


@dataclass(frozen=True, eq=False)
class Position:
    """Where the centres of a grid's pixels lie: at `matrix @ indices + origin`."""

    space: Literal["coordinates", "scanner", "stage"]  # a raster's or an xarray's, a NIfTI's, or an OME-Zarr's
    names: tuple[str, ...]  # of the space's axes, one for each row of the matrix
    axes: tuple[int | None, ...]  # the array's axis for each column; None for the depth of a lone slice
    matrix: np.ndarray
    origin: np.ndarray
    ticks: Mapping[int | None, np.ndarray] = field(default_factory=dict)  # by axis: what stands for its indices
    metres: Mapping[str, float] = field(default_factory=dict)  # by name: the length of the unit, if it is stated
    crs: str | None = None  # of "x" and "y", as WKT
    is_longitude: bool = False  # "x" repeats every 360 degrees
    is_bare: bool = False  # it starts at 0, so it may be no more than a pixel size

    def along(self, names: tuple[str, ...]) -> "Position | None":
        """The position along these of its space's axes alone, unless the grid is oblique to them."""
        rows = [self.names.index(name) for name in names]
        columns = np.flatnonzero(self.matrix[rows].any(axis=0))
        if len(columns) != len(rows):
            return None
        axes = tuple(self.axes[column] for column in columns)
        return replace(self, names=names, axes=axes, matrix=self.matrix[rows][:, columns], origin=self.origin[rows])


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]  # without the channels
    names: tuple[str, ...] | None = None  # of an xarray's axes
    position: Position | None = None
    tie_points: tuple[float, ...] = ()  # the control points or RPCs of a raster that has no transform
    is_series: bool = False  # its file calls the first axis time

    @property
    def is_plain(self) -> bool:
        """Whether it has only a shape."""
        return self.names is None and self.position is None and not self.tie_points

    def frame(self) -> "Grid":
        """The grid of one index along the first axis."""
        position = self.position
        if position is not None:
            first = -len(self.shape)
            position = replace(position, axes=tuple(None if axis == first else axis for axis in position.axes))
        return Grid(self.shape[1:], self.names and self.names[1:], position, self.tie_points)


class Block(NamedTuple):
    """The values in a window."""

    values: np.ndarray  # any channels come after the grid's axes
    keep: np.ndarray | None  # of the window's shape: False where there is no value; None if there is one everywhere


class Overlay(Protocol):
    """An input that goes with a picture, such as a mask or markers, on a grid of its own and read by windows."""

    grid: Grid
    chunk_height: int  # a read decodes whole chunks of so many rows, or slices of a volume
    reads_whole_rows: bool  # however narrow the window

    def read(self, window: Window) -> Block: ...


def is_identity(matrix: np.ndarray, origin: np.ndarray) -> bool:
    """What programs write when they know no position."""
    return np.array_equal(matrix, np.eye(len(matrix))) and not origin.any()


def is_pixel_size(matrix: np.ndarray, origin: np.ndarray) -> bool:
    """What programs write when they know only the size of a pixel."""
    return np.array_equal(matrix, np.diag(np.abs(matrix.diagonal()))) and not origin.any()
