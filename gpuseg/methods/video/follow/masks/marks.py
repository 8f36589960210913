"""The user's markers, by frame, and the rule that tells an exact mask from clicks and strokes."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import ndimage

from gpuseg.data.grids import Grid
from gpuseg.data.picture import Picture, device_of, on_host
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image, label_overlay
from gpuseg.methods.hierarchy.dendrogram.markers import LARGEST_MARKER

# Marks are wide if squares that fit inside them cover a share of them. A square's side is the greater of two lengths.
WIDE_SHARE = 0.25
WIDE_PIXELS, WIDE_PART_OF_FRAME = 16, 1 / 24
SAMPLES_ALONG_SQUARE = 8
LEAST_WIDTH = 2.0  # twice the area over the outline, in pixels; the outline of a smaller click is too short to judge
NEARBY = 3  # pixels by which an outline is moved, to see what the picture's steps are like beside it
ON_EDGES = 1.1  # times those steps,
BY_CHANCE = 2.5  # plus this over the square root of the outline's length
LEAST_STEP = 2.0  # intensities; added to those steps, so that a flat picture's noise is no edge


class Marks:
    """A label image for the first frame, or a mapping from frame numbers to label images."""

    def __init__(self, markers: Any) -> None:
        self.is_mapping = isinstance(markers, Mapping)
        if not self.is_mapping:  # those that say where they lie are kept as they are, to be lined up with the frame
            markers = {0: _own_copy(markers) if label_overlay(markers, "markers").grid.is_plain else markers}
        if not markers:
            raise InputError("markers must mark at least one frame")
        for number in markers:
            if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < 0:
                raise InputError(f"the keys of markers must be frame numbers, from 0, not {number!r}")
        self._images = markers
        self.numbers = frozenset(map(int, markers))
        self.last = max(self.numbers)

    def of(self, number: int, picture: Picture) -> np.ndarray | None:
        """int32 (depth, height, width), with 0 where the picture is masked."""
        if number not in self.numbers:
            return None
        what = f"markers[{number}]" if self.is_mapping else "markers"
        labels = _own_copy(self._images[number], what, picture.grid).reshape(picture.values.shape[:3])
        if picture.mask is not None:
            labels[~on_host(picture.mask)] = 0
        if labels.min() < 0 or labels.max() > LARGEST_MARKER:
            found = f"{labels.min()} to {labels.max()}"
            raise InputError(f"{what} must be from 0 to {LARGEST_MARKER:,}, but they run from {found}")
        if not (self.is_mapping or labels.any()):
            raise InputError("markers must mark at least one pixel that is not masked; 0 means unmarked")
        return labels.astype(np.int32, copy=False)


def waits_for_later_frames(markers: Any) -> bool:
    """Whether a frame's result may come only after later frames have been read."""
    return isinstance(markers, Mapping) and Marks(markers).last > 0


def _own_copy(markers: Any, what: str = "markers", grid: Grid | None = None) -> np.ndarray:
    """Another thread reads them, later."""
    labels = as_label_image(markers, what, grid=grid)
    with device_of(labels.values):
        return np.array(on_host(labels.zeroed()), order="C")


def is_exact(markers: np.ndarray, unmasked: int, intensities: Callable[[], np.ndarray]) -> bool:
    """Whether the markers outline whole objects, and do not just point at them.

    They do if they leave no pixel unmarked, if they are wider than any stroke, or if their outline runs along the
    picture's edges. Width does not count where the background is marked too, since 0 then means "undecided".
    """
    area = np.count_nonzero(markers)
    if area in (0, unmasked):
        return True
    axes = [axis for axis, length in enumerate(markers.shape) if length > 1]
    marked = markers != 0
    if _is_wide(marked, axes) and not _marks_background(markers, axes):
        return True
    outlines = {axis: np.nonzero(np.diff(marked, axis=axis)) for axis in axes}
    length = sum(len(places[0]) for places in outlines.values())
    if not 0 < LEAST_WIDTH * length <= 2 * area:
        return False
    return bool(_edge_strength(outlines, intensities()) >= ON_EDGES + BY_CHANCE / length**0.5)


def _is_wide(marked: np.ndarray, axes: list[int]) -> bool:
    """By a morphological opening, so that thin parts do not make a whole object narrow."""
    side = max(WIDE_PIXELS, WIDE_PART_OF_FRAME * marked.size ** (1 / len(axes)))
    step = int(side // SAMPLES_ALONG_SQUARE)
    samples = marked[::step, ::step, ::step]
    square = [round(side / step) if axis in axes else 1 for axis in range(3)]
    covered = ndimage.grey_opening(samples, square, mode="constant")
    return bool(np.count_nonzero(covered) > WIDE_SHARE * np.count_nonzero(samples))


def _marks_background(markers: np.ndarray, axes: list[int]) -> bool:
    rim = np.concatenate([markers.take([0, -1], axis).ravel() for axis in axes])
    return bool(2 * np.count_nonzero(rim) > len(rim) and markers[markers != 0].min() < markers.max())


def _edge_strength(outlines: dict[int, tuple[np.ndarray, ...]], intensities: np.ndarray) -> float:
    """The picture's mean step across an outline, over that across the same outline moved a little either way."""

    def mean_step(moved_by: int) -> float:
        steps = []
        for axis, places in outlines.items():
            ends = []
            for offset in (moved_by - 1, moved_by + 2):  # two pixels from it, since no outline is drawn exactly
                along = np.clip(places[axis] + offset, 0, intensities.shape[axis] - 1)
                ends.append(intensities[(*places[:axis], along, *places[axis + 1 :])].astype(np.int16))
            steps.append(np.abs(ends[1] - ends[0]).max(axis=1))
        return float(np.concatenate(steps).mean())

    return mean_step(0) / ((mean_step(-NEARBY) + mean_step(NEARBY)) / 2 + LEAST_STEP)
