"""The arrays that users pass with a picture, such as a mask or markers, on the picture's grid."""

import math
import warnings
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from gpuseg.backends import wait_for
from gpuseg.data import nodata
from gpuseg.data.grids import Block, Grid, Window
from gpuseg.data.picture import Array, device_of, on_host
from gpuseg.errors import AlignmentWarning
from gpuseg.inputs.alignment import Aligned, Sizes, is_same_grid
from gpuseg.inputs.array_grids import grid_of_array
from gpuseg.inputs.arrays import ArrayInput, Loaded, is_dask, is_pillow_image, is_xarray, loaded


class ArrayOverlay:
    """An array of any kind as an `Overlay`. It has no value where it is masked, or is an xarray's no-data or NaN."""

    reads_whole_rows = False

    def __init__(self, data: Any, what: str, *, has_channels: bool = False, hides_nodata: bool = True) -> None:
        self.input = ArrayInput(data, what)
        shape = self.input.shape[: len(self.input.shape) - has_channels]
        self.grid = grid_of_array(data, shape, range(len(shape)))
        self.chunk_height = self.input.chunk_length(0)
        self.as_block = partial(_as_block, self.input.nodata if hides_nodata else None, is_xarray(data), has_channels)

    def whole(self) -> Block:
        """Where the array lies, which may be on a device."""
        return self.as_block(self.input.whole())

    def read(self, window: Window) -> Block:
        values, keep = self.as_block(self.input.read(window))
        return Block(on_host(values), keep)


def _as_block(fill: Decimal | None, hides_nan: bool, has_channels: bool, samples: Loaded) -> Block:
    values, hidden = samples
    keep = None if hidden is None else ~hidden
    if fill is not None:
        keep = nodata.differs(values, fill) & (True if keep is None else keep)
    if hides_nan and values.dtype.kind == "f":
        keep = ~np.isnan(values) & (True if keep is None else keep)
    if keep is None or keep.all():
        return Block(values, None)
    return Block(values, keep.all(axis=-1) if has_channels else keep)


def on_grid(overlay: ArrayOverlay, grid: Grid, sizes: Sizes = "equal") -> Block:
    """The whole overlay on a picture's grid. One that is there already stays on its device."""
    aligned = _aligned(overlay, grid, sizes)
    if aligned is None:
        return overlay.whole()
    values, keep = aligned.read()
    return Block(np.require(values, requirements=["C", "W"]), None if keep is None else np.array(keep))


def _aligned(overlay: ArrayOverlay, grid: Grid, sizes: Sizes, times: int | None = 1) -> Aligned | None:
    """None if there is nothing to do."""
    what = overlay.input.what
    if is_same_grid(grid, overlay.grid, what):
        return None
    aligned = Aligned(overlay, grid, what, sizes, times)
    if aligned.change is not None:
        warnings.warn(f"{what} was {aligned.change}", AlignmentWarning, stacklevel=2)
    return None if aligned.is_identity and aligned.frames is None else aligned


class ArrayMask:
    """A user's mask on a picture's grid: True where it has a value that is neither 0 nor NaN."""

    def __init__(self, mask: Any, grid: Grid, what: str = "mask", is_for_series: bool = False) -> None:
        if is_pillow_image(mask):  # as its file would be read: neither black nor transparent
            mask = np.ma.filled(np.ma.atleast_3d(ArrayInput(mask, what).array), 0).any(axis=-1)
        self._overlay = ArrayOverlay(mask, what)
        self._aligned = _aligned(self._overlay, grid, "mask", None if is_for_series else 1)

    @property
    def chunk_bytes(self) -> int:
        """Of the rows that are stored together."""
        given = self._overlay.input
        return given.chunk_length(0) * math.prod(given.shape[1:]) * given.array.dtype.itemsize

    def whole(self, time: int = 0) -> Array:
        return marked(self._overlay.whole() if self._aligned is None else self._aligned.read((), time))

    def read(self, window: Window) -> Array:
        if self._aligned is not None:
            return marked(self._aligned.read(window))
        return marked(self._overlay.as_block(self._overlay.input.read(window)))

    def share_with_threads(self) -> None:
        """Other threads may read a mask on a device only once this thread's work on it is done."""
        wait_for(self._overlay.input.array)

    def for_cluster(self, window: Window) -> Any:
        """What `read` gives or, where the workers can read it themselves, a Dask task for that."""
        if self._aligned is not None or not is_dask(self._overlay.input.array):
            return self.read(window)
        from dask import delayed

        return delayed(partial(_computed_mask, self._overlay.as_block), pure=False)(self._overlay.input.array[window])


def _computed_mask(as_block: Any, rows: Any) -> np.ndarray:
    return marked(as_block(loaded(rows)))


def marked(block: Block) -> Array:
    """A mask's values as booleans."""
    values, keep = block
    with device_of(values):
        # Pillow's boolean arrays hold 255 for True, so even they are compared.
        mask = (values.view(np.uint8) if values.dtype == bool else values) != 0
        if values.dtype.kind == "f":
            mask &= values == values
    return mask if keep is None else mask & keep


def as_mask(mask: Any, grid: Grid, what: str = "mask", time: int | None = None) -> Array:
    """With a `time`, the mask may hold one for each picture of a series."""
    return ArrayMask(mask, grid, what, is_for_series=time is not None).whole(time or 0)
