"""A `Stack`: one picture, one volume or a batch of pictures, in the one form that Ward's stages take."""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.sequential.contraction import MISSING


class Stack(NamedTuple):
    values: Array  # as in `Intensities`
    mask: Array | None
    is_volume: bool  # otherwise each plane is a picture

    @classmethod
    def of_one(cls, intensities: Intensities) -> "Stack":
        return cls(intensities.values, intensities.mask, len(intensities.values) > 1)

    @property
    def pictures(self) -> int:
        return 1 if self.is_volume else len(self.values)

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        depth, height, width, _ = self.values.shape
        return depth // self.pictures, height, width

    def take(self, planes: Array | slice) -> "Stack":
        return self._replace(values=self.values[planes], mask=None if self.mask is None else self.mask[planes])

    def as_one(self) -> Intensities:
        """The pictures one below another, for stages that know nothing of stacks, and do not read the count."""
        depth, _, width = self.picture_shape
        values = self.values.reshape(depth, -1, width, self.values.shape[-1])
        mask = None if self.mask is None else self.mask.reshape(values.shape[:3])
        return Intensities(values, mask, values.size // values.shape[-1])

    def differences(self, backend: Backend) -> Array:
        """The edge map of the differences between neighbours, with no edges between pictures."""
        edges = backend.edges.edge_map(self.as_one(), 0)
        if self.pictures > 1:
            edges.reshape(*self.values.shape[:3], 2)[:, -1, :, 1] = MISSING
        return edges

    def averaged(self, backend: Backend) -> "Stack":
        """Each pixel's mean with its unmasked neighbours in its own picture."""
        if self.pictures == 1:
            return self._replace(values=backend.edges.averages(self.as_one(), 1))
        pictures, height, width, channels = self.values.shape
        apart = Stack(  # a masked row lies below each picture
            backend.xp.zeros((pictures, height + 1, width, channels), np.uint8),
            backend.xp.zeros((pictures, height + 1, width), np.bool_),
            is_volume=False,
        )
        apart.values[:, :height] = self.values
        apart.mask[:, :height] = True if self.mask is None else self.mask  # type: ignore[index]
        means = backend.edges.averages(apart.as_one(), 1).reshape(apart.values.shape)
        return self._replace(values=backend.to_device(means[:, :height]))

    def labels_in_each(self, labels: Array, count: int, backend: Backend) -> np.ndarray:
        """How many of the `count` labels, which run through the stack in raster order, each picture has."""
        if self.pictures == 1:
            return np.array([count])
        return np.diff(backend.to_host(labels.reshape(self.pictures, -1).max(axis=1)), prepend=0)
