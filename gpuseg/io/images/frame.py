"""Decoded pixels and their mask, as every reader returns them."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Frame:
    """One time point, or some of its rows or slices, as a viewer shows it."""

    pixels: np.ndarray  # (Y, X, C), or (Z, Y, X, C) for a volume
    mask: np.ndarray | None  # False where the file has nothing to show
    rgb: bool

    def without_pixels(self) -> "Frame":
        return replace(self, pixels=np.empty(0), mask=None)

    def within(self, mask: np.ndarray | None) -> "Frame":
        return self if mask is None else replace(self, mask=mask if self.mask is None else mask & self.mask)
