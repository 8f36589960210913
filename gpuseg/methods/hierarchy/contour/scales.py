"""Measure the size of a picture's objects, to which all the contour criterion's cues are relative.

Blurred copies of a photograph differ more and more with distance, right up to its frame. In a field of objects the
differences peak at about one object, and then die out. Where they do is the same in a wider field of the same objects,
at any contrast, and it grows with the picture when that is enlarged.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.gradient_weights import Spacing
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.stages import stage

EVEN: Spacing = (1.0, 1.0, 1.0)
COARSEST_STEP = 64.0  # slices that lie further apart have as little in common
FIRST_CELL = 4  # pixels; distances start at two cells, and double
HALVING_TAPS = np.array([1024, 2048, 1024], np.int32)
DYING_OUT = np.array([0.7, 0.6, 0.5])  # of the peak; several, so that a shallow dip counts in part
# Noise is no field of objects. Its variation falls by 2 to the number of axes at each distance: these are the limits.
NOISE_FALL = 0.7, 0.35  # the first over that power
SIZE_PER_DISTANCE = 0.75
SMALLEST_SCALE = 10.0  # that the first distance can tell
OBJECTS_ACROSS = 3.5  # the width of the window that stands for "the picture"
LARGEST_BASIN = 64
SMALLEST_BASIN = 4
BASINS_PER_OBJECT = 10


class View(NamedTuple):
    """How the contour criterion looks at a picture. Lengths are in pixels along its finest axis."""

    scale: float  # the objects' size
    axes: int
    spacing: Spacing = EVEN

    @property
    def width(self) -> float:
        """Of the window that stands for the picture. A photograph fills exactly one."""
        return OBJECTS_ACROSS * self.scale


def axes_of(shape: tuple[int, ...]) -> int:
    """A volume of one slice is a picture."""
    return max(sum(length > 1 for length in shape[:3]), 2)


def view_of(
    intensities: Intensities, scale: float | None, backend: Backend, steps: tuple[float, ...] | None = None
) -> View:
    """With the `scale` that is given, or else the picture's own. `steps` is a pixel's size along its last axes."""
    shape = intensities.values.shape[:3]
    spacing = spacing_of(shape, steps)
    return View(measure(intensities, backend, spacing) if scale is None else float(scale), axes_of(shape), spacing)


def spacing_of(shape: tuple[int, ...], steps: tuple[float, ...] | None) -> Spacing:
    """A pixel's size along z, y and x, over that along the finest axis."""
    long = {axis: step for axis, step in enumerate(steps or (), 3 - len(steps or ())) if shape[axis] > 1}
    z, y, x = (min(long[axis] / min(long.values()), COARSEST_STEP) if axis in long else 1.0 for axis in range(3))
    return z, y, x


def first_cell(spacing: Spacing) -> tuple[int, int, int]:
    """The pixels along z, y and x in a cell of the pyramid's first level."""
    z, y, x = (max(round(FIRST_CELL / step), 1) for step in spacing)
    return z, y, x


def basin_for(scale: float, axes: int = 2, spacing: Spacing = EVEN) -> int:
    """The least size of a basin, in pixels, that leaves an object of this size several."""
    return int(min(max(scale**axes / math.prod(spacing) / BASINS_PER_OBJECT, SMALLEST_BASIN), LARGEST_BASIN))


def measure(intensities: Intensities, backend: Backend, spacing: Spacing = EVEN) -> float:
    """The objects' size. It is greatest in a picture that is one scene, which then is one window wide."""
    with stage("scale"):
        planes = backend.gradients.shrink(intensities.values, intensities.mask, first_cell(spacing))
        return scale_of(planes, intensities.count, axes_of(intensities.values.shape), spacing, backend)


def largest_scale(pixels: int, axes: int, spacing: Spacing = EVEN) -> float:
    return (max(pixels, 1) * math.prod(spacing)) ** (1 / axes) / OBJECTS_ACROSS


def scale_of(planes: Array, pixels: int, axes: int, spacing: Spacing, backend: Backend) -> float:
    """As `measure`, from the pyramid's first level and the number of unmasked pixels."""
    whole = largest_scale(pixels, axes, spacing)
    variations = _variations(planes, spacing, backend)
    falls = variations[1:] / np.maximum(variations[:-1], 1e-9)
    first = int(np.cumprod((NOISE_FALL[0] / 2**axes < falls) & (falls < NOISE_FALL[1])).sum())
    variations = variations[first:]
    if not variations.any():
        return max(whole, SMALLEST_SCALE)
    variations += 1e-6 * variations.max()
    # A dip that the next distances make up for is only a fine texture.
    ahead = np.array([variations[octave : octave + 3].max() for octave in range(len(variations))])
    left = np.minimum.accumulate(np.minimum(ahead / np.maximum.accumulate(variations), 1))
    octaves = np.interp(-np.log(DYING_OUT), -np.log(left), first + np.arange(len(left)), right=np.inf)
    sizes = np.minimum(SIZE_PER_DISTANCE * 2 * FIRST_CELL * 2**octaves, whole)
    return max(float(f"{np.exp(np.log(sizes).mean()):.3g}"), SMALLEST_SCALE)  # rounded, so that C libraries agree


def _variations(planes: Array, spacing: Spacing, backend: Backend) -> np.ndarray:
    """At each level of a Gaussian pyramid, the mean squared difference of cells that are two apart."""
    cells = np.multiply(first_cell(spacing), spacing)
    found: list[float] = []
    while max(planes.shape[1:]) > 2:
        taking_part = cells < 1.5 * FIRST_CELL * 2 ** len(found)  # thick slices wait until the others are as coarse
        for axis in (3, 2, 1):
            if taking_part[axis - 1] and planes.shape[axis] > 1:
                planes = backend.gradients.blur(planes, HALVING_TAPS, axis)
        squares, pairs = backend.gradients.variation(planes)[taking_part].sum(axis=0)
        if not pairs:
            break
        found.append(squares / pairs)
        z, y, x = (1 + taking_part).tolist()
        planes = backend.xp.ascontiguousarray(planes[:, ::z, ::y, ::x])
        cells = cells * (z, y, x)
    return np.array(found)
