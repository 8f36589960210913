"""Pictures that are read some rows at a time, and arrays that take labels so. In a volume a row is a slice."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpuseg.backends import beside, holding, wait_for
from gpuseg.data.limits import check_size, check_size_in_slabs
from gpuseg.data.picture import Array, Picture, device_of, is_on_device
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_array, as_picture, axes_of, check_mask_shape, declared_nodata, is_pillow_image
from gpuseg.runtime.memory import release_pages

Rows = Callable[[], Picture]


class RowSource(Protocol):
    shape: tuple[int, ...]  # of the labels
    channels: int
    dtype: np.dtype
    chunk_height: int  # a read decodes whole chunks of so many rows
    may_hide: bool  # False if no pixel can be masked

    def rows(self, start: int, stop: int, for_cluster: bool = False) -> Rows:
        """What reads these rows when it is called. For a cluster it may be a Dask task that gives that."""


class ArraySource:
    """Any array that takes slices: in memory, on a device, memory-mapped, or of Zarr, HDF5, Dask or xarray."""

    def __init__(self, image: Any, mask: Any, channel_axis: int | None, volume: bool) -> None:
        if is_pillow_image(image):
            picture = as_picture(image, mask, channel_axis, volume)
            kept = slice(None) if volume else 0
            image, mask, channel_axis = picture.values[kept], None if picture.mask is None else picture.mask[kept], -1
        self._image, self._mask = _sliceable(image, "the image"), None if mask is None else _sliceable(mask, "mask")
        self._layout = channel_axis, bool(volume)
        order, self.shape, self.channels = axes_of(tuple(map(int, self._image.shape)), *self._layout)
        self._axes = order[: len(self.shape)]
        check_size(0, self.channels)
        check_size_in_slabs(math.prod(self.shape))
        if self._mask is not None:
            check_mask_shape(tuple(self._mask.shape), self.shape)
            wait_for(self._mask)  # other threads read its slabs
        self.dtype = self._image.dtype
        self._lead = lead_axis(self.shape)
        self.chunk_height = chunk_height(self._image, self._axes[self._lead])
        self.device_array = self._image if is_on_device(self._image) else None
        self.is_loaded, self.is_dask = isinstance(self._image, np.ndarray), _is_dask(self._image)
        plain = not np.ma.isMaskedArray(getattr(self._image, "_meta", self._image)) and declared_nodata(image) is None
        self.may_hide = not (plain and mask is None and self.dtype.kind in "biu")

    def whole(self) -> Picture:
        return as_picture(self._image, self._mask, *self._layout)

    def empty_labels(self) -> Array:
        """Where the picture lies."""
        backend = holding(self._image)
        with backend.working_on(self._image):
            return backend.xp.empty(self.shape, np.int32)

    def rows(self, start: int, stop: int, for_cluster: bool = False) -> Rows:
        if not for_cluster:
            return partial(self._read, start, stop)
        from dask import delayed

        return delayed(partial, pure=False)(as_picture, *self._cut(start, stop), *self._layout)

    def _read(self, start: int, stop: int) -> Picture:
        image, mask = map(_loaded, self._cut(start, stop))
        return as_picture(image, mask, *self._layout)

    def _cut(self, start: int, stop: int) -> tuple[Any, Any]:
        mask = None if self._mask is None else self._mask[span(self._lead, start, stop)]
        return self._image[span(self._axes[self._lead], start, stop)], mask


class Destination:
    """The array `out`, checked."""

    def __init__(self, out: Any, shape: tuple[int, ...]) -> None:
        if not hasattr(out, "__setitem__") or tuple(getattr(out, "shape", ())) != shape:
            given = f"shape {tuple(out.shape)}" if hasattr(out, "shape") else f"a {type(out).__name__}"
            raise InputError(f"out must be an array of shape {shape} that can be written to, not {given}")
        # Tensors share their memory with a view that takes NumPy's or CuPy's rows.
        self._array = out if isinstance(out.dtype, np.dtype) else as_array(out, "out")
        if self._array.dtype.kind not in "iuf":
            raise InputError(f"out must hold numbers, such as int32, not {out.dtype}")
        if getattr(out, "read_only", False) or not getattr(getattr(out, "flags", None), "writeable", True):
            raise InputError("out is read-only")
        self._lead, self._shape = lead_axis(shape), shape
        self.chunk_height = chunk_height(out, self._lead)
        store = getattr(out, "store", None)
        self.is_shared = hasattr(store, "root") or hasattr(store, "fs")  # a Zarr store in files, here or remote
        places = getattr(store, "root", None), getattr(getattr(out, "file", out), "filename", None)
        self.folder = next((Path(place).absolute().parent for place in places if place), None)

    def check_holds(self, count: int) -> None:
        dtype = self._array.dtype
        if count > (2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max):
            raise InputError(f"there are {count:,} regions, which an out of {dtype} cannot number; use int32")

    def write(self, start: int, labels: Array) -> None:
        """`labels` have the shape of a picture's values, less the channels."""
        rows = labels.reshape(*self._shape[: self._lead], -1, *self._shape[self._lead + 1 :])
        with device_of(self._array):
            self._array[span(self._lead, start, start + rows.shape[self._lead])] = beside(rows, self._array)
        wait_for(self._array)  # a tensor goes back to a library that knows nothing of CuPy's stream
        release_pages(self._array)


def lead_axis(shape: tuple[int, ...]) -> int:
    """The axis of the labels along which slabs are cut. A volume of one slice is a picture."""
    return int(len(shape) == 3 and shape[0] == 1)


def span(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return *(slice(None),) * axis, slice(start, stop)


def chunk_height(array: Any, axis: int) -> int:
    """Zarr and HDF5 state one length for each axis, and Dask that of each chunk."""
    chunks = getattr(array, "shards", None) or getattr(array, "chunks", None)
    return int(np.max(chunks[axis])) if isinstance(chunks, tuple) else 1


def _sliceable(data: Any, what: str) -> Any:
    lazy = isinstance(getattr(data, "dtype", None), np.dtype) and data.dtype.kind in "buif" and len(data.shape) > 1
    if not lazy or is_on_device(data) or not hasattr(data, "__getitem__") or hasattr(data, "iloc"):
        return as_array(data, what)
    if any(map(math.isnan, data.shape)):
        raise InputError(f"{what} has a shape that is not known yet; call its compute_chunk_sizes()")
    return data


def _is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def _loaded(rows: Any) -> Any:
    if isinstance(rows, np.memmap):
        copy = np.array(rows)
        release_pages(rows)
        return copy
    # On this thread, since each slab has a thread and a share of the memory to itself.
    return rows.compute(scheduler="synchronous") if _is_dask(rows) else rows
