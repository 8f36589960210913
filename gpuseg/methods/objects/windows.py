"""The parts of a picture on which `objects` measures its settings: a few busy windows, and an overview."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SIDES = {2: (1, 400, 400), 3: (80, 160, 160)}  # of a window, by the number of axes
CANDIDATES, WINDOWS = 16, 4  # the windows are spread among so many of the busiest
LAG = 4  # pixels between the two ends of a difference that measures how busy a window is


@dataclass(frozen=True)
class Window:
    values: np.ndarray  # uint8 intensities (depth, height, width, channels)
    mask: np.ndarray | None

    def __getitem__(self, box: tuple[slice, ...]) -> "Window":
        return Window(self.values[box], None if self.mask is None else self.mask[box])

    def copy(self) -> "Window":
        return Window(self.values.copy(), None if self.mask is None or self.mask.all() else self.mask.copy())

    @property
    def unmasked(self) -> np.ndarray:
        return np.ones(self.values.shape[:3], bool) if self.mask is None else self.mask


class Sample(NamedTuple):
    windows: list[Window]  # each has an unmasked pixel
    overview: Window | None  # every `stride`-th pixel along each axis, unless the one window is the whole picture
    stride: int


def lead_axis_of(shape: tuple[int, ...]) -> int:
    """Of three axes, the one along which slabs follow each other."""
    return 0 if shape[0] > 1 else 1


def even_spans(length: int, side: int) -> list[slice]:
    """Parts of about this `side`, and up to half as long again."""
    parts = max(round(length / side), 1)
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


def sample(read: Callable[[int, int], Window], shape: tuple[int, int, int]) -> Sample:
    """One pass over a picture, of which `read(start, stop)` gives a slab."""
    lead = lead_axis_of(shape)
    sides = SIDES[3 - lead]
    spans = [even_spans(length, side) for length, side in zip(shape, sides, strict=True)]
    stride = math.ceil((math.prod(shape) / (2 * math.prod(sides))) ** (1 / (3 - lead)))
    busiest: list[tuple[float, int, Window]] = []
    numbers, reduced = itertools.count(0, -1), []
    for rows in spans[lead]:
        slab = read(rows.start, rows.stop)
        every = [slice(-rows.start % stride if axis == lead else 0, None, stride) for axis in range(3)]
        reduced.append(slab[tuple(every)].copy())
        for box in itertools.product(*spans[:lead], [slice(None)], *spans[lead + 1 :]):
            if slab.mask is None or slab.mask[box].any():
                busyness = _busyness(slab[box])
                if len(busiest) < CANDIDATES or busyness > busiest[0][0]:
                    busiest = sorted([*busiest, (busyness, next(numbers), slab[box].copy())])[-CANDIDATES:]

    # A quiet window may hold no object at all, and the very busiest may show a fold or a pen's mark.
    ranked = [window for busyness, _, window in reversed(busiest) if 2 * busyness >= busiest[-1][0]]
    windows = ranked[:: -(-len(ranked) // WINDOWS) or 1]
    if all(len(parts) == 1 for parts in spans):
        return Sample(windows, None, 1)
    values = np.concatenate([part.values for part in reduced], lead)
    overview = Window(values, np.concatenate([part.unmasked for part in reduced], lead)).copy()
    return Sample(windows, overview if overview.unmasked.any() else None, stride)


def _busyness(window: Window) -> float:
    sparse = window[::LAG, ::LAG, ::LAG]
    squares = np.square(np.diff(sparse.values.astype(np.int32), axis=2)).sum(axis=3)
    return float(squares.sum(where=sparse.unmasked[..., 1:] & sparse.unmasked[..., :-1])) / sparse.unmasked.size
