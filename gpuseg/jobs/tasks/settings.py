"""The range and the Q for a file's frames, where a file says more than an array can."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.intensities import BODY
from gpuseg.data.picture import Picture
from gpuseg.inputs.intensities import Scan, as_keywords, as_value_range, measure, measured_range, whole
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.ranges import body_of
from gpuseg.inputs.samples import load_slab
from gpuseg.inputs.series import lowest_q, measure_frame, spanning_range
from gpuseg.io.images import Frame
from gpuseg.io.video.clip import Clip, sampled
from gpuseg.runtime import threads


def frame_arguments(frame: Frame, value_range: Any = None) -> dict[str, Any]:
    """The keywords with which `srm` and `hierarchy` take a frame's pixels as its file means them."""
    pixels, volume = frame.pixels, frame.pixels.ndim == 4
    if value_range is None and not frame.rgb and pixels.shape[-1] == 3 and pixels.dtype != np.uint8:
        # The library would take three channels for colours, and give them one range.
        value_range = measured_range(picture_of(frame), backends.load_cpu())
    return {"mask": frame.mask, "channel_axis": -1, "volume": volume, "value_range": value_range}


def frame_settings(frame: Frame, q: Any, value_range: Any) -> dict[str, Any]:
    """`q` and `value_range` for a lone frame: those that are given, and otherwise its own."""
    return as_keywords(picture_of(frame), q, value_range, backends.load_cpu(), frame.rgb)


def series_settings(
    scan_at: Callable[[int], Scan], times: int, dtype: np.dtype, rgb: bool, q: Any, value_range: Any
) -> dict[str, Any]:
    """`q` and `value_range` for all of a time series. `scan_at` reads a time point."""
    if value_range is None and dtype != np.uint8:
        value_range = spanning_range(measure_frame(scan_at(time), rgb) for time in range(times))
    return _shared(map(scan_at, sampled(times)), q, value_range)


def clip_settings(clip: Clip, q: Any, value_range: Any = None) -> dict[str, Any]:
    """`q` and `value_range` for all of a clip, whichever of its frames are chosen."""
    scans = (_scan(as_picture(pixels, channel_axis=-1)) for pixels in clip.sample())
    return _shared(scans, q, clip_range(clip) if value_range is None else value_range)


def clip_range(clip: Clip) -> Any:
    """The range that spans each frame's measured one, whichever frames are chosen. None for a clip of bytes."""
    if clip.map_all is None:
        return None

    def own_range(pixels: np.ndarray) -> Any:
        with threads.limit(1):
            return measure_frame(_scan(as_picture(pixels, channel_axis=-1)), clip.rgb)

    return spanning_range(clip.map_all(own_range))


def shown_range(frame: Frame) -> np.ndarray:
    """The range that shows most of a frame best, even one of dim bytes or with a few highlights."""
    ranges, patches = measure(frame_scan(frame), frame.rgb)
    body = body_of(patches).fence[BODY]
    low, high = body.max(1) if frame.rgb else body
    return np.stack([np.maximum(ranges[:, 0], -low), np.minimum(ranges[:, 1], high)], axis=1)


def frame_scan(frame: Frame, start: int = 0, shape: tuple[int, ...] | None = None) -> Scan:
    """The pass over a frame, which may be the slab at `start` of a picture of `shape`."""
    return _scan(picture_of(frame), start, shape)


def picture_of(frame: Frame) -> Picture:
    return as_picture(frame.pixels, frame.mask, -1, frame.pixels.ndim == 4)


def _scan(picture: Picture, start: int = 0, shape: tuple[int, ...] | None = None) -> Scan:
    cpu = backends.load_cpu()
    return whole(load_slab(picture, start, shape or picture.shape, cpu), cpu)


def _shared(scans: Iterable[Scan], q: Any, value_range: Any) -> dict[str, Any]:
    """Without a range, the frames are bytes or have no pixels."""
    value_range = as_value_range(np.reshape((0, 255) if value_range is None else value_range, (-1, 2)).astype(float))
    return {"q": lowest_q(scans, value_range) if q == "auto" else q, "value_range": value_range}
