"""The table of regions, built from one slab of labels after another.

A slab is some whole *layers*: rows of a picture, or slices of a volume. Each region takes its runs in raster order, so
even sums of floats depend neither on the slabs, nor on the threads, nor on the back end.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuseg.analysis.contacts import HIGHER, PAIR_SHIFT, contacts_by_batch
from gpuseg.analysis.encoding import EncodedSlab
from gpuseg.analysis.shapes import ShapeTable
from gpuseg.data.runs import DIFFERENCES, MAXIMUM, MINIMUM, MOMENTS, PIVOT, SQUARES, Runs
from gpuseg.runtime import threads
from gpuseg.runtime.jit import inline, tight

# A region's row of integers: these two, and then PER_AXIS for each axis.
AREA, NEIGHBOURS, FIRST_AXIS = range(3)
SUM, LEAST, GREATEST, FACES, PER_AXIS = range(5)

MOMENTS_AT_ONCE = 1 << 18  # runs or regions, times channels
ROWS_AT_ONCE = 1 << 13


class RegionTable:
    """Measures the regions 1..`count` of labels of this `shape`, with a picture of so many `channels`.

    `connected` promises that each region is one connected component, so that it has ended once a layer lacks it.
    For other regions, `ends` may give by label a layer that each does not reach, which saves memory too.
    `zeros(shape, dtype)` makes the arrays that have a row for each region, and may put them on disk. A slab touches
    only the rows of its own regions and of those just before it.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        count: int,
        channels: int,
        spacing: tuple[float, ...] | None = None,
        connected: bool = False,
        zeros: Callable[[tuple[int, ...], Any], np.ndarray] = np.zeros,
        ends: np.ndarray | None = None,
    ) -> None:
        self._shape = shape
        self._spacing = spacing
        self._connected = connected
        self._ends = ends
        self._geometry = np.asarray(zeros((count + 1, FIRST_AXIS + PER_AXIS * len(shape)), np.int64))
        self._moments = np.asarray(zeros((count + 1, MOMENTS, channels), np.float64)) if channels else None
        self._shapes = ShapeTable(shape, count, spacing, zeros)
        self._lines_a_layer = math.prod(shape[1:-1])
        self._last_layer = Runs.blank(self._lines_a_layer, shape[-1])
        self._layers = 0
        self._uncounted = [np.zeros(0, np.int64)]  # pairs of neighbours that a later slab may show again
        self._unsorted = 0  # how many of them came after the first array

    @property
    def finished(self) -> bool:
        return self._layers == self._shape[0]

    def add(self, slab: EncodedSlab) -> None:
        if self._moments is not None:
            self._add_samples(slab, self._moments)
        pairs = []
        height = self._lines_a_layer
        for runs, contacts in contacts_by_batch(self._last_layer, slab.runs, self._shape[1:]):
            _add_geometry(runs, contacts.inside, self._layers * height, height, self._geometry)
            self._shapes.add(runs, self._layers)
            self._layers += (len(runs.lines) - 1) // height
            pairs.append(contacts.pairs)
        self._last_layer = slab.runs.last(height)
        self._count_neighbours(pairs)

    def parts(self) -> Iterator[dict[str, np.ndarray]]:
        """The finished table, some rows at a time and in order of label. There is always a first part."""
        channels = 1 if self._moments is None else self._moments.shape[-1]
        rows = min(math.ceil(MOMENTS_AT_ONCE / channels), ROWS_AT_ONCE)
        for start in range(1, max(len(self._geometry), 2), rows):
            yield self.columns(start + np.flatnonzero(self._geometry[start : start + rows, AREA]))

    def columns(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """The rows of some regions that have ended."""
        first = self._columns(labels[:ROWS_AT_ONCE])
        table = {name: np.empty(len(labels), column.dtype) for name, column in first.items()}

        def fill(block: int) -> None:  # a block at a time stays in the cache
            rows = slice(block * ROWS_AT_ONCE, (block + 1) * ROWS_AT_ONCE)
            for name, column in (self._columns(labels[rows]) if block else first).items():
                table[name][rows] = column

        blocks = max(math.ceil(len(labels) / ROWS_AT_ONCE), 1)
        threads.deal(fill, blocks, len(labels) * len(table))
        return table

    def _columns(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        geometry = self._geometry.take(labels, 0).T.copy()
        axes = "zyx"[-len(self._shape) :]
        area = geometry[AREA]
        sums, least, greatest, faces = (geometry[FIRST_AXIS + column :: PER_AXIS] for column in range(PER_AXIS))
        moments = np.empty((len(labels), MOMENTS, 0)) if self._moments is None else self._moments.take(labels, 0)
        means, deviations, minima, maxima = _statistics(moments, area)
        size, border = ("area", "perimeter") if len(axes) == 2 else ("volume", "surface")
        table = {"label": labels, "area": area}
        table |= {f"mean_{channel}": mean for channel, mean in enumerate(means)}
        for name, columns in (("centroid", sums / area), ("min", least), ("max", greatest)):
            table |= {f"{name}_{axis}": column for axis, column in zip(axes, columns, strict=True)}
        table |= {f"std_{channel}": deviation for channel, deviation in enumerate(deviations)}
        table |= {border: faces.sum(0), "neighbours": geometry[NEIGHBOURS]}
        if self._spacing is not None:
            table[f"physical_{size}"] = area * math.prod(self._spacing)
            table[f"physical_{border}"] = physical_size(faces, self._spacing)
            for axis, step in zip(axes, self._spacing, strict=True):
                table[f"physical_centroid_{axis}"] = table[f"centroid_{axis}"] * step
        table |= {f"min_{channel}": minimum for channel, minimum in enumerate(minima)}
        table |= {f"max_{channel}": maximum for channel, maximum in enumerate(maxima)}
        return table | self._shapes.columns(labels, area, sums, faces)

    def _add_samples(self, slab: EncodedSlab, moments: np.ndarray) -> None:
        step = max(MOMENTS_AT_ONCE // moments.shape[-1], 1)
        for first in range(0, len(slab.runs.labels), step):
            starts = slab.runs.starts[first : first + step + 1]
            _add_moments(starts, slab.runs.labels[first:], slab.moments(starts), self._geometry, moments)

    def _count_neighbours(self, parts: list[np.ndarray]) -> None:
        self._uncounted += parts
        self._unsorted += sum(map(len, parts))
        # Where all pairs must wait for the end, sorting them only when they have doubled keeps the work linear.
        if not (self.finished or self._connected or self._unsorted > len(self._uncounted[0])):
            return
        pairs = np.concatenate(self._uncounted)
        pairs.sort()
        if self._ends is not None and not self.finished:
            is_over = np.minimum(self._ends[pairs >> PAIR_SHIFT], self._ends[pairs & HIGHER]) < self._layers
            _count_pairs(pairs[is_over], self._layers, self._geometry)
            pairs = pairs[~is_over]
        waiting = _count_pairs(pairs, self._first_open_layer(), self._geometry)
        self._uncounted = [pairs[:waiting].copy()]
        self._unsorted = 0

    def _first_open_layer(self) -> int:
        """Only a region that reaches this layer can appear in a later slab."""
        if self.finished:
            return self._layers
        return self._layers - 1 if self._connected else 0


def physical_size(faces: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """The length or area of borders, from their (axes, borders) counts of pixel faces."""
    sizes = (math.prod(spacing[:axis] + spacing[axis + 1 :]) for axis in range(len(spacing)))
    return np.sum([count * size for count, size in zip(faces, sizes, strict=True)], axis=0)


def _statistics(moments: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, ...]:
    """Means, standard deviations, minima and maxima, by channel."""
    pivot, differences, squares, minima, maxima = moments.transpose(1, 2, 0).copy()
    variance = (squares - differences * (differences / area)) / area
    return (pivot * area + differences) / area, np.sqrt(np.maximum(variance, 0)), minima, maxima


@tight
def _add_moments(
    starts: np.ndarray, labels: np.ndarray, of_runs: np.ndarray, geometry: np.ndarray, moments: np.ndarray
) -> None:
    """Add each run's moments to its region's, which takes its first run's pivot. An area of -1 marks that it has."""
    for run in range(len(of_runs)):
        label = np.uint64(labels[run])
        length = starts[run + 1] - starts[run]
        own = of_runs[run]
        total = moments[label]
        if geometry[label, AREA] == 0:
            geometry[label, AREA] = -1
            for channel in range(own.shape[1]):
                total[PIVOT, channel] = total[MINIMUM, channel] = total[MAXIMUM, channel] = own[PIVOT, channel]
        for channel in range(own.shape[1]):
            shift = own[PIVOT, channel] - total[PIVOT, channel]
            differences = own[DIFFERENCES, channel]
            total[DIFFERENCES, channel] += differences + length * shift
            total[SQUARES, channel] += own[SQUARES, channel] + shift * (2 * differences + length * shift)
            total[MINIMUM, channel] = min(total[MINIMUM, channel], own[MINIMUM, channel])
            total[MAXIMUM, channel] = max(total[MAXIMUM, channel], own[MAXIMUM, channel])


@tight
def _add_geometry(runs: Runs, inside: np.ndarray, first_line: int, height: int, geometry: np.ndarray) -> None:
    """Add each run to its region's area, centroid, bounding box and faces."""
    starts, labels, lines, width = runs
    x_axis = inside.shape[1]
    for line in range(len(lines) - 1):
        layer, y = divmod(first_line + line, height)
        for run in range(lines[line], lines[line + 1]):
            row = geometry[np.uint64(labels[run])]
            x = starts[run] - line * width
            length = starts[run + 1] - starts[run]
            is_new = row[AREA] <= 0
            row[AREA] = max(row[AREA], 0) + length
            for axis in range(x_axis):
                at = y if axis else layer
                _extend(row[FIRST_AXIS + PER_AXIS * axis :], is_new, at, at, length, length - inside[run, axis])
            _extend(row[FIRST_AXIS + PER_AXIS * x_axis :], is_new, x, x + length - 1, length, 1)


@inline
def _extend(extent: np.ndarray, is_new: bool, low: int, high: int, pixels: int, entries: int) -> None:
    """Add a run along one axis. Each line of pixels that enters the region leaves it too, which makes two faces."""
    extent[SUM] += (low + high) * pixels >> 1
    extent[LEAST] = low if is_new else min(extent[LEAST], low)
    extent[GREATEST] = max(extent[GREATEST], high)
    extent[FACES] += 2 * entries


@tight
def _count_pairs(pairs: np.ndarray, open_from: int, geometry: np.ndarray) -> int:
    """Count each of the sorted pairs once, unless both regions reach layer `open_from`: move those to the front."""
    waiting = previous = 0
    for pair in pairs:
        if pair == previous:
            continue
        one = geometry[pair >> PAIR_SHIFT]
        other = geometry[pair & HIGHER]
        previous = pair
        if min(one[FIRST_AXIS + GREATEST], other[FIRST_AXIS + GREATEST]) >= open_from:
            pairs[waiting] = pair
            waiting = waiting + 1
        else:
            one[NEIGHBOURS] += 1
            other[NEIGHBOURS] += 1
    return waiting
