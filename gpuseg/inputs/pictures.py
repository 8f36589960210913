"""Any array in, a checked picture out. No pixel is copied here."""

import math
import sys
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from gpuseg.backends import adopt, beside
from gpuseg.data import nodata
from gpuseg.data.limits import MOST_IMPLICIT_CHANNELS, check_size
from gpuseg.data.picture import Array, Picture, device_of, is_on_device
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.runtime import memory


def as_array(data: Any, what: str) -> Array:
    """A NumPy or CuPy view of `data`, wherever it lies."""
    if getattr(data, "requires_grad", False):
        data = data.detach()
    dtype = getattr(data, "dtype", None)
    if getattr(dtype, "kind", "V") == "V" and str(dtype).endswith("bfloat16"):  # NumPy lacks it; float32 holds it
        data = data.float() if hasattr(data, "float") else data.astype(np.float32)
    if is_on_device(data):
        return adopt(data)
    if isinstance(dtype, np.dtype) and not isinstance(data, np.ndarray):
        _check_loadable(math.prod(data.shape) * dtype.itemsize, what)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{what} is not an array: {error}") from error
    if array.dtype.kind not in "buif":
        given = f"an array of {array.dtype}" if array.ndim else f"a {type(data).__name__}"
        raise InputError(f"{what} must be an array of real numbers, not {given}")
    return array


def _check_loadable(size: int, what: str) -> None:
    if size > memory.ALWAYS_FREE and size > (free := memory.available()):
        raise InputError(
            f"{what} would take {in_words(size)} of memory, and {in_words(free)} is free. "
            "Crop or reduce it; only `srm` works in slabs"
        )


def as_picture(image: Any, mask: Any = None, channel_axis: int | None = None, volume: bool = False) -> Picture:
    visible = None
    if is_pillow_image(image):
        from gpuseg.io.pillow import resolve

        image, visible = resolve(image)
    if hasattr(image, "shape") and not isinstance(image, np.ndarray):  # a lazy array is refused before it is computed
        _whole_axes(tuple(image.shape), channel_axis, volume)
    array = as_array(image, "the image")
    if array.dtype.kind not in "buif":
        raise InputError(f"the image must be an array of real numbers, not of {array.dtype}")

    order, shape, channels = _whole_axes(array.shape, channel_axis, volume)
    spatial = shape if volume else (1, *shape)

    if type(image) is not np.ndarray and np.ma.is_masked(image):
        visible = ~image.mask.transpose(order).reshape(*shape, channels).any(-1)
    if (fill := declared_nodata(image)) is not None:
        visible = holds_data(array.transpose(order).reshape(*shape, channels), fill)
    if mask is not None:
        chosen = beside(as_mask(mask, shape), array)
        visible = chosen if visible is None else visible & chosen
    values = array.transpose(order).reshape(*spatial, channels)
    return Picture(values, None if visible is None else visible.reshape(spatial), shape)


def declared_nodata(image: Any) -> Decimal | None:
    """An xarray's no-data value, from the attributes in which rioxarray looks for it."""
    if not hasattr(image, "coords"):
        return None
    names = ("_FillValue", "missing_value", "fill_value", "nodata", "nodatavals")
    values = (value for name in names for value in np.ravel(image.attrs.get(name, ())) if value is not None)
    return next(map(nodata.parse, values), None)


def holds_data(values: np.ndarray, fill: Decimal) -> np.ndarray | None:
    """The mask of (..., C) values, or None if it hides nothing. The library takes three channels for colours."""
    is_8_bit_rgb = values.dtype == np.uint8 and values.shape[-1] == 3
    mask = nodata.holds_data(nodata.differs(values, fill), range(values.shape[-1]), 3 * is_8_bit_rgb)
    return None if mask.all() else mask


def is_pillow_image(image: Any) -> bool:
    return isinstance(image, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def as_mask(mask: Any, shape: tuple[int, ...], what: str = "mask") -> Array:
    if isinstance(mask, np.ma.MaskedArray):
        mask = mask.filled(False)
    array = as_array(mask, what)
    check_mask_shape(array.shape, shape, what)
    # Pillow's boolean arrays hold 255 for True, so even they are compared.
    with device_of(array):
        return (array.view(np.uint8) if array.dtype == bool else array) != 0


def check_mask_shape(given: tuple[int, ...], shape: tuple[int, ...], what: str = "mask") -> None:
    if given != shape:
        raise InputError(f"{what} has shape {given}, but the image's pixels have shape {shape}")


def axes_of(shape: tuple[int, ...], channel_axis: int | None, volume: bool) -> tuple[list[int], tuple[int, ...], int]:
    """An image's axes with the channels' last, the shape of its labels, and its number of channels."""
    order = _axis_order(shape, channel_axis, bool(volume))
    if not all(shape):
        raise InputError(f"the image is empty: its shape is {shape}")
    spatial = tuple(shape[axis] for axis in order[: 3 if volume else 2])
    return order, spatial, shape[order[-1]] if len(order) > len(spatial) else 1


def _whole_axes(
    shape: tuple[int, ...], channel_axis: int | None, volume: bool
) -> tuple[list[int], tuple[int, ...], int]:
    order, spatial, channels = axes_of(shape, channel_axis, volume)
    check_size(math.prod(spatial), channels)
    return order, spatial, channels


def _axis_order(shape: tuple[int, ...], channel_axis: int | None, volume: bool) -> list[int]:
    """The spatial axes, then the channel axis if there is one."""
    spatial = 3 if volume else 2
    axes = list(range(len(shape)))
    if channel_axis is None:
        if len(shape) == spatial or (len(shape) == spatial + 1 and shape[-1] <= MOST_IMPLICIT_CHANNELS):
            return axes
        raise InputError(f"cannot tell the axes of an image of shape {shape}: {_remedy(shape, volume)}")
    if isinstance(channel_axis, bool) or not isinstance(channel_axis, Integral):
        raise InputError(f"channel_axis must be a whole number, not {channel_axis!r}")
    if len(shape) != spatial + 1:
        hint = "; pass volume=True for a volume, or use gpuseg.stream for a batch" if len(shape) == 4 else ""
        raise InputError(f"with channel_axis the image needs {spatial + 1} axes, but its shape is {shape}{hint}")
    if not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"channel_axis={channel_axis} is not an axis of an image of shape {shape}")
    axes.append(axes.pop(channel_axis))
    return axes


def _remedy(shape: tuple[int, ...], volume: bool) -> str:
    spatial = 3 if volume else 2
    if len(shape) < spatial:
        return "a volume needs three axes" if volume else "a picture needs two axes"
    if len(shape) > 4:
        return "use gpuseg.stream for a batch"
    if len(shape) == 4 and not volume:
        return "use gpuseg.stream for a batch, or pass volume=True for a volume with channels"
    if shape[0] <= MOST_IMPLICIT_CHANNELS:
        return "pass channel_axis=0 if the channels come first"
    depth = "" if volume else "volume=True for a volume, "
    return f"pass {depth}channel_axis=-1 for many channels, or use gpuseg.stream for a batch"


def within(picture: Picture, mask: Array) -> Picture:
    """The same picture, with only the pixels of `mask` left."""
    mask = beside(mask, picture.values).reshape(picture.values.shape[:3])
    with device_of(mask):
        return Picture(picture.values, mask if picture.mask is None else mask & picture.mask, picture.shape)
