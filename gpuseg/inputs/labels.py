"""Check label images, and the pictures that go with them."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.grids import Grid
from gpuseg.data.limits import check_size
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.errors import InputError
from gpuseg.inputs.arrays import is_pillow_image
from gpuseg.inputs.overlays import ArrayOverlay, on_grid
from gpuseg.inputs.pictures import as_picture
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
    grid: Grid | None = None,
    mask: Array | None = None,
    names: Literal["whole", "any"] = "whole",
    zero_is_region: bool = False,
) -> LabelImage:
    """Check a label image, on the host or a device, in the pixels that neither it nor `mask` hides.

    It is brought onto `grid`, if that is given. `names` says what may name a region: whole numbers of any type (floats
    become integers), or any number, and then the array may have any shape. Where 0 is a region, so is an xarray's
    no-data value.
    """
    overlay = label_overlay(data, what, hides_nodata=not zero_is_region)
    if names != "any":  # before a lazy array is computed
        check_size(math.prod((grid or overlay.grid).shape), 1)
    values, keep = overlay.whole() if grid is None else on_grid(overlay, grid)
    if names != "any" and (values.ndim not in (2, 3) or values.size == 0):
        raise InputError(f"{what} must be one picture or volume, not a sequence or an array of shape {values.shape}")
    if mask is not None:
        chosen = beside(mask, values).reshape(values.shape)
        keep = chosen if keep is None else keep & chosen
    if values.dtype.kind == "f":
        with device_of(values), np.errstate(invalid="ignore"):
            given = values
            values = given if names == "any" else given.astype(np.int64)
            wrong = values != given
            if (wrong if keep is None else wrong & keep).any():
                rule = "NaN is not a label" if names == "any" else "a label image holds only whole numbers"
                raise InputError(f"{what}: {rule}; leave such pixels out with a mask")
    return LabelImage(values, keep)


def label_overlay(data: Any, what: str, hides_nodata: bool = True) -> ArrayOverlay:
    """Labels on their own grid, unread. A Pillow image gives its palette's indices, turned as its picture would be."""
    if is_pillow_image(data):
        from PIL import ImageOps

        data = np.asarray(ImageOps.exif_transpose(data))
    return ArrayOverlay(data, what, hides_nodata=hides_nodata)


def as_labelled(labels: Any, image: Any, channel_axis: int | None) -> tuple[Picture, Picture | None]:
    """Labels, and the picture that goes with them, on the picture's grid and in the memory that holds the labels."""
    if image is None:
        array = as_label_image(labels).zeroed()
        return as_picture(array, volume=array.ndim == 3), None
    own = label_overlay(labels, "labels").grid
    if len(own.shape) not in (2, 3) or not all(own.shape):
        as_label_image(labels)  # which says what is wrong
    if channel_axis is None and tuple(getattr(image, "shape", ()))[:-1] == own.shape:
        channel_axis = -1
    picture = as_picture(image, None, channel_axis, len(own.shape) == 3)
    array = as_label_image(labels, grid=picture.grid).zeroed()
    values, mask = (part if part is None else beside(part, array) for part in (picture.values, picture.mask))
    return as_picture(array, volume=array.ndim == 3), Picture(values, mask, picture.shape)


def where_they_lie(labels: Picture, choice: str) -> str:
    """These jobs take less time than a transfer, so "auto" leaves host labels on the host."""
    return "cpu" if choice == "auto" and not labels.on_device else choice


def to_slots(labels: Picture, backend: Backend) -> Slots:
    xp = backend.xp
    values = backend.to_device(plain_type(labels.values[..., 0]))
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
