"""Find a picture's objects tile by tile, and join the tiles into slabs of labels.

Any large picture goes this way, so its labels depend neither on the memory nor on the threads. A tile is its *core* and
a margin. It keeps the objects that reach its core and that it sees whole, less those that an earlier tile has found.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpuseg import backends
from gpuseg.backends.cpu.painting import look_up
from gpuseg.methods.objects import finding
from gpuseg.methods.objects.cues import Context, ball_size
from gpuseg.methods.objects.settings import Settings
from gpuseg.methods.objects.windows import Window, even_spans, lead_axis_of
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, tight
from gpuseg.runtime.pipeline import ahead
from gpuseg.typing import BackendName

SIDES = {2: 1024, 3: 256}  # of a core, by the number of axes
MARGINS_A_CORE = 8  # at least
LEAST_MARGIN = 12  # pixels
SAME_OBJECT = 0.25  # an object is one that an earlier tile found, if that covers more than this share of it

Box = tuple[slice, ...]


class Tiling(NamedTuple):
    """Tuples are along z, y and x."""

    shape: tuple[int, ...]
    cores: list[list[slice]]
    margins: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], context: Context, max_size: float) -> "Tiling":
        widest = (max_size * math.prod(context.spacing) / ball_size(1, context.axes)) ** (1 / context.axes)
        margins = tuple(
            math.ceil(min(widest / 2 / step, length)) + LEAST_MARGIN
            for step, length in zip(context.spacing, shape, strict=True)
        )
        sides = [max(SIDES[context.axes], MARGINS_A_CORE * margin) for margin in margins]
        return cls(shape, [even_spans(*pair) for pair in zip(shape, sides, strict=True)], margins)

    def padded(self, core: slice, axis: int) -> slice:
        return slice(max(core.start - self.margins[axis], 0), min(core.stop + self.margins[axis], self.shape[axis]))

    @property
    def largest(self) -> tuple[int, ...]:
        """A shape that holds any tile."""
        padded = ([self.padded(core, axis) for core in cores] for axis, cores in enumerate(self.cores))
        return tuple(max(part.stop - part.start for part in parts) for parts in padded)

    @property
    def tiles(self) -> int:
        return math.prod(map(len, self.cores))


class _Tile(NamedTuple):
    core: Box
    box: Box  # with the margin
    window: Window


def labelled_slabs(
    read: Callable[[int, int], Window],
    tiling: Tiling,
    settings: Settings,
    sizes: tuple[float, float],
    backend: BackendName,
    workers: int,
) -> Iterator[np.ndarray]:
    """The picture's labels in slabs with three axes, numbered from 1 in raster order."""
    lead, share = lead_axis_of(tiling.shape), threads.allowed() // workers

    def find(tile: _Tile) -> tuple[_Tile, np.ndarray, str]:
        with threads.limit(share):
            mask = None if tile.window.mask is None else np.ascontiguousarray(tile.window.mask)
            signal = settings.mixture.signal_of(tile.window.values)
            found = finding.find(signal, mask, settings.context, sizes, backend)
            return tile, _owned(found, tile, tiling.shape), backends.last_used()

    canvas = _Canvas(tiling.shape, lead, sizes[0])
    with closing(ahead(find, _tiles(read, tiling), workers)) as results:
        for tile, labels, used in results:
            if tile.box[lead].start > canvas.start:
                yield canvas.release(tile.box[lead].start)
            canvas.paint(labels, tile.box)
            backends.note_used(used)
    yield canvas.release(tiling.shape[lead])


def _tiles(read: Callable[[int, int], Window], tiling: Tiling) -> Iterator[_Tile]:
    lead = lead_axis_of(tiling.shape)
    for rows in tiling.cores[lead]:
        padded = tiling.padded(rows, lead)
        slab = read(padded.start, padded.stop)
        for core in itertools.product(*tiling.cores[:lead], [rows], *tiling.cores[lead + 1 :]):
            box = tuple(tiling.padded(part, axis) for axis, part in enumerate(core))
            yield _Tile(core, box, slab[(*box[:lead], slice(None), *box[lead + 1 :])])


