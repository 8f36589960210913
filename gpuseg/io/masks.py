"""Read a picture that says which pixels to segment."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io.images import read_image


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """True where the picture is neither black nor transparent. A flat mask serves every slice of a volume."""
    mask = _decode(path, path.stat().st_ctime_ns)
    if shape is None:
        return mask
    if mask.shape not in (shape, shape[-2:]):
        raise InputError(f"its shape is {shape}, but that of the mask, {path}, is {mask.shape}")
    return np.broadcast_to(mask, shape)


@lru_cache(maxsize=1)
def _decode(path: Path, _changed: int) -> np.ndarray:
    frame = read_image(path)
    marked = np.nan_to_num(frame.pixels).any(axis=-1)
    return marked if frame.mask is None else marked & frame.mask
