"""The files that a command takes with a picture, such as a mask or markers, on the picture's grid."""

from functools import reduce
from pathlib import Path
from typing import Literal

import numpy as np

from gpuseg.data.grids import Block, Grid, Overlay
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.alignment import Aligned, Change, Sizes
from gpuseg.inputs.overlays import ArrayOverlay, marked
from gpuseg.io.arrays import read_npy
from gpuseg.io.damage import decoding, naming_file
from gpuseg.io.images import Frame
from gpuseg.io.label_images import label_arrays, region_names
from gpuseg.io.overlays import FileOverlay
from gpuseg.io.vectors import Vectors, is_vector_file, read_vectors

Role = Literal["mask", "markers", "labels", "initial", "truth", "edges", "features"]

CHECKED_IN_ADVANCE = 1 << 24  # bytes; decoding more might overrun a budget that is not known yet


class FileOnGrid:
    """A file that goes with a picture. It pickles, and several threads may read it at once.

    Attributes
    ----------
    change : Change or None
        What brought it onto the picture's grid, to be reported.
    report : dict or None
        The same, with the values of any named classes, as a job's report gives it.
    frames : int or None
        How many time points it holds, or None if it serves them all.
    decoding_bytes, held_bytes : int
        As for `FileOverlay`.
    """

    def __init__(
        self,
        path: Path,
        role: Role,
        picture: Grid,
        times: int | None = 1,
        memory: int | None = None,
        overlay: Overlay | None = None,
    ) -> None:
        """`times` is as for `Aligned`. A file that takes more than `memory` bytes to decode is refused unread.

        `overlay` is one of `overlays_in(path, role)`, for a file that holds several.
        """
        self._path = path
        self._role = role
        classes = {}
        is_drawn = overlay is None and is_vector_file(path)
        if is_drawn:
            from gpuseg.inputs.vector_overlays import VectorOverlay

            vectors = _vectors(path, role)
            with naming_file(path):
                overlay = VectorOverlay(vectors, picture, times, is_mask=role == "mask")
            classes = overlay.classes
        overlay = overlay or _only_overlay(path, role)
        self._is_picture = isinstance(overlay, FileOverlay)
        self.decoding_bytes = getattr(overlay, "decoding_bytes", 0)
        self.held_bytes = getattr(overlay, "held_bytes", 0)
        with naming_file(path):
            if memory is not None and self.decoding_bytes > memory:
                raise InputError(
                    f"decoding it takes {in_words(self.decoding_bytes)} of memory, and there is {in_words(memory)}; "
                    "allow more with --memory, or save it as a tiled TIFF or as OME-Zarr"
                )
            sizes: Sizes = "mask" if role in ("mask", "labels") else "any" if role == "features" else "equal"
            what = f"the {role}" if role in ("mask", "truth") else role
            self._aligned = Aligned(overlay, picture, what, sizes, times)
        self.change = Change("rasterized", 1.0) if is_drawn else self._aligned.change
        self.report = self.change and self.change._asdict() | ({"classes": classes} if classes else {})
        self.frames = self._aligned.frames

    def read(self, time: int = 0, start: int = 0, stop: int | None = None) -> np.ndarray:
        """These rows of the picture, or slices of a volume, as the library takes them.

        A mask is False, and markers and labels are 0, where the file has no value. The others are masked arrays there.
        """
        block = self._aligned.read((slice(start, stop),), time)
        if self._role == "mask":
            return marked(block)
        values, keep = block
        if self._is_picture and self._role != "features":
            with naming_file(self._path):
                values = _one_channel(values, self._role)
        values = np.require(values, requirements=["C", "W"])
        if keep is None:
            return values
        if self._role in ("markers", "labels"):
            return np.where(keep, values, values.dtype.type(0))
        hidden = ~keep[..., None] if self._role == "features" else ~keep
        return np.ma.masked_array(values, np.broadcast_to(hidden, values.shape))


def overlays_in(path: Path, role: Role) -> list[Overlay]:
    """What a file holds, on its own grid. Only a .mat file of the Berkeley data set holds several."""
    if role == "mask":
        return [FileOverlay(path, _neither_black_nor_transparent)]
    if role in ("edges", "features"):
        if path.suffix.lower() != ".npy":
            return [FileOverlay(path, _samples)]
        with naming_file(path), decoding():
            return [ArrayOverlay(read_npy(path), role, has_channels=role == "features")]
    if (arrays := label_arrays(path)) is not None:
        with naming_file(path):
            return [ArrayOverlay(array, role) for array in arrays]
    return [FileOverlay(path, _samples if role in ("markers", "labels") else _samples_and_shown, palette_indices=True)]


def check_file(path: Path, role: Role) -> None:
    """Find a fault in a file before a job starts, so that it is told once and not for every picture."""
    if is_vector_file(path):
        _vectors(path, role)
        return
    overlay = _only_overlay(path, role)
    if isinstance(overlay, FileOverlay) and overlay.decoding_bytes <= CHECKED_IN_ADVANCE:
        grid = overlay.grid.frame() if overlay.grid.is_series else overlay.grid
        FileOnGrid(path, role, grid, times=None, overlay=overlay).read(0, 0, overlay.chunk_height)


def _vectors(path: Path, role: Role) -> Vectors:
    with naming_file(path):
        if role not in ("mask", "markers", "labels"):
            raise InputError(f"shapes can be a mask, markers or labels to measure, but not {role}")
        return read_vectors(path)


def _only_overlay(path: Path, role: Role) -> Overlay:
    first, *others = overlays_in(path, role)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} label images, where one is needed")
    return first


def _neither_black_nor_transparent(frame: Frame) -> Block:
    channels = (marked(Block(channel, None)) for channel in np.moveaxis(frame.pixels, -1, 0))
    mask = reduce(np.logical_or, channels)
    return Block(mask if frame.mask is None else mask & frame.mask, None)


def _samples(frame: Frame) -> Block:
    return Block(frame.pixels, frame.mask)


def _samples_and_shown(frame: Frame) -> Block:
    """What is not shown is one more region, unlike what lies outside the file. So it travels as one more channel."""
    shown = np.ones(frame.pixels.shape[:-1], bool) if frame.mask is None else frame.mask
    return Block(np.concatenate([frame.pixels, shown[..., None]], axis=-1), None)


def _one_channel(values: np.ndarray, role: Role) -> np.ndarray:
    if role == "labels" and values.shape[-1] > 1 and (values.dtype != np.uint8 or values.shape[-1] > 4):
        raise InputError(f"labels have one channel, or 8-bit colours, but it has {values.shape[-1]} of {values.dtype}")
    if role in ("markers", "labels"):
        return region_names(values, None)
    if role != "edges":
        return region_names(values[..., :-1], values[..., -1] != 0)
    first, *others = np.moveaxis(values, -1, 0)
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise InputError(f"an edge map must be grey, but its {values.shape[-1]} channels differ")
    return first
