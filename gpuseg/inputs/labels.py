"""Check label images, and the pictures that go with them."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.limits import check_size
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_array, as_picture
from gpuseg.inputs.samples import plain_type

LARGEST_DIRECT_LABEL = 1 << 16


class Slots(NamedTuple):
    """Labels as rows of a table, however large and sparse they were."""

    rows: Array  # int32 (depth, height, width); 0 stays 0
    labels: Array  # of each row


class LabelImage(NamedTuple):
    values: Array
    keep: Array | None  # False where a masked array, or the caller's mask, hides a pixel: it lies in no region

    def zeroed(self) -> Array:
        """The values, with 0 where they are hidden."""
        return self.values if self.keep is None else self.values * self.keep


def as_label_image(
    data: Any,
    what: str = "labels",
    *,
    shape: tuple[int, ...] | None = None,
    mask: Array | None = None,
    names: Literal["integers", "whole", "any"] = "integers",
) -> LabelImage:
    """Check a label image, on the host or a device, in the pixels that neither it nor `mask` hides.

    `names` says what may name a region: integers, whole numbers of any type (floats become integers), or any
    number, and then the array may have any shape.
    """
    if names != "any":  # before a lazy array is computed
        check_size(math.prod(getattr(data, "shape", ())), 1)
    values = as_array(data, what)
    if shape is not None and values.shape != shape:
        raise InputError(f"the pixels have shape {shape}, but {what} has shape {values.shape}")
    if values.dtype.kind not in ("biu" if names == "integers" else "biuf"):
        raise InputError(f"{what} must hold integers, not {values.dtype}")
    if names != "any" and (values.ndim not in (2, 3) or values.size == 0):
        raise InputError(f"{what} must be one picture or volume, not a sequence or an array of shape {values.shape}")
    keep = None if mask is None else beside(mask, values).reshape(values.shape)
    if np.ma.is_masked(data):
        keep = ~data.mask if keep is None else keep & ~data.mask
    if values.dtype.kind == "f":
        with device_of(values), np.errstate(invalid="ignore"):
            given, values = values, values if names == "any" else values.astype(np.int64)
            wrong = values != given
            if (wrong if keep is None else wrong & keep).any():
                rule = "NaN is not a label" if names == "any" else "a label image holds only whole numbers"
                raise InputError(f"{what}: {rule}; leave such pixels out with a mask")
    return LabelImage(values, keep)


def as_labelled(labels: Any, image: Any, channel_axis: int | None) -> tuple[Picture, Picture | None]:
    """Labels, and the picture that goes with them, in the memory that holds the labels."""
    array = as_label_image(labels).zeroed()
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


def to_slots(labels: Picture, backend: Backend) -> Slots:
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
