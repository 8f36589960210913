"""The stages of superpixels, and of the Ward criterion. `gpuseg.data.ward` describes their tables.

An edge map with two edges for each pixel has none along z, so its planes are separate, stacked pictures.
"""

from typing import Protocol

from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.data.ward import BasinGraph, Dendrogram, WardCost


class Halving(Protocol):
    def halve(self, values: Array, strides: tuple[int, ...]) -> Array: ...

    def enlarge(self, labels: Array, edges: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array: ...


class WardBasins(Protocol):
    def sweep_weights(
        self, values: Array, edges: Array, cells: tuple[int, ...], origin: tuple[int, ...], slopes: bool
    ) -> Array: ...

    def sweep(self, intensities: Intensities, weights: Array, least: int) -> tuple[Array, int]:
        """The basins of at least `least` pixels in raster order, and their number. It uses up `weights`."""

    def raster_ranks(self, labels: Array, count: int) -> Array:
        """The int32 table that numbers labels 1..count, which all occur, in raster order of their first pixels."""


class WardGraph(Protocol):
    def graph(self, labels: Array, count: int, values: Array, edges: Array, faces: tuple[int, ...]) -> BasinGraph:
        """An edge along z, y or x counts as often as `faces` says."""


class WardRounds(Protocol):
    def merge(self, graph: BasinGraph, contrasts: Array, cost: WardCost) -> Dendrogram:
        """Merge until no two regions touch. `contrasts` is float64, by picture. It uses up `graph`."""

    def owners(self, parents: Array, tops: Array) -> Array:
        """The int32 table from each basin to its region, where region k + 1 is the one numbered `tops[k]`."""

    def region_sums(self, dendrogram: Dendrogram, tops: Array, owners: Array) -> Array:
        """The sums of those regions, with an unused row 0."""


class Polishing(Protocol):
    def polish(self, labels: Array, values: Array, means: Array, pulls: Array) -> None: ...
