"""The one place where users' arrays are read, whatever their kind, so that the whole and a slab of it always agree."""

import math
import sys
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import adopt
from gpuseg.data import nodata
from gpuseg.data.grids import Window
from gpuseg.data.picture import Array, is_on_device
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.runtime import memory

_NEVER_MASKED = ("zarr", "h5py", "nibabel")  # libraries whose slices are plain arrays
_NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "fill_value", "nodata", "nodatavals")  # in rioxarray's order


class Loaded(NamedTuple):
    values: Array  # NumPy's or CuPy's, and never a masked array
    hidden: np.ndarray | None  # of the same shape: True where a masked array hides the sample


class ArrayInput:
    """An array of any kind, checked as far as that is possible without reading it.

    It may be NumPy's, masked, memory-mapped, a tensor on the host or a device, a list, a Pillow or nibabel image, an
    xarray, or anything else with a shape, a type and slices, as in Zarr, HDF5, netCDF and Dask.
    """

    def __init__(self, data: Any, what: str) -> None:
        self.what = what
        self.nodata = _declared_nodata(data)
        self.array: Any = data if type(data) is np.ndarray else _sliceable(data, what)
        self.shape = tuple(map(int, self.array.shape))
        self.on_device = is_on_device(self.array)
        self.is_lazy = not (isinstance(self.array, np.ndarray) or self.on_device)
        _check_real(self.array, data, what)

    @cached_property
    def dtype(self) -> np.dtype:
        """That of the values read. A file that scales its values states the type in which it stores them."""
        if not self.is_lazy:
            return self.array.dtype
        rows = 1 if is_dask(self.array) else 0  # Dask would answer for no rows from what it was told
        corner = self.array[(slice(0, rows), *[slice(0, 1)] * (len(self.shape) - 1))]
        return loaded(corner).values.dtype

    @property
    def may_hide(self) -> bool:
        """False if no sample can be masked or no-data."""
        is_unknown = self.is_lazy and type(self.array).__module__.partition(".")[0] not in _NEVER_MASKED
        return is_unknown or self.nodata is not None or np.ma.isMaskedArray(self.array)

    def chunk_length(self, axis: int) -> int:
        return chunk_length(self.array, axis)

    def whole(self) -> Loaded:
        if not self.is_lazy:
            return loaded(self.array)
        size = math.prod(self.shape) * self.array.dtype.itemsize
        if size > memory.ALWAYS_FREE and size > (free := memory.available()):
            raise InputError(
                f"{self.what} would take {in_words(size)} of memory, and {in_words(free)} is free. "
                "Crop or reduce it; only `srm` and `superpixels` work in slabs"
            )
        return loaded(self.array[(slice(None),) * len(self.shape)])

    def read(self, window: Window) -> Loaded:
        """On this thread alone, since each slab has a thread and a share of the memory to itself."""
        part = self.array[window]
        if isinstance(part, np.memmap):
            copy = np.array(part)
            memory.release_pages(part)
            return Loaded(copy, None)
        return loaded(part.compute(scheduler="synchronous") if is_dask(part) else part)


def as_array(data: Any, what: str) -> Array:
    """All of an array that must have a value everywhere."""
    values, hidden = ArrayInput(data, what).whole()
    if hidden is not None:
        raise InputError(f"{what} cannot be masked")
    return values


def loaded(part: Any) -> Loaded:
    """Whatever a slice of an `ArrayInput`'s array gave, in memory."""
    if type(part) is np.ndarray or is_on_device(part):
        return Loaded(part, None)
    if is_dask(part):
        part = part.compute()
    return Loaded(np.asarray(part), np.ma.getmaskarray(part) if np.ma.is_masked(part) else None)


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and array.__dask_graph__() is not None


def is_pillow_image(data: Any) -> bool:
    return _is_instance(data, "PIL.Image", "Image")


def is_xarray(data: Any) -> bool:
    return _is_instance(data, "xarray", "DataArray")


def is_nibabel_image(data: Any) -> bool:
    return _is_instance(data, "nibabel.spatialimages", "SpatialImage")


def chunk_length(array: Any, axis: int) -> int:
    """Zarr and HDF5 state one length for each axis, and Dask that of each chunk."""
    chunks = getattr(array, "shards", None) or getattr(array, "chunks", None)
    return max(int(np.max(chunks[axis])), 1) if isinstance(chunks, tuple) else 1


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Without importing the library, which whoever made `data` would have done."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _sliceable(data: Any, what: str) -> Any:
    """The array inside `data`: NumPy's, CuPy's, or a lazy one."""
    if is_pillow_image(data):
        return _pillow_pixels(data)
    if is_nibabel_image(data):
        data = data.dataobj
    if is_xarray(data):  # the data of one that is opened from a file would be read at once
        data = data.data if is_dask(data) else data.variable
    if getattr(data, "requires_grad", False):
        data = data.detach()
    dtype = getattr(data, "dtype", None)
    if getattr(dtype, "kind", "V") == "V" and str(dtype).endswith("bfloat16"):  # NumPy lacks it; float32 holds it
        return _sliceable(data.float() if hasattr(data, "float") else data.astype(np.float32), what)
    if is_on_device(data):
        return adopt(data)
    if np.ma.isMaskedArray(data) or isinstance(data, np.memmap):
        return data
    takes_slices = hasattr(data, "__getitem__") and not (isinstance(data, np.ndarray) or hasattr(data, "iloc"))
    if takes_slices and isinstance(dtype, np.dtype) and len(data.shape) > 1:
        if any(map(math.isnan, data.shape)):
            raise InputError(f"{what} has a shape that is not known yet; call its compute_chunk_sizes()")
        return data
    try:
        if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
            return np.ma.stack(data)
        return data.compute() if is_dask(data) else np.asarray(data)
    except ValueError as error:
        raise InputError(f"{what} is not an array: {error}") from error


def _pillow_pixels(image: Any) -> np.ndarray:
    from gpuseg.io.pillow import resolve

    pixels, shown = resolve(image)
    if shown is None:
        return pixels
    hidden = ~shown if pixels.ndim == 2 else ~shown[..., None]
    return np.ma.masked_array(pixels, np.broadcast_to(hidden, pixels.shape))


def _check_real(array: Any, data: Any, what: str) -> None:
    if array.dtype.kind not in "buif":
        given = f"an array of {array.dtype}" if len(array.shape) else f"a {type(data).__name__}"
        raise InputError(f"{what} must be an array of real numbers, not {given}")


def _declared_nodata(data: Any) -> Decimal | None:
    if not is_xarray(data):
        return None
    values = (value for name in _NODATA_ATTRIBUTES for value in np.ravel(data.attrs.get(name, ())))
    return next((nodata.parse(value) for value in values if value is not None), None)
