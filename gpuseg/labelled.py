"""Check a label image and the picture that goes with it, for `regions` and `render`."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.levels import plain_type
from gpuseg.picture import Array, Picture, as_array, as_picture, beside

LARGEST_DIRECT_LABEL = 1 << 16


class Slots(NamedTuple):
    """Labels as rows of a table, however large and sparse they were."""

    rows: Array  # int32 (depth, height, width); 0 stays 0
    labels: Array  # of each row


def as_labelled(labels: Any, image: Any, channel_axis: int | None) -> tuple[Picture, Picture | None]:
    array = as_array(labels, "labels")
    if array.dtype.kind not in "biu" or array.ndim not in (2, 3):
        raise InputError(f"labels must be integers with two or three axes, not {array.dtype} of shape {array.shape}")
    volume = array.ndim == 3
    label_picture = as_picture(array, volume=volume)
    if image is None:
        return label_picture, None
    if channel_axis is None and tuple(getattr(image, "shape", ()))[:-1] == array.shape:
        channel_axis = -1
    picture = as_picture(image, None, channel_axis, volume)
    if picture.shape != array.shape:
        raise InputError(f"labels have shape {array.shape}, but the image's pixels have shape {picture.shape}")
    values, mask = (part if part is None else beside(part, array) for part in (picture.values, picture.mask))
    return label_picture, Picture(values, mask, picture.shape)


def where_they_lie(labels: Picture, choice: str) -> str:
    """These jobs take less time than a transfer, so "auto" leaves host labels on the host."""
    return "cpu" if choice == "auto" and not labels.on_device else choice


def to_slots(labels: Picture, backend: ModuleType) -> Slots:
    xp, values = backend.xp, backend.to_device(plain_type(labels.values[..., 0]))
    # Seen as unsigned, a negative label is the largest of all, so one pass finds both.
    largest = int(values.view(f"u{values.dtype.itemsize}").max())
    if largest > np.iinfo(values.dtype).max:
        raise InputError(f"labels must not be negative, but one is {int(values.min())}")
    if largest > LARGEST_DIRECT_LABEL:
        pixels = values.ravel()
        starts = pixels[1:] != pixels[:-1]
        if largest > int(xp.count_nonzero(starts)) + 1:  # more than there are runs, so the labels are sparse
            seen = xp.sort(xp.concatenate([xp.zeros(1, values.dtype), pixels[:1], pixels[1:][starts]]))
            present = xp.concatenate([seen[:1], seen[1:][seen[1:] != seen[:-1]]])
            return Slots(xp.searchsorted(present, values).astype(np.int32), present)
    return Slots(values.astype(np.int32, copy=False), xp.arange(largest + 1, dtype=np.int32))
