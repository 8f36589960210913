"""Choose Q, the blur and the range of intensities for a picture. Every method and command does so through `choose`.

`scans.py` presents any picture, whole or in slabs, as something to make passes over. `patches.py` samples it,
`ranges.py` measures its range, and `complexity.py` derives Q and the blur. `series.py` makes one choice for many
frames, and `display.py` another for previews.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.inputs.samples import Samples, checked_ranges, convert
from gpuseg.inputs.settings import offsets
from gpuseg.inputs.settings.complexity import PAPERS_Q, complexity_of
from gpuseg.inputs.settings.patches import sample_patches
from gpuseg.inputs.settings.ranges import measure_ranges
from gpuseg.inputs.settings.scans import Scan

__all__ = ["BYTE_RANGE", "PAPERS_Q", "Scan", "Settings", "as_value_range", "choose"]

BYTE_RANGE = (0.0, 255.0)


@dataclass(frozen=True)
class Settings:
    q: float
    ranges: np.ndarray  # each channel's (low, high), less the offset
    offset: int = 0  # subtracted from 64-bit integers that float64 cannot hold
    stated_range: Any = None  # the caller's `value_range`
    blur: int | None = None  # it is chosen only with Q

    @property
    def value_range(self) -> Any:
        """The argument that reproduces the ranges. Floats cannot state those that were measured from an offset."""
        return self.stated_range if self.offset else as_value_range(self.ranges)

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `srm` that reproduce these settings."""
        return {"q": self.q, "value_range": self.value_range} | ({} if self.blur is None else {"blur": self.blur})

    @property
    def absolute_ranges(self) -> np.ndarray:
        """The ranges in the picture's own values, as nearly as floats can state them."""
        return self.ranges + self.offset

    def with_ranges(self, absolute_ranges: np.ndarray) -> "Settings":
        return replace(self, ranges=absolute_ranges - self.offset)

    def intensities(self, samples: Samples, backend: Backend) -> Intensities:
        """The picture, or a slab of it, mapped from the ranges onto 0..255."""
        values = offsets.subtracted(samples, self.offset).values
        return Intensities(convert(values, self.ranges, backend), samples.mask, samples.count)


def choose(scan: Scan, q: Any = PAPERS_Q, value_range: Any = None, colours: bool = True) -> Settings:
    """Fill in `q` and the blur if `q` is "auto", and `value_range` if it is None.

    Sampling takes one pass over the picture, and measuring a range another. With `colours`, three channels share
    their range.
    """
    offset = offsets.offset_of(scan)
    scan = offsets.with_offset(scan, offset)
    patches = None
    if value_range is not None:
        ranges = checked_ranges(value_range, scan.channels) - offset
    elif scan.dtype == np.uint8:
        ranges = np.array([BYTE_RANGE] * scan.channels)
    else:
        patches = sample_patches(scan)
        ranges = measure_ranges(scan, patches, colours)
    if not isinstance(q, str):
        return Settings(q, ranges, offset, value_range)
    complexity = complexity_of(patches or sample_patches(scan), ranges)
    return Settings(complexity.q, ranges, offset, value_range, complexity.blur)


def as_value_range(ranges: np.ndarray) -> tuple:
    """One pair, or one for each channel if they differ."""
    pairs = tuple(map(tuple, ranges.tolist()))
    return pairs[0] if len(set(pairs)) == 1 else pairs
