"""Any array in, a checked picture out, with its axes in one order. No pixel is copied here."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from gpuseg.errors import InputError
from gpuseg.limits import check_size

Array: TypeAlias = Any  # NumPy's or CuPy's

MOST_IMPLICIT_CHANNELS = 4
DLPACK_CUDA_DEVICES = (2, 13)  # device memory and managed memory


@dataclass(frozen=True)
class Picture:
    values: Array  # (depth, height, width, channels), any real type and strides
    mask: Array | None  # bool (depth, height, width), True where pixels count
    shape: tuple[int, ...]  # of the labels

    @property
    def on_device(self) -> bool:
        return is_on_device(self.values)

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)

    def within(self, mask: Array) -> "Picture":
        """The same picture, with only the pixels of `mask` left."""
        mask = beside(mask, self.values)
        return Picture(self.values, mask if self.mask is None else mask & self.mask, self.shape)


def is_on_device(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in DLPACK_CUDA_DEVICES


def as_array(data: Any, what: str) -> Array:
    """A NumPy or CuPy view of `data`, wherever it lies."""
    if getattr(data, "requires_grad", False):
        data = data.detach()
    dtype = getattr(data, "dtype", None)
    if getattr(dtype, "kind", "V") == "V" and str(dtype).endswith("bfloat16"):  # NumPy lacks it; float32 holds it
        data = data.float() if hasattr(data, "float") else data.astype(np.float32)
    if is_on_device(data):
        from gpuseg.backends import load_cuda

        return load_cuda().adopt(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{what} is not an array: {error}") from error
    if array.dtype.kind not in "buif":
        given = f"an array of {array.dtype}" if array.ndim else f"a {type(data).__name__}"
        raise InputError(f"{what} must be an array of real numbers, not {given}")
    return array


def beside(array: Array, other: Array) -> Array:
    """`array`, in the memory that holds `other`."""
    if not is_on_device(other):
        return array.get() if is_on_device(array) else array
    if is_on_device(array):
        with other.device:
            return array if array.device.id == other.device.id else array.copy()
    from gpuseg.backends import load_cuda

    with other.device:
        return load_cuda().to_device(array)


def device_of(array: Array) -> AbstractContextManager:
    """CuPy computes on the current device, so make that the one which holds `array`."""
    return array.device if is_on_device(array) else nullcontext()


def as_picture(image: Any, mask: Any = None, channel_axis: int | None = None, volume: bool = False) -> Picture:
    visible = None
    if _is_pillow_image(image):
        from gpuseg.io.pillow import resolve

        image, visible = resolve(image)
    array = as_array(image, "the image")
    if array.dtype.kind not in "buif":
        raise InputError(f"the image must be an array of real numbers, not of {array.dtype}")

    order = _axis_order(array.shape, channel_axis, bool(volume))
    shape = tuple(array.shape[axis] for axis in order[: 3 if volume else 2])
    if array.size == 0:
        raise InputError(f"the image is empty: its shape is {array.shape}")
    channels = array.size // math.prod(shape)
    check_size(math.prod(shape), channels)
    spatial = shape if volume else (1, *shape)

    if type(image) is not np.ndarray and np.ma.is_masked(image):
        visible = ~image.mask.transpose(order).reshape(*shape, channels).any(-1)
    if mask is not None:
        chosen = beside(_as_mask(mask, shape), array)
        visible = chosen if visible is None else visible & chosen
    values = array.transpose(order).reshape(*spatial, channels)
    return Picture(values, None if visible is None else visible.reshape(spatial), shape)


def _is_pillow_image(image: Any) -> bool:
    return isinstance(image, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _as_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    if isinstance(mask, np.ma.MaskedArray):
        mask = mask.filled(False)
    array = as_array(mask, "mask")
    if array.shape != shape:
        raise InputError(f"mask has shape {array.shape}, but the image's pixels have shape {shape}")
    # Pillow's boolean arrays hold 255 for True, so even they are compared.
    with device_of(array):
        return (array.view(np.uint8) if array.dtype == bool else array) != 0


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
