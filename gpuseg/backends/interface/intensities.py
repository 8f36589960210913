"""From samples to intensities."""

from typing import Protocol

import numpy as np

from gpuseg.data.intensities import Lattice, Survey
from gpuseg.data.picture import Array


class Quantising(Protocol):
    def usable(self, values: Array, mask: Array | None) -> tuple[Array, int]: ...

    def classify(self, values: Array, mask: Array | None, lattice: Lattice) -> np.ndarray: ...

    def gather(self, values: Array, mask: Array | None, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]: ...

    def survey(self, values: Array, mask: Array | None, bounds: np.ndarray) -> Survey: ...

    def convert(self, values: Array, mapping: np.ndarray) -> Array: ...
