"""Read a picture a slab at a time, and write its labels so. In a volume, a "row" here is a slice."""

import math
from collections.abc import Callable
from copy import copy
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpuseg.backends import beside, holding, wait_for
from gpuseg.data.grids import Grid, Window
from gpuseg.data.limits import check_size, check_size_in_slabs
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.errors import InputError
from gpuseg.inputs.alignment import is_same_grid
from gpuseg.inputs.array_grids import grid_of_array
from gpuseg.inputs.arrays import ArrayInput, chunk_length, is_dask, loaded
from gpuseg.inputs.overlays import ArrayMask
from gpuseg.inputs.pictures import arranged, axes_of
from gpuseg.runtime.memory import release_pages

Rows = Callable[[], Picture]


class RowSource(Protocol):
    shape: tuple[int, ...]  # of the labels
    channels: int
    dtype: np.dtype
    chunk_height: int  # a read decodes whole chunks of so many rows
    mask_bytes: int  # that decoding a chunk's rows of the mask takes
    may_hide: bool  # False if no pixel can be masked

    def rows(self, start: int, stop: int, for_cluster: bool = False) -> Rows:
        """What reads these rows when it is called. For a cluster it may be a Dask task that gives that."""


class ArraySource:
    """A user's picture and mask, as arrays of any kind."""

    def __init__(self, image: Any, mask: Any, channel_axis: int | None, volume: bool) -> None:
        self._image = ArrayInput(image, "the image")
        self._order, self.shape, self.channels = axes_of(self._image.shape, channel_axis, volume)
        check_size(0, self.channels)
        check_size_in_slabs(math.prod(self.shape))
        self.grid = grid_of_array(image, self.shape, self._order[: len(self.shape)])
        self._mask = None if mask is None else ArrayMask(mask, self.grid)
        if self._mask is not None:
            self._mask.share_with_threads()
        self._lead = lead_axis(self.shape)
        self.chunk_height = self._image.chunk_length(self._order[self._lead])
        self.mask_bytes = 0 if self._mask is None else self._mask.chunk_bytes
        self.device_array = self._image.array if self._image.on_device else None
        self.is_loaded = isinstance(self._image.array, np.ndarray)
        self.is_dask = is_dask(self._image.array)
        self.dtype = self._image.dtype
        self.may_hide = self._image.may_hide or mask is not None or self.dtype.kind == "f"

    def whole(self) -> Picture:
        check_size(math.prod(self.shape), self.channels)
        mask = None if self._mask is None else self._mask.whole()
        return arranged(self._image.whole(), self._image.nodata, mask, self._order, len(self.shape))

    def empty_labels(self) -> Array:
        """Where the picture lies."""
        backend = holding(self._image.array)
        with backend.working_on(self._image.array):
            return backend.xp.empty(self.shape, np.int32)

    def rows(self, start: int, stop: int, for_cluster: bool = False) -> Rows:
        image_rows = span(self._order[self._lead], start, stop)
        mask_rows = span(self._lead, start, stop)
        if not for_cluster:
            return partial(self._read, image_rows, mask_rows)
        from dask import delayed

        mask = None if self._mask is None else self._mask.for_cluster(mask_rows)
        finish = partial(_computed_slab, self._image.nodata, self._order, len(self.shape))
        return delayed(partial, pure=False)(finish, self._image.array[image_rows], mask)

    def _read(self, image_rows: Window, mask_rows: Window) -> Picture:
        mask = None if self._mask is None else self._mask.read(mask_rows)
        return arranged(self._image.read(image_rows), self._image.nodata, mask, self._order, len(self.shape))


def _computed_slab(fill: Decimal | None, order: list[int], dimensions: int, rows: Any, mask: Any) -> Picture:
    return arranged(loaded(rows), fill, mask, order, dimensions)


class Destination:
    """The array `out`, checked."""

    def __init__(self, out: Any, grid: Grid) -> None:
        shape = grid.shape
        if not hasattr(out, "__setitem__") or tuple(getattr(out, "shape", ())) != shape:
            given = f"shape {tuple(out.shape)}" if hasattr(out, "shape") else f"a {type(out).__name__}"
            raise InputError(f"out must be an array of shape {shape} that can be written to, not {given}")
        if not is_same_grid(grid, grid_of_array(out, shape, range(len(shape))), "out"):
            raise InputError("out has its axes in another order than the image, or lies elsewhere")
        if str(out.dtype).endswith("bfloat16"):
            raise InputError("out must hold numbers, such as int32, not bfloat16, in which labels past 256 would merge")
        # Tensors share their memory with a view that takes NumPy's or CuPy's rows.
        self._array = out if isinstance(out.dtype, np.dtype) else ArrayInput(out, "out").array
        if self._array.dtype.kind not in "iuf":
            raise InputError(f"out must hold numbers, such as int32, not {out.dtype}")
        if getattr(out, "read_only", False) or not getattr(getattr(out, "flags", None), "writeable", True):
            raise InputError("out is read-only")
        self._lead = lead_axis(shape)
        self._shape = shape
        self.chunk_height = chunk_length(out, self._lead)
        store = getattr(out, "store", None)
        self.is_shared = hasattr(store, "root") or hasattr(store, "fs")  # a Zarr store in files, here or remote
        places = getattr(store, "root", None), getattr(getattr(out, "file", out), "filename", None)
        self.folder = next((Path(place).absolute().parent for place in places if place), None)

    def for_workers(self) -> "Destination":
        """The same Zarr array, by a path that does not depend on a process's working folder."""
        import zarr

        shared = copy(self)
        if hasattr(self._array.store, "root"):
            store = zarr.storage.LocalStore(self._array.store.root.absolute())
            shared._array = zarr.open_array(store, path=self._array.path, mode="r+")
        return shared

    def is_reachable(self) -> bool:
        """Whether this process sees the Zarr array. If not, a write would start another store where it should be."""
        import zarr

        try:
            zarr.open_array(self._array.store, path=self._array.path, mode="r")
        except (FileNotFoundError, ValueError):
            return False
        return True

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
