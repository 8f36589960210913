"""What the writers share: slabs of any height become rows of tiles, at full size and in each overview."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuseg.data.flat_runs import HostLabels
from gpuseg.data.geometry import Geometry

Sink: TypeAlias = Callable[[HostLabels, int], None]  # takes a slab, and the row of its time point at which it starts


class LabelStack(NamedTuple):
    """All that is to be written."""

    times: int
    shape: tuple[int, ...]
    dtype: np.dtype
    geometry: Geometry
    wants_pyramid: bool

    @property
    def axes(self) -> str:
        return "T" * (self.times > 1) + "ZYX"[-len(self.shape) :]

    @property
    def are_labels(self) -> bool:
        return self.dtype.kind in "iu"

    def reduced_shape(self, factor: int) -> tuple[int, ...]:
        """Along `axes`. An overview keeps every slice, so that a viewer shows the same one at any zoom."""
        return (self.times, *self.shape[:-2], *(-(-size // factor) for size in self.shape[-2:]))[-len(self.axes) :]


def factors(shape: tuple[int, ...], tile: int) -> list[int]:
    """1, 2, 4 and so on, until a plane fits in one tile."""
    return [1 << power for power in range((-(-max(shape[-2:]) // tile) - 1).bit_length() + 1)]


class Overview:
    """Keeps every `factor`-th row and column of slabs of `shape`, and passes them on in multiples of `height`.

    Labels are names, so an overview picks pixels and does not average them.
    """

    def __init__(
        self, shape: tuple[int, ...], factor: int, height: int, sink: Callable[[np.ndarray, int], None]
    ) -> None:
        self._factor = factor
        self._height = height
        self._sink = sink
        self._first_axis_factor = factor if len(shape) == 2 else 1
        self._length = -(-shape[0] // self._first_axis_factor)
        self._held: np.ndarray | None = None

    def add(self, slab: np.ndarray, start: int) -> None:
        rows = slab[-start % self._factor :] if slab.ndim == 2 else slab
        rows = rows[..., :: self._factor, :: self._factor]
        at = -(-start // self._first_axis_factor)
        while len(rows):
            waiting = at % self._height
            whole = len(rows) if at + len(rows) == self._length else len(rows) - len(rows) % self._height
            if whole and not waiting:
                self._sink(rows[:whole], at)
                taken = whole
            else:
                if self._held is None:
                    self._held = np.empty((min(self._height, self._length), *rows.shape[1:]), rows.dtype)
                taken = min(len(rows), self._height - waiting)
                self._held[waiting : waiting + taken] = rows[:taken]
                if waiting + taken == self._height or at + taken == self._length:
                    self._sink(self._held[: waiting + taken], at - waiting)
            rows = rows[taken:]
            at = at + taken
