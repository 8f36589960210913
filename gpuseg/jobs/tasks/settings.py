"""Choose Q and the range for a file's frame, series or clip, through `gpuseg.inputs.settings`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.picture import Picture
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.settings import Scan, choose
from gpuseg.inputs.settings.scans import scan_picture
from gpuseg.inputs.settings.series import choose_for_series
from gpuseg.io.images import Frame
from gpuseg.io.video.clip import Clip, sampled
from gpuseg.runtime import threads


def frame_arguments(frame: Frame, value_range: Any = None) -> dict[str, Any]:
    """The keywords with which `srm` and `hierarchy` take a frame's pixels as its file means them."""
    pixels = frame.pixels
    if value_range is None and not frame.rgb and pixels.shape[-1] == 3 and pixels.dtype != np.uint8:
        # The library would take three channels for colours, and give them one range.
        value_range = choose(frame_scan(frame), colours=False).absolute_ranges
    return {"mask": frame.mask, "channel_axis": -1, "volume": pixels.ndim == 4, "value_range": value_range}


def frame_settings(frame: Frame, q: Any, value_range: Any) -> dict[str, Any]:
    """`q` and `value_range` for a lone frame: those that are given, and otherwise its own."""
    return choose(frame_scan(frame), q, value_range, frame.rgb).keywords


def series_settings(
    scan_at: Callable[[int], Scan], times: int, dtype: np.dtype, rgb: bool, q: Any, value_range: Any
) -> dict[str, Any]:
    """`q` and `value_range` for all of a time series. `scan_at` reads a time point."""

    def map_frames(function: Callable[[Scan], Any]) -> Iterable[Any]:
        return map(function, map(scan_at, range(times)))

    sample = map(scan_at, sampled(times))
    return choose_for_series(None if dtype == np.uint8 else map_frames, sample, q, value_range, rgb).keywords


def clip_settings(clip: Clip, q: Any, value_range: Any = None) -> dict[str, Any]:
    """`q` and `value_range` for all of a clip, whichever of its frames are chosen."""

    def map_frames(function: Callable[[Scan], Any]) -> Iterable[Any]:
        def on_one_thread(pixels: np.ndarray) -> Any:
            with threads.limit(1):
                return function(_pixels_scan(pixels))

        assert clip.map_all is not None
        return clip.map_all(on_one_thread)

    sample = (_pixels_scan(pixels) for pixels in clip.sample())
    return choose_for_series(None if clip.map_all is None else map_frames, sample, q, value_range, clip.rgb).keywords


def frame_scan(frame: Frame) -> Scan:
    return scan_picture(picture_of(frame), backends.load_cpu())


def picture_of(frame: Frame) -> Picture:
    return as_picture(frame.pixels, frame.mask, -1, frame.pixels.ndim == 4)


def _pixels_scan(pixels: np.ndarray) -> Scan:
    return scan_picture(as_picture(pixels, channel_axis=-1), backends.load_cpu())
