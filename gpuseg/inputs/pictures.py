"""Check a user's picture, and put its axes in one order. An array that is in memory is not copied."""

import math
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from gpuseg.backends import beside
from gpuseg.data import nodata
from gpuseg.data.limits import MOST_IMPLICIT_CHANNELS, check_size
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.errors import InputError
from gpuseg.inputs.array_grids import grid_of_array
from gpuseg.inputs.arrays import ArrayInput, Loaded
from gpuseg.inputs.overlays import as_mask


def as_picture(
    image: Any, mask: Any = None, channel_axis: int | None = None, volume: bool = False, time: int | None = None
) -> Picture:
    """`time` is the picture's number in a series, for which `mask` may hold one mask each."""
    array = ArrayInput(image, "the image")
    order, shape, channels = axes_of(array.shape, channel_axis, volume)
    check_size(math.prod(shape), channels)
    grid = grid_of_array(image, shape, order[: len(shape)])
    chosen = None if mask is None else as_mask(mask, grid, time=time)
    picture = arranged(array.whole(), array.nodata, chosen, order, len(shape))
    return picture if grid.is_plain else Picture(picture.values, picture.mask, shape, grid)


def arranged(samples: Loaded, fill: Decimal | None, mask: Array | None, order: list[int], dimensions: int) -> Picture:
    """The picture, or a slab of it, from its samples, its no-data value and a mask on its grid.

    `order` lists its so many spatial axes, and then any axis of channels.
    """
    turned = samples.values.transpose(order)
    shape = turned.shape[:dimensions]
    values = turned.reshape(*(1, *shape)[-3:], -1)
    masks = []
    if samples.hidden is not None:
        hidden = samples.hidden.transpose(order).reshape(values.shape)
        masks.append(~reduce(np.logical_or, np.moveaxis(hidden, -1, 0)))
    if fill is not None:
        masks.append(_holds_data(values, fill))
    if mask is not None:
        masks.append(beside(mask, values).reshape(values.shape[:3]))
    hiding = [each for each in masks if each is not None]
    return Picture(values, reduce(np.logical_and, hiding) if hiding else None, shape)


def _holds_data(values: np.ndarray, fill: Decimal) -> np.ndarray | None:
    """The mask of (..., C) values, or None if it hides nothing. The library takes three channels for colours."""
    is_8_bit_rgb = values.dtype == np.uint8 and values.shape[-1] == 3
    mask = nodata.holds_data(nodata.differs(values, fill), range(values.shape[-1]), 3 * is_8_bit_rgb)
    return None if mask.all() else mask


def axes_of(shape: tuple[int, ...], channel_axis: int | None, volume: bool) -> tuple[list[int], tuple[int, ...], int]:
    """An image's axes with the channels' last, the shape of its labels, and its number of channels."""
    order = _axis_order(shape, channel_axis, bool(volume))
    if not all(shape):
        raise InputError(f"the image is empty: its shape is {shape}")
    spatial = tuple(shape[axis] for axis in order[: 3 if volume else 2])
    return order, spatial, shape[order[-1]] if len(order) > len(spatial) else 1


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
        return replace(picture, mask=mask if picture.mask is None else mask & picture.mask)
