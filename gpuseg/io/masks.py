"""Read a picture that says which pixels to segment."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io.images import Frame, ImageSource, open_picture, read_image


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """True where the picture is neither black nor transparent. A flat mask serves every slice of a volume."""
    mask = _decode(path, path.stat().st_ctime_ns)
    if shape is None:
        return mask
    _check_shape(path, mask.shape, shape)
    return np.broadcast_to(mask, shape)


@dataclass(frozen=True)
class MaskSource:
    """The rows of `read_mask`, for threads and processes that each need some. `mask_source` makes one."""

    path: Path
    shape: tuple[int, ...]
    parts: ImageSource | None  # None for a file that each process must decode whole

    def read(self, start: int, stop: int) -> np.ndarray:
        if self.parts is None:
            return read_mask(self.path, self.shape)[start:stop]
        return _marked(self.parts.read(start, stop))


def mask_source(path: Path, shape: tuple[int, ...] | None = None) -> MaskSource:
    """Check a mask's header, against the shape of its picture if that is given."""
    with open_picture(path) as image:
        parts = image.source() if image.in_parts and shape in (None, image.shape) else None
    _check_shape(path, image.shape, shape or image.shape)
    return MaskSource(path.absolute(), shape or image.shape, parts)


def _check_shape(path: Path, own: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if own not in (shape, shape[-2:]):
        raise InputError(f"its shape is {shape}, but that of the mask, {path}, is {own}")


@lru_cache(maxsize=1)
def _decode(path: Path, _changed: int) -> np.ndarray:
    return _marked(read_image(path))


def _marked(frame: Frame) -> np.ndarray:
    marked = np.nan_to_num(frame.pixels).any(axis=-1)
    return marked if frame.mask is None else marked & frame.mask
