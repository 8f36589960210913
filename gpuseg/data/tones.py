"""A picture as the 256 tones in each channel that the methods work on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuseg.data.picture import Array


@dataclass(frozen=True)
class Tones:
    values: Array  # uint8 (depth, height, width, channels), contiguous, in the back end's memory
    mask: Array | None  # bool (depth, height, width); None if every pixel counts
    count: int  # of unmasked pixels


class Survey(NamedTuple):
    """Each channel's extremes over the unmasked pixels."""

    least: np.ndarray
    greatest: np.ndarray
    least_pair: np.ndarray  # the least max(p, p′) of neighbours
    greatest_pair: np.ndarray  # the greatest min(p, p′)
    off_grid: bool  # some value is no multiple of 1/255
