"""The stages of a hierarchy."""

from typing import Protocol

import numpy as np

from gpuseg.data.flat_runs import FlatRuns
from gpuseg.data.picture import Array

NO_MARKER = np.uint64(2**64 - 1)  # the least marker of a basin that has none


class Colours(Protocol):
    def to_ycbcr(self, values: Array) -> Array: ...


class Counting(Protocol):
    def histograms(
        self, labels: Array, count: int, values: Array, cells: np.ndarray, bins: int, factor: int = 1
    ) -> np.ndarray: ...

    def cooccurrences(
        self, labels: Array, count: int, values: Array, cells: np.ndarray, bins: int, axes: int
    ) -> np.ndarray: ...

    def moments(self, labels: Array, count: int, values: Array) -> np.ndarray: ...

    def interpolated(self, labels: Array, count: int, grid: Array, places: np.ndarray, blend: int) -> np.ndarray: ...


class Gradients(Protocol):
    def shrink(self, values: Array, mask: Array | None, factors: tuple[int, int, int]) -> Array: ...

    def blur(self, planes: Array, taps: np.ndarray, axis: int) -> Array: ...

    def variation(self, planes: Array) -> np.ndarray: ...

    def describe(
        self, fine: Array, coarse: Array, weights: np.ndarray, stretches: np.ndarray, gains: tuple[float, float]
    ) -> Array: ...


class Painting(Protocol):
    def look_up(self, labels: Array, table: np.ndarray, in_place: bool = False) -> Array:
        """Each label's entry in the int32 `table`."""

    def from_runs(self, runs: FlatRuns) -> Array:
        """The flat labels."""

    def contours(self, basins: Array, parents: np.ndarray, levels: np.ndarray) -> Array: ...

    def marker_range(self, basins: Array, count: int, markers: Array) -> np.ndarray: ...

    def pixels_in(self, basins: Array, chosen: np.ndarray) -> np.ndarray: ...
