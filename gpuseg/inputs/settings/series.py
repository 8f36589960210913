"""One range, Q and blur for the frames of a clip or a time series, so that their regions do not flicker."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.inputs.samples import checked_ranges
from gpuseg.inputs.settings import BYTE_RANGE, Scan, Settings
from gpuseg.inputs.settings.complexity import Complexity, complexity_of
from gpuseg.inputs.settings.patches import Patches, sample_patches
from gpuseg.inputs.settings.ranges import measure_ranges

BLANK_SHARE = 0.99  # of a blank frame's sample has one colour, whatever its hot pixels

# It calls a function on the scan of every frame, in any order.
MapFrames = Callable[[Callable[[Scan], Any]], Iterable[Any]]


class FrameRange(NamedTuple):
    ranges: np.ndarray
    blank: bool


def choose_for_series(
    map_frames: MapFrames | None, sampled: Iterable[Scan], q: Any, value_range: Any, colours: bool
) -> Settings:
    """`choose`, for many frames. The range spans them all, and Q is the lowest of those that are `sampled`.

    `map_frames` is None for 8-bit frames, which need no measuring.
    """
    if value_range is None and map_frames is not None:
        value_range = _spanning_range(map_frames(partial(_frame_range, colours=colours)))
    ranges = np.reshape(BYTE_RANGE if value_range is None else value_range, (-1, 2)).astype(float)
    if q != "auto":
        return Settings(q, ranges)
    simplest = _simplest(complexity_of(sample_patches(scan), checked_ranges(ranges, scan.channels)) for scan in sampled)
    return Settings(simplest.q, ranges, blur=simplest.blur)


def _simplest(frames: Iterable[Complexity]) -> Complexity:
    """That of the lowest Q. Flat frames have no say while others do, and nor have those of pure noise."""
    return min(frames, key=lambda frame: (frame.content, frame.q), default=Complexity())


def _frame_range(scan: Scan, colours: bool) -> FrameRange | None:
    """None if the frame's sample has no pixel."""
    patches = sample_patches(scan)
    return FrameRange(measure_ranges(scan, patches, colours), _is_blank(patches)) if len(patches.keys) else None


def _spanning_range(frames: Iterable[FrameRange | None]) -> np.ndarray | None:
    """Each channel's (low, high) over the frames. Blank ones have no say while others do."""
    found = [frame for frame in frames if frame is not None]
    if not found:
        return None
    each = np.array([frame.ranges for frame in found if not frame.blank] or [frame.ranges for frame in found])
    return np.stack([each[..., 0].min(0), each[..., 1].max(0)], axis=1)


def _is_blank(patches: Patches) -> bool:
    pixels = patches.values[patches.seen]
    usual = np.sort(pixels[::7], axis=0)[len(pixels) // 14]
    return bool((pixels == usual).all(1).mean() >= BLANK_SHARE)
