"""One range and one Q for the frames of a clip or a time series, so that their regions do not flicker."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.inputs.complexity import PAPERS_Q
from gpuseg.inputs.intensities import Scan, measure, q_of
from gpuseg.inputs.patches import Patches, merge_patches, take_patches
from gpuseg.inputs.samples import checked_ranges

BLANK_SHARE = 0.99  # of a blank frame's sample has one colour, whatever its hot pixels


class Measured(NamedTuple):
    ranges: np.ndarray
    blank: bool


def measure_frame(scan: Scan, colours: bool) -> Measured | None:
    """A frame's own range, or None if its sample has no pixel. With `colours`, three channels share one."""
    ranges, patches = measure(scan, colours)
    return Measured(ranges, _is_blank(patches)) if len(patches.keys) else None


def spanning_range(frames: Iterable[Measured | None]) -> np.ndarray | None:
    """Each channel's (low, high) over the frames. Blank ones have no say while others do."""
    found = [frame for frame in frames if frame is not None]
    if not found:
        return None
    each = np.array([frame.ranges for frame in found if not frame.blank] or [frame.ranges for frame in found])
    return np.stack([each[..., 0].min(0), each[..., 1].max(0)], axis=1)


def lowest_q(scans: Iterable[Scan], value_range: Any) -> int:
    """The lowest of the frames' own Q, given their range. Flat ones have none."""
    samples = (merge_patches(scan(take_patches)) for scan in scans)
    each = (q_of(patches, checked_ranges(value_range, patches.values.shape[-1])) for patches in samples)
    return min(filter(None, each), default=PAPERS_Q)


def _is_blank(patches: Patches) -> bool:
    pixels = patches.values[patches.seen]
    usual = np.sort(pixels[::7], axis=0)[len(pixels) // 14]
    return bool((pixels == usual).all(1).mean() >= BLANK_SHARE)
