"""The stages that work on labels."""

from typing import Any, Protocol

import numpy as np

from gpuseg.data.flat_runs import FlatRuns
from gpuseg.data.picture import Array
from gpuseg.data.sparse import SparseRows
from gpuseg.data.tallies import Tallies


class Measuring(Protocol):
    def tally(self, labels: Array, count: int, values: Array | None = None) -> Tallies: ...

    def runs(self, lines: Array) -> tuple[np.ndarray, np.ndarray]:
        """`Runs.starts` and `Runs.labels`, of labels with two axes."""

    def moments(self, values: Array, starts: np.ndarray) -> np.ndarray:
        """The (runs, MOMENTS, channels) float64 moments of the runs between `starts`, each summed in order."""

    def colour(self, labels: Array, colours: Array, by_label: bool, borders: bool) -> Array: ...


class Pooling(Protocol):
    def weighted_sums(self, matrix: SparseRows, cells: Array) -> Array: ...


class Adjacency(Protocol):
    def borders(
        self, labels: Array, count: int, cues: Array, factor: int, faces: tuple[int, int, int] = (1, 1, 1)
    ) -> np.ndarray: ...

    def renumber(self, names: Array, mask: Array | None) -> tuple[Array, int]: ...


class Tracking(Protocol):
    """Frames pass between these in a form of the back end's own."""

    def encode(self, labels: Array) -> Any: ...

    def runs_on_host(self, labels: Array) -> FlatRuns | None:
        """Of a flat `int32` frame, or None if it is dense. A device sends only the runs."""

    def overlaps(self, current: Any, previous: Any) -> tuple[np.ndarray, np.ndarray]: ...

    def relabel(self, current: Any, names: np.ndarray, ids: np.ndarray) -> tuple[Array, Any]: ...
