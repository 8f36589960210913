"""64-bit integers beyond 2⁵³, which float64 cannot tell apart until the picture's least value is subtracted."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.inputs.samples import Samples
from gpuseg.inputs.settings.scans import Scan, Step

EXACT_IN_FLOAT64 = 2**53


def offset_of(scan: Scan) -> int:
    """What to subtract from the picture: 0 unless it holds such integers."""
    if scan.dtype.kind not in "iu" or scan.dtype.itemsize < 8:
        return 0
    extremes = [value for found in scan.map(_extremes) for value in found]
    return min(extremes) if max(map(abs, extremes), default=0) > EXACT_IN_FLOAT64 else 0


def with_offset(scan: Scan, offset: int) -> Scan:
    """The same passes, over the values less `offset`."""
    return replace(scan, map=lambda step: scan.map(partial(_offset_step, offset, step))) if offset else scan


def subtracted(samples: Samples, offset: int) -> Samples:
    if not offset:
        return samples
    values = samples.values
    return replace(samples, values=(values - values.dtype.type(offset)).view(np.uint64))


def _offset_step(offset: int, step: Step, samples: Samples, backend: Backend) -> Any:
    return step(subtracted(samples, offset), backend)


def _extremes(samples: Samples, _backend: Backend) -> list[int]:
    """A slab's least and greatest unmasked integer, if it has any."""
    counted = samples.values if samples.mask is None else samples.values[samples.mask]
    return [int(counted.min()), int(counted.max())] if counted.size else []
