"""Estimate the true perimeter or surface of regions by Crofton's formula.

A shape's outline is proportional to how often straight lines enter it, on average over their directions. Here a line
is a chain of pixels one *step* apart, and it enters a region at each pixel whose predecessor has another label.
"""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import product

import numpy as np

from gpuseg.analysis.contacts import PIXELS_A_RUN
from gpuseg.data.runs import Runs
from gpuseg.runtime import threads
from gpuseg.runtime.jit import tight

Step = tuple[int, ...]

# With the first four alone, a disc of radius 10 that is centred on a pixel comes out 3.8% too long.
PICTURE_STEPS = (0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (1, -2), (2, 1), (2, -1)
VOLUME_STEPS = tuple(step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0))
LONGEST_STRETCH = {2: (16, 16), 3: (4, 16, 16)}  # by axis; a step across slices keeps so many of them in memory
WEIGHT_BITS = 24
IN_PIXELS, PHYSICAL = range(2)


class OutlineEstimator:
    """Takes whole layers of runs in order, and gives each run's share of its region's outline."""

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, ...] | None) -> None:
        square = (1.0,) * len(shape)
        weights: dict[Step, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for unit, sizes in ((IN_PIXELS, square), (PHYSICAL, spacing or square)):
            for step, weight in step_weights(sizes).items():
                weights[step][unit] = weight
        # With a blank margin after each line and each slice, a step is the same number of pixels everywhere.
        margins = np.abs(list(weights)).max(0).tolist()
        padded = [length + margin for length, margin in zip(shape, margins, strict=True)]
        strides = [math.prod(padded[axis + 1 :]) for axis in range(len(shape))]
        self._height = math.prod(shape[1:-1])
        self.padded_height = math.prod(padded[1:-1])  # lines in a layer
        self._along_x = weights.pop((0,) * (len(shape) - 1) + (1,))
        self._comparisons = _in_threes([(int(np.dot(step, strides)), weight) for step, weight in weights.items()])
        self._earlier = Runs.blank(max(self._comparisons) // padded[-1] + 2, padded[-1])

    def add(self, runs: Runs) -> tuple[Runs, np.ndarray]:
        """The runs with their margins, and the share of each of those, IN_PIXELS and PHYSICAL."""
        padded = self._with_margins(runs)
        joined = self._earlier.then(padded)
        first = len(self._earlier.labels)
        shares = np.empty((len(padded.labels), 2))
        across_lines = np.sum(list(self._comparisons.values()), axis=(0, 1))

        def part(start: int, stop: int) -> None:
            _enter_everywhere(padded.starts[start:], self._along_x, across_lines, shares[start:stop])
            for distance, weights in self._comparisons.items():
                other = int(np.searchsorted(joined.starts, joined.starts[first + start] - distance, "right")) - 1
                _subtract_continuations(joined, first + start, other, distance, weights, shares[start:stop])

        threads.split(part, len(shares), PIXELS_A_RUN * len(shares))
        self._earlier = joined.last(len(self._earlier.lines) - 1)
        return padded, shares

    def _with_margins(self, runs: Runs) -> Runs:
        lines = (len(runs.lines) - 1) // self._height * self.padded_height
        count = len(runs.labels) + lines
        starts = np.empty(count + 1, np.int64)
        padded = Runs(starts, np.empty(count, np.int32), np.empty(lines + 1, np.int64), self._earlier.width)
        _copy_with_margins(runs, self._height, self.padded_height, padded)
        return padded


@lru_cache(maxsize=16)
def step_weights(spacing: tuple[float, ...]) -> dict[Step, float]:
    """How much outline a line of each step stands for, each time that it enters a region."""
    steps = _steps(spacing)
    vectors = np.multiply(steps, spacing)
    lengths = np.sqrt(np.square(vectors).sum(1))
    cross_sections = math.prod(spacing) / lengths  # of the strip or tube around one line
    outline_per_shadow = math.pi if len(spacing) == 2 else 4
    weights = outline_per_shadow * cross_sections * _direction_shares(vectors / lengths[:, None])
    # Short weights add up exactly, so the extra steps of a spacing cannot change the last bit of a result in pixels.
    grain = 2.0 ** (math.frexp(weights.max())[1] - WEIGHT_BITS)
    weights = np.rint(weights / grain) * grain
    return {step: weight for step, weight in zip(steps, weights.tolist(), strict=True) if weight}


def _steps(spacing: tuple[float, ...]) -> list[Step]:
    """Where pixels are oblong the usual steps crowd around their long side, so stretched ones fill the gaps."""
    stretch = np.minimum(np.rint(max(spacing) / np.array(spacing)), LONGEST_STRETCH[len(spacing)]).astype(int)
    usual = PICTURE_STEPS if len(spacing) == 2 else VOLUME_STEPS
    in_planes = np.array([step for step in usual if np.count_nonzero(step) == 2]) * stretch
    shortest = in_planes // np.gcd.reduce(in_planes, axis=1, keepdims=True)
    return list(dict.fromkeys([*usual, *map(tuple, shortest.tolist())]))


def _direction_shares(directions: np.ndarray) -> np.ndarray:
    """Shares that sum to 1, and make the estimate of a flat border vary least with its slant. None is negative."""
    cosines = np.clip(directions @ directions.T, -1, 1)
    # Up to a factor, the mean over all normals of the product of two directions' absolute cosines with the normal.
    products = np.sqrt(1 - cosines**2) + cosines * np.arcsin(cosines)
    used = np.ones(len(directions), bool)
    while True:
        shares = np.zeros(len(directions))
        shares[used] = np.linalg.lstsq(products[used][:, used], np.ones(used.sum()), rcond=1e-7)[0]
        if (shares >= 0).all():
            return shares / shares.sum()
        used &= shares > 0


def _in_threes(weights: list[tuple[int, np.ndarray]]) -> dict[int, np.ndarray]:
    """One pass over the runs serves three consecutive distances. Give their weights by the middle one."""
    groups: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((3, 2)))
    middle = -1
    for distance, weight in sorted(weights, key=lambda pair: pair[0]):
        if distance > middle + 1:
            middle = distance + 1
        groups[middle][distance - middle + 1] += weight
    return dict(groups)


@tight
def _copy_with_margins(runs: Runs, height: int, padded_height: int, padded: Runs) -> None:
    count = 0
    for line in range(len(padded.lines) - 1):
        padded.lines[line] = count
        margin = line * padded.width
        layer, y = divmod(line, padded_height)
        if y < height:
            source = layer * height + y
            for run in range(runs.lines[source], runs.lines[source + 1]):
                padded.starts[np.uint64(count)] = runs.starts[np.uint64(run)] - source * runs.width + margin
                padded.labels[np.uint64(count)] = runs.labels[np.uint64(run)]
                count += 1
            margin += runs.width
        padded.starts[count] = margin
        padded.labels[count] = 0
        count += 1
    padded.lines[-1] = count
    padded.starts[count] = (len(padded.lines) - 1) * padded.width


@tight
def _enter_everywhere(starts: np.ndarray, along_x: np.ndarray, across_lines: np.ndarray, shares: np.ndarray) -> None:
    """The shares of runs that touch no other of their label: one line enters along x, and the rest at every pixel."""
    for run in range(len(shares)):
        for unit in range(2):
            shares[run, unit] = along_x[unit] + (starts[run + 1] - starts[run]) * across_lines[unit]


@tight
def _subtract_continuations(
    runs: Runs, first: int, first_other: int, distance: int, weights: np.ndarray, shares: np.ndarray
) -> None:
    """Take off `weights` for each pixel whose label is also `distance` − 1, `distance` or `distance` + 1 before it.

    `shares` belongs to the runs from `first` on, and `first_other` is the run that lies `distance` before that.
    Each turn of the loop takes a stretch in which neither label changes.
    """
    starts, labels, _, _ = runs
    one = np.uint64(1)
    own = np.uint64(first)
    other = np.uint64(first_other)
    pixel = starts[own]
    before = labels[first_other - (starts[other] + distance == pixel)]
    while own < np.uint64(first + len(shares)):
        own_end = starts[own + one]
        other_end = starts[other + one] + distance
        end = min(own_end, other_end)
        label = labels[own]
        opposite = labels[other]
        other += np.uint64(other_end <= own_end)
        within = (end - pixel - 1) * (label == opposite)
        nearer = within + (label == labels[other])
        middle = within + (label == opposite)
        farther = within + (label == before)
        for unit in range(2):
            continued = nearer * weights[0, unit] + middle * weights[1, unit] + farther * weights[2, unit]
            shares[own - np.uint64(first), unit] -= continued
        own += np.uint64(own_end <= other_end)
        before = opposite
        pixel = end
