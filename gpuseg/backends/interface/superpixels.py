"""The stages of superpixels, and of the Ward criterion."""

from typing import Protocol

import numpy as np

from gpuseg.data.picture import Array

WEIGHT_BITS, LABEL_BITS = 8, 27  # of a crossing; kernels/crossings.cu agrees


class Halving(Protocol):
    def halve(self, values: Array, strides: tuple[int, ...]) -> Array: ...

    def enlarge(self, labels: Array, edges: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array: ...


class Crossings(Protocol):
    def crossings(self, labels: Array, edges: Array) -> np.ndarray:
        """One int64 for each edge between two regions, sorted: the lower label, the higher, and the weight."""


class Polishing(Protocol):
    def polish(self, labels: Array, values: Array, means: np.ndarray, pull: int) -> None: ...
