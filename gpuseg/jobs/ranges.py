"""The range of samples that becomes the tones, where a file says more than an array can."""

from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.tones import measured_range
from gpuseg.io.images import Frame
from gpuseg.io.video.clip import Clip
from gpuseg.runtime import threads


def frame_arguments(frame: Frame, value_range: Any = None) -> dict[str, Any]:
    """The keywords with which `srm` and `hierarchy` take a frame's pixels as its file means them."""
    pixels, volume = frame.pixels, frame.pixels.ndim == 4
    if value_range is None and not frame.rgb and pixels.shape[-1] == 3 and pixels.dtype != np.uint8:
        # The library would take three channels for colours, and give them one range.
        value_range = measured_range(as_picture(pixels, frame.mask, -1, volume), backends.load_cpu())
    return {"mask": frame.mask, "channel_axis": -1, "volume": volume, "value_range": value_range}


def clip_range(clip: Clip) -> Any:
    """The clip's own range, or that which spans each frame's measured one, whichever frames are chosen."""
    if clip.map_all is None:
        return clip.value_range
    ranges = [found for found in clip.map_all(_range_of) if found is not None]
    if not ranges:
        return None
    low, high = np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]
    return np.array([low.min(), high.max()]) if clip.rgb else np.stack([low, high], axis=1)


def _range_of(pixels: np.ndarray) -> np.ndarray | None:
    with threads.limit(1):
        found = measured_range(as_picture(pixels, channel_axis=-1), backends.load_cpu())
    return found if found.any() or np.ma.filled(np.isfinite(pixels), False).all(-1).any() else None
