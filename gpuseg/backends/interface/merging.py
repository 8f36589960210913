"""The parallel parts of region merging."""

from typing import Any, Protocol

import numpy as np

from gpuseg.data.gradient_weights import GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.sequential.contraction import NO_HALO, Contraction, Halo, Walked
from gpuseg.sequential.rule import Rule


class Edges(Protocol):
    def edge_map(self, intensities: Intensities, delta: int) -> Array: ...

    def averages(self, intensities: Intensities, delta: int) -> Array: ...


class GradientWeighing(Protocol):
    def reweighed(
        self, edges: Array, intensities: Intensities, weights: GradientWeights, ridges: Array | None
    ) -> Array:
        """The edge map by the gradient of `intensities`. `edges` is the map by differences, and is used up.

        `ridges` is uint8 of the picture's shape. An edge weighs at least what their mean at its two ends stands for.
        """


class Phases(Protocol):
    """The first and the last of contract, walk and paint."""

    def contract(
        self, intensities: Intensities, edges: Array, rule: Rule, zero_merges: bool, halo: Halo = NO_HALO
    ) -> Contraction:
        """Settle what can be settled in parallel. It adds its marks to `edges`.

        The edges within a halo must be MISSING. Those that leave the first halo may be listed or not.
        """

    def paint(self, canvas: Any, walked: Walked) -> tuple[Array, int]:
        """The labels, in the memory of the contraction's `canvas`, and how many there are."""

    def borders(self, labels: Array, edges: Array, small: np.ndarray) -> np.ndarray:
        """In merge order, the two labels of each edge that leaves a region marked in `small`."""
