"""Find where the pixels of one grid fall in another, from the positions of both."""

from collections.abc import Sequence

import numpy as np

from gpuseg.data.grids import Grid, Position

NEGLIGIBLE = 0.01  # pixels, over a whole axis; so much comes from positions that were stored as float32
FULL_CIRCLE = 360


class Locator:
    """From indices in the `source` grid to fractional indices in the `target`. `between` makes one."""

    def __init__(self, source: Grid, target: Grid, start: Position, end: Position, reprojects: bool) -> None:
        self.source_axes = start.axes
        self.target_axes = end.axes
        self.reprojects = reprojects
        self._start = start
        self._end = end
        self._inverse = np.linalg.inv(end.matrix)
        units = [start.metres[name] / end.metres[name] if name in _both(start, end) else 1.0 for name in end.names]
        self._matrix = start.matrix * np.array(units)[:, None]
        self._origin = start.origin * units
        if end.is_longitude:
            self._middle_longitude = _centre(target, end)[end.names.index("x")]

        self._direct: np.ndarray | None = None
        if not (reprojects or start.ticks or end.ticks or end.is_longitude):
            # In one step, two oblique grids that are parallel to each other keep their axes apart.
            self._direct = self._inverse @ self._matrix
            lengths = [1 if axis is None else source.shape[axis] for axis in start.axes]
            is_largest = np.abs(self._direct) == np.abs(self._direct).max(axis=1, keepdims=True)
            self._direct[(np.abs(self._direct) * lengths < NEGLIGIBLE) & ~is_largest] = 0

    @classmethod
    def between(cls, source: Grid, target: Grid) -> "Locator | None":
        """None unless both grids say where they lie in one space."""
        start, end = source.position, target.position
        if start is None or end is None or start.space != end.space:
            return None
        reprojects = False
        if start.crs and end.crs and start.crs != end.crs:
            from gpuseg.io.reprojection import is_same_system

            reprojects = not is_same_system(start.crs, end.crs)
        names = ("x", "y") if reprojects else tuple(name for name in start.names if name in end.names)
        if not names or not set(names) <= set(start.names) & set(end.names):
            return None
        start, end = start.along(names), end.along(names)
        return None if start is None or end is None else cls(source, target, start, end, reprojects)

    def __call__(self, mesh: Sequence[np.ndarray]) -> list[np.ndarray]:
        """An array for each of `target_axes`, from an open mesh of the source's indices, as `np.ix_` makes one.

        Each result is as thin as the axes that it depends on allow. It is NaN where there is no answer.
        """
        indices = [np.zeros([1] * len(mesh), int) if axis is None else mesh[axis] for axis in self.source_axes]
        if self._direct is not None:
            return _apply(self._direct, indices, self._inverse @ (self._origin - self._end.origin))
        if not self.reprojects:
            return self._from_space(self._to_space(indices))

        from gpuseg.io.reprojection import carry_mesh

        first, second = indices
        carried = carry_mesh(self._reproject, first.ravel(), second.ravel())
        if (self.source_axes[0] or 0) > (self.source_axes[1] or 0):
            carried = carried.swapaxes(1, 2)
        return list(carried.reshape(2, *np.broadcast_shapes(first.shape, second.shape)))

    def _reproject(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        from gpuseg.io.reprojection import reproject

        x, y = self._to_space([first, second])
        return np.array(self._from_space(list(reproject(str(self._start.crs), str(self._end.crs), x, y))))

    def _to_space(self, indices: Sequence[np.ndarray]) -> list[np.ndarray]:
        return _apply(self._matrix, _ticks_at(self._start, indices), self._origin)

    def _from_space(self, coordinates: list[np.ndarray]) -> list[np.ndarray]:
        end = self._end
        if end.is_longitude and "x" in end.names:
            x = end.names.index("x")
            laps = np.floor((coordinates[x] - self._middle_longitude) / FULL_CIRCLE + 0.5)
            coordinates[x] = coordinates[x] - FULL_CIRCLE * laps
        offsets = [along - origin for along, origin in zip(coordinates, end.origin, strict=True)]
        found = _apply(self._inverse, offsets, np.zeros(len(offsets)))
        return [
            _index_of(along, end.ticks[axis]) if axis in end.ticks else along
            for axis, along in zip(end.axes, found, strict=True)
        ]


def _both(start: Position, end: Position) -> set[str]:
    """The axes whose unit both state. Where one does not, it is taken to share the other's."""
    return set(start.metres) & set(end.metres)


def _apply(matrix: np.ndarray, vectors: Sequence[np.ndarray], shift: np.ndarray) -> list[np.ndarray]:
    """A matrix product that leaves out the zeros, which would only make the results broadcast."""
    return [
        sum((factor * vector for factor, vector in zip(row, vectors, strict=True) if factor), start)
        for row, start in zip(matrix, shift, strict=True)
    ]


def _centre(grid: Grid, position: Position) -> np.ndarray:
    middles = []
    for axis in position.axes:
        ends = position.ticks.get(axis, np.array([0, 0 if axis is None else grid.shape[axis] - 1]))
        middles.append((ends.min() + ends.max()) / 2)
    return position.matrix @ middles + position.origin


def _ticks_at(position: Position, indices: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [
        _extrapolate(along, np.arange(len(position.ticks[axis])), position.ticks[axis])
        if axis in position.ticks
        else along
        for axis, along in zip(position.axes, indices, strict=True)
    ]


def _index_of(values: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    order = ticks.argsort()
    ranks = _extrapolate(values, ticks[order], np.arange(len(ticks)))
    if (np.diff(order) == 1).all():
        return ranks
    if (np.diff(order) == -1).all():
        return len(ticks) - 1 - ranks
    nearest = np.floor(np.nan_to_num(ranks, nan=-1) + 0.5)  # between ticks in no order, only whole indices make sense
    is_inside = (nearest >= 0) & (nearest < len(ticks))
    return np.where(is_inside, order[np.where(is_inside, nearest, 0).astype(int)], np.nan)


def _extrapolate(at: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """As `np.interp`, but the first and the last step go on beyond the ends."""
    before = np.minimum(at - known[0], 0) * (values[1] - values[0]) / (known[1] - known[0])
    after = np.maximum(at - known[-1], 0) * (values[-1] - values[-2]) / (known[-1] - known[-2])
    return np.interp(at, known, values) + before + after
