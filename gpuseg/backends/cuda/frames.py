"""Hand a stream's frames to other threads."""

from collections.abc import Callable
from functools import partial

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import own_stream
from gpuseg.backends.cuda.transfers import staged
from gpuseg.picture import Array, Picture


def detach(picture: Picture, label: Callable[[Picture], Array]) -> Callable[[], Array]:
    """Copy the picture, so that its source may change, and return a job that labels the copy on any thread."""
    with picture.values.device if picture.on_device else cupy.cuda.Device() as device:
        if not picture.on_device:
            return partial(_on, device, label, Picture(staged(picture.values), picture.mask, picture.shape))
        copy = Picture(picture.values.copy(), picture.mask, picture.shape)
        # CuPy reuses freed memory at once on the stream that allocated it, so the result must be the caller's.
        result = cupy.empty(picture.shape, np.int32)
        copied = cupy.cuda.get_current_stream().record()

    def fill(picture: Picture) -> Array:
        with own_stream() as stream:
            stream.wait_event(copied)
            result[...] = label(picture)
            stream.synchronize()
        return result

    return partial(_on, device, fill, copy)


def _on(device: cupy.cuda.Device, label: Callable[[Picture], Array], picture: Picture) -> Array:
    with cupy.cuda.Device(device.id):
        return label(picture)
