"""Each frame's features, from a named model or from the user's function."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from threading import Lock
from typing import Any

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.errors import InputError
from gpuseg.inputs.guides import as_features
from gpuseg.methods.hierarchy.contour import dinov2
from gpuseg.runtime.stages import stage

# Gives a frame's (depth, height, width, D) features in the back end's memory, or None. Any thread may call it.
FeatureJob = Callable[[Intensities, Backend], Array | None]


class FeatureSource:
    def __init__(self, features: Any, color_space: str) -> None:
        if not (features is None or callable(features) or isinstance(features, str | os.PathLike)):
            raise InputError(
                "features must be 'dinov2', another model's name or folder, or a function from a frame to its "
                f"features, not a {type(features).__name__}"
            )
        self._features = features
        self._rgb = color_space == "ycbcr"
        self._frame: Any = None
        self._length = 0
        self._running_model = Lock()

    def watched(self, frames: Iterable[Any]) -> Iterable[Any]:
        """The same frames. The user's function then gets each as it came, and not as a `Picture` holds it."""

        def each() -> Iterator[Any]:
            for self._frame in frames:
                yield self._frame

        return each() if callable(self._features) and isinstance(frames, Iterable) else frames

    def job_for(self, picture: Picture) -> tuple[FeatureJob, Picture]:
        """With the picture less the pixels that have no features. The user's function runs now, on this thread."""
        if self._features is None:
            return lambda *_: None, picture
        if not callable(self._features):
            return self._by_model, picture
        frame = picture.values.reshape(*picture.shape, -1) if self._frame is None else self._frame
        grid, picture = as_features(self._features(frame), picture)
        if self._length not in (0, grid.shape[3]):
            raise InputError(f"features must keep their length, but it went from {self._length} to {grid.shape[3]}")
        self._length = grid.shape[3]
        with device_of(grid):
            grid = grid.copy()  # the function may refill its result
        backends.wait_for(grid)
        return partial(_moved, grid), picture

    def _by_model(self, intensities: Intensities, backend: Backend) -> Array:
        pixels = backend.to_host(intensities.values)
        with self._running_model, stage("network"):  # PyTorch has threads of its own
            grid = dinov2.features_of(pixels, self._rgb, dinov2.load(self._features, backend.name == "cuda"))
        return _moved(grid, intensities, backend)


def _moved(grid: Array, intensities: Intensities, backend: Backend) -> Array:
    return backend.to_device(backends.beside(grid, intensities.values))