def _owned(found: finding.Found, tile: _Tile, shape: tuple[int, ...]) -> np.ndarray:
    """The labels of the objects that reach the tile's core, and that its edges do not cut."""
    if tile.core == tile.box:
        return found.labels
    is_owned = np.zeros(len(found.areas) + 1, bool)
    core = tuple(
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(tile.core, tile.box, strict=True)
    )
    is_owned[found.labels[core]] = True
    for axis, part in enumerate(tile.box):
        for side in [0] * (part.start > 0) + [-1] * (part.stop < shape[axis]):
            is_owned[found.labels.take(side, axis)] = False
    return look_up(found.labels, is_owned * np.arange(len(is_owned), dtype=np.int32), in_place=True)


class _Canvas:
    """The rows that a tile may still paint on. Objects have provisional numbers until their first row is released."""

    def __init__(self, shape: tuple[int, ...], lead: int, min_size: float) -> None:
        self.start = 0
        self._lead = lead
        self._min_size = min_size
        self._rows = np.zeros((*shape[:lead], 0, *shape[lead + 1 :]), np.int32)
        self._numbers = np.zeros(1, np.int32)  # by provisional number: the final one, or 0
        self._painted = self._released = 0

    def paint(self, labels: np.ndarray, box: Box) -> None:
        lead, rows = self._lead, box[self._lead]
        if (lacking := rows.stop - self.start - self._rows.shape[lead]) > 0:
            self._rows = np.pad(self._rows, [(0, lacking * (axis == lead)) for axis in range(3)])
        target = self._rows[(*box[:lead], slice(rows.start - self.start, rows.stop - self.start), *box[lead + 1 :])]
        self._give_way(labels, target > 0)
        np.add(labels, self._painted, out=target, where=labels > 0)
        self._painted += int(labels.max())

    def _give_way(self, labels: np.ndarray, is_taken: np.ndarray) -> None:
        """Drop the objects that are there already, and trim those that only meet one."""
        areas, shared = np.zeros((2, labels.max() + 1), np.int64)
        _count_shared(flat(labels), flat(is_taken), areas, shared)
        is_new = shared <= SAME_OBJECT * areas
        if not is_new.all():
            look_up(labels, is_new * np.arange(len(is_new), dtype=np.int32), in_place=True)
        meeting = np.flatnonzero(is_new & (shared > 0))
        boxes = ndimage.find_objects(labels) if len(meeting) else []
        for label in meeting:
            box = boxes[label - 1]
            own = labels[box] == label
            labels[box][own] = 0
            parts = ndimage.label(own & ~is_taken[box])[0]
            largest = parts == np.bincount(parts.ravel())[1:].argmax() + 1
            labels[box][largest] = label * (largest.sum() >= self._min_size)

    def release(self, stop: int) -> np.ndarray:
        """The final labels of the rows before `stop`."""
        done, rest = np.split(self._rows, [stop - self.start], self._lead)
        self._rows, self.start = rest.copy(), stop
        self._numbers = np.pad(self._numbers, (0, self._painted + 1 - len(self._numbers)))
        self._released = _number(done.reshape(-1), self._numbers, self._released)
        return done


@tight
def _count_shared(labels: np.ndarray, is_taken: np.ndarray, areas: np.ndarray, shared: np.ndarray) -> None:
    for pixel in range(len(labels)):
        label = np.uint32(labels[pixel])
        if label:
            areas[label] += 1
            shared[label] += is_taken[pixel]


@tight
def _number(labels: np.ndarray, numbers: np.ndarray, count: int) -> int:
    for pixel in range(len(labels)):
        label = np.uint32(labels[pixel])
        if label and not numbers[label]:
            count += 1
            numbers[label] = count
        labels[pixel] = numbers[label]
    return count
