"""A label image as *runs*: stretches of one label within a line, in raster order.

There are far fewer runs than pixels. A back end finds them and sums the picture over each, and the host does the rest.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuseg.data.picture import Array

# The moments of some samples: the first sample, then the sums of their differences from it and of those squared.
# Differences keep a small spread accurate beside a large mean. The least and the greatest sample go with them.
PIVOT, DIFFERENCES, SQUARES, MINIMUM, MAXIMUM, MOMENTS = range(6)


class Runs(NamedTuple):
    starts: np.ndarray  # each run's first pixel, and at the end the number of pixels
    labels: np.ndarray
    lines: np.ndarray  # each line's first run, and at the end the number of runs
    width: int

    @classmethod
    def blank(cls, lines: int, width: int) -> "Runs":
        """Lines of label 0, which stand for the outside of a picture."""
        return cls(np.arange(lines + 1) * width, np.zeros(lines, np.int32), np.arange(lines + 1), width)

    def between(self, first_line: int, end_line: int) -> "Runs":
        first, end = self.lines[first_line], self.lines[end_line]
        starts = self.starts[first : end + 1] - self.starts[first]
        lines = self.lines[first_line : end_line + 1] - first
        return Runs(starts, self.labels[first:end].copy(), lines, self.width)

    def last(self, lines: int) -> "Runs":
        return self.between(len(self.lines) - 1 - lines, len(self.lines) - 1)

    def then(self, later: "Runs") -> "Runs":
        starts = np.concatenate([self.starts[:-1], later.starts])
        starts[len(self.labels) :] += self.starts[-1]
        lines = np.concatenate([self.lines[:-1], later.lines + len(self.labels)])
        return Runs(starts, np.concatenate([self.labels, later.labels]), lines, self.width)


def run_starts(lines: Array, xp: ModuleType) -> Array:
    """The first pixel of each run of the contiguous two-axis array `lines`."""
    pixels = lines.reshape(-1)
    changes = xp.concatenate([xp.ones(1, bool), pixels[1:] != pixels[:-1]])
    changes[:: lines.shape[1]] = True
    return xp.flatnonzero(changes)


def moment_type(dtype: np.dtype) -> np.dtype:
    """The type in which a run's samples are summed. Integers are faster, where the squares fit."""
    return np.dtype(np.int64 if dtype.kind != "f" and dtype.itemsize <= 2 else np.float64)
