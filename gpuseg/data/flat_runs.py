"""A label image as the runs of its flattened pixels. Unlike those of `runs.py`, they go on across the ends of lines."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuseg.data.runs import Runs
from gpuseg.runtime.jit import flat, inline, jit

SHORTEST_MEAN_RUN = 32  # pixels; denser labels are handled faster pixel by pixel
_ALWAYS_FEW = 1 << 12  # runs
_BLOCK = 16  # labels compared in one vector step


class FlatRuns(NamedTuple):
    """Run r holds `label[r]` from pixel `start[r]` up to `start[r + 1]`. The last start is the pixel count.

    Both are `int32`, and no run has the label of the one before.
    """

    start: np.ndarray
    label: np.ndarray

    @classmethod
    def joined(cls, start: np.ndarray, label: np.ndarray) -> "FlatRuns":
        """From runs of which several in a row may have one label."""
        differs = np.concatenate([[True], label[1:] != label[:-1], [True]])
        return cls(start[differs].astype(np.int32), label[differs[:-1]].astype(np.int32))

    def between(self, first_pixel: int, end_pixel: int) -> "FlatRuns":
        """The runs of these pixels, which then count from 0."""
        first, end = self.start.searchsorted(np.array([first_pixel + 1, end_pixel], np.int32)).tolist()
        start = self.start[first - 1 : end + 1] - np.int32(first_pixel)
        start[0] = 0
        start[-1] = end_pixel - first_pixel
        return FlatRuns(start, self.label[first - 1 : end])

    def pixels(self) -> np.ndarray:
        return self.label.repeat(np.diff(self.start))


class LabelRuns(NamedTuple):
    """A label image on its way to a file, which need never be painted."""

    shape: tuple[int, ...]
    runs: FlatRuns

    def pixels(self) -> np.ndarray:
        return self.runs.pixels().reshape(self.shape)

    def max(self) -> np.int32:
        return self.runs.label.max()

    def planes(self) -> Iterator["LabelRuns"]:
        """Each slice of a volume."""
        plane = self.shape[-2:]
        for first in range(0, prod(self.shape), prod(plane)):
            yield LabelRuns(plane, self.runs.between(first, first + prod(plane)))

    def by_lines(self) -> Runs:
        """With each run cut at the ends of the lines."""
        start, label = self.runs
        line_starts = np.arange(0, start[-1] + 1, self.shape[-1])
        cuts = line_starts[start.take(start.searchsorted(line_starts)) != line_starts]
        places = start.searchsorted(cuts)
        starts = np.insert(start.astype(np.int64), places, cuts)
        return Runs(
            starts, np.insert(label, places, label[places - 1]), starts.searchsorted(line_starts), self.shape[-1]
        )


HostLabels: TypeAlias = np.ndarray | LabelRuns  # dense labels stay pixels


def painted(labels: HostLabels) -> np.ndarray:
    return labels.pixels() if isinstance(labels, LabelRuns) else labels


def planes_of(labels: HostLabels) -> Iterable[HostLabels]:
    """Each slice of a volume, or the one picture."""
    if len(labels.shape) == 2:
        return [labels]
    return labels.planes() if isinstance(labels, LabelRuns) else labels


def most_runs(pixels: int) -> int:
    """Labels with more are dense."""
    return max(pixels // SHORTEST_MEAN_RUN, _ALWAYS_FEW)


def find_runs(labels: np.ndarray, most: int | None = None) -> FlatRuns:
    """Of contiguous `int32` labels. Once it has found more than `most` it gives up, and the last run is wrong."""
    return FlatRuns(*_find_runs(flat(labels), labels.size if most is None else most))


@inline
def _uniform(labels: np.ndarray, at: int, label: int) -> bool:
    differences = np.int32(0)
    for offset in range(_BLOCK):
        differences = np.int32(differences | (labels[np.uint64(at + offset)] ^ label))
    return bool(differences == 0)


@jit
def _find_runs(labels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.empty(most + _BLOCK + 2, np.int32)  # only the pages that get written take memory
    starts[0] = 0
    label = labels[0]
    count = 1
    at = 0
    while at < labels.size and count <= most:
        end = min(at + _BLOCK, labels.size)
        if end == labels.size or not _uniform(labels, at, label):
            for pixel in range(at, end):
                starts[np.uint64(count)] = pixel
                count += labels[np.uint64(pixel)] != label
                label = labels[np.uint64(pixel)]
        at = end
    starts[count] = labels.size
    found = np.empty(count, np.int32)
    for run in range(count):
        found[run] = labels[np.uint64(starts[run])]
    return starts[: count + 1], found
