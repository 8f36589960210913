"""A picture's samples in a back end's memory, and how a range turns them into intensities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, Picture
from gpuseg.errors import InputError
from gpuseg.runtime.stages import stage


@dataclass(frozen=True)
class Samples:
    values: Array  # (depth, height, width, channels), contiguous, in a type that compiled code reads
    mask: Array | None  # without the pixels that are not finite; None if every pixel counts
    count: int  # of unmasked pixels
    shape: tuple[int, ...]  # of the whole picture's labels
    start: int  # the first row, or a volume's first slice, in the whole picture


def load(picture: Picture, backend: Backend) -> Samples:
    """The samples of a whole picture."""
    return load_slab(picture, 0, picture.shape, backend)


def load_slab(slab: Picture, start: int, shape: tuple[int, ...], backend: Backend) -> Samples:
    """The samples of the rows, or of a volume's slices, that begin at `start` in a picture of `shape`."""
    with stage("upload"):
        values = backend.to_device(plain_type(slab.values))
        mask = None if slab.mask is None else backend.to_device(slab.mask)
        count = slab.pixels
        if mask is not None or values.dtype.kind == "f":
            mask, count = backend.intensities.usable(values, mask)
    return Samples(values, None if count == slab.pixels else mask, count, shape, start)


def convert(values: Array, ranges: np.ndarray, backend: Backend) -> Array:
    """The intensities of `values`, given each channel's (low, high)."""
    if values.dtype == np.uint8 and ranges.tolist() == [[0, 255]] * len(ranges):
        return values
    # A power of two changes no rounding, and keeps (value - low) * 255 finite.
    shrink = np.where(np.abs(ranges).max(1) > 1e300, 2.0**-10, 1.0)
    low, high = ranges.T * shrink
    return backend.intensities.convert(values, np.array([shrink, low, np.where(high > low, high - low, np.inf)]))


def checked_ranges(value_range: Any, channels: int) -> np.ndarray:
    """`value_range` as one (low, high) row for each channel."""
    problem = f"value_range must be a pair (low, high), or one for each of the {channels} channels, not {value_range!r}"
    try:
        ranges = np.asarray(value_range, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(problem) from error
    if ranges.shape not in ((2,), (1, 2), (channels, 2)):
        raise InputError(problem)
    if not np.isfinite(ranges).all() or (ranges[..., 0] > ranges[..., 1]).any():
        raise InputError(f"value_range must be finite, with low at most high, not {value_range!r}")
    return np.broadcast_to(ranges, (channels, 2))


def plain_type(values: Array) -> Array:
    """`values` in a type that compiled code reads."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "b":
        return (values.view(np.uint8) != 0).view(np.uint8)
    wanted = min(max(size, 4), 8) if kind == "f" else size
    return values if values.dtype.isnative and size == wanted else values.astype(f"{kind}{wanted}")
