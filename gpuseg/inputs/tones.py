"""Choose the range of a picture's samples, and turn them into tones."""

from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, Picture
from gpuseg.data.tones import Survey, Tones
from gpuseg.errors import InputError
from gpuseg.runtime.stages import stage

EXACT_IN_FLOAT64 = 2**53


def to_tones(picture: Picture, value_range: Any, backend: Backend) -> Tones:
    channels = picture.values.shape[-1]
    ranges = None if value_range is None else checked_ranges(value_range, channels)
    with stage("upload"):
        values, mask, count, origin = _samples(picture, backend)
    if ranges is None and picture.values.dtype == np.uint8:
        return Tones(values, mask, count)
    with stage("tones"):
        ranges = _automatic_ranges(values, mask, backend) if ranges is None else ranges - origin
        # A power of two changes no rounding, and keeps (value - low) * 255 finite.
        shrink = np.where(np.abs(ranges).max(1) > 1e300, 2.0**-10, 1.0)
        low, high = ranges.T * shrink
        span = np.where(high > low, high - low, np.inf)
        return Tones(backend.tones.convert(values, np.stack([shrink, low, span])), mask, count)


def measured_range(picture: Picture, backend: Backend) -> np.ndarray:
    """Each channel's own (low, high), which no lone pixel can stretch."""
    values, mask, _, origin = _samples(picture, backend)
    return _measured(backend.tones.survey(values, mask, True)) + origin


def checked_ranges(value_range: Any, channels: int) -> np.ndarray:
    """`value_range` as one (low, high) row for each channel."""
    problem = f"value_range must be a pair (low, high), or one for each of the {channels} channels, not {value_range!r}"
    try:
        ranges = np.asarray(value_range, np.float64)
    except (TypeError, ValueError) as error:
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
    wanted = np.dtype(f"{kind}{min(max(size, 4), 8) if kind == 'f' else size}")
    return values if values.dtype == wanted else values.astype(wanted)


def _samples(picture: Picture, backend: Backend) -> tuple[Array, Array | None, int, int]:
    """The samples and the whole mask in the back end's memory, the unmasked count, and what was subtracted."""
    values, origin = plain_type(picture.values), 0
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        counted = values if picture.mask is None else values[picture.mask]
        if counted.size and max(-int(counted.min()), int(counted.max())) > EXACT_IN_FLOAT64:
            origin = int(counted.min())
            values = (values - values.dtype.type(origin)).view(np.uint64)
    values = backend.to_device(values)
    mask = None if picture.mask is None else backend.to_device(picture.mask)
    count = picture.pixels
    if mask is not None or values.dtype.kind == "f":
        mask, count = backend.tones.usable(values, mask)
    return values, None if count == picture.pixels else mask, count, origin


def _automatic_ranges(values: Array, mask: Array | None, backend: Backend) -> np.ndarray:
    channels = values.shape[-1]
    if values.dtype.kind == "f":
        survey = backend.tones.survey(values, mask, False)
        in_unit = survey.least.min() >= 0 and 0.5 <= min(survey.greatest.max(), 2) * 255 <= 255
        if in_unit and (channels == 3 or not survey.off_grid):
            return np.tile([0.0, 1.0], (channels, 1))
    ranges = _measured(backend.tones.survey(values, mask, True))
    return np.tile([ranges.min(), ranges.max()], (3, 1)) if channels == 3 else ranges


def _measured(survey: Survey) -> np.ndarray:
    paired = survey.least_pair < survey.greatest_pair
    ranges = np.where(paired, [survey.least_pair, survey.greatest_pair], [survey.least, survey.greatest]).T
    return np.where(ranges[:, :1] <= ranges[:, 1:], ranges, 0.0)  # with every pixel masked, nothing was seen
