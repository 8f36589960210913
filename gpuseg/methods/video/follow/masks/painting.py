"""Paint a frame's superpixels with their labels, at once or after they have waited on disk as runs."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import FlatRuns, LabelRuns
from gpuseg.data.picture import Array, Picture, device_number, is_on_device, using_device
from gpuseg.runtime.stages import stage


class Packed(NamedTuple):
    """A label image as runs."""

    lengths: np.ndarray
    labels: np.ndarray
    shape: tuple[int, ...]
    device: int | None  # on which it lay


def packed(superpixels: Array | Packed) -> Packed:
    if isinstance(superpixels, Packed):
        return superpixels
    backend = backends.holding(superpixels)
    with backend.working_on(superpixels):
        starts, labels = backend.regions.runs(superpixels.reshape(-1, superpixels.shape[-1]))
    lengths = np.diff(starts)
    lengths, labels = (column.astype(np.min_scalar_type(column.max())) for column in (lengths, labels))
    return Packed(lengths, labels, superpixels.shape, device_number(superpixels))


def painted_runs(superpixels: Packed, labels: np.ndarray) -> LabelRuns:
    """`labels` is by superpixel."""
    starts = np.append(0, superpixels.lengths.cumsum(dtype=np.int64))
    return LabelRuns(tuple(superpixels.shape), FlatRuns.joined(starts, np.append(0, labels)[superpixels.labels]))


def painted(superpixels: Array | Packed, labels: np.ndarray, choice: str) -> Array:
    """`labels` is by superpixel. The result lies where the superpixels do, or did."""
    table = np.append(np.int32(0), labels)
    if isinstance(superpixels, Packed):
        result = np.repeat(table[superpixels.labels], superpixels.lengths).reshape(superpixels.shape)
        with nullcontext() if superpixels.device is None else using_device(superpixels.device):
            return result if superpixels.device is None else backends.load_cuda().to_device(result)

    def work(backend: Backend) -> Array:
        with stage("cut"):
            return backends.deliver(backend.painting.look_up(backend.to_device(superpixels), table), picture, backend)

    picture = Picture(superpixels, None, superpixels.shape)
    return backends.run(choice if is_on_device(superpixels) else "cpu", picture, work)
