"""Write labels without loss, in the format and at the position of the picture that they belong to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuseg.data.flat_runs import HostLabels, LabelRuns
from gpuseg.data.geometry import Geometry
from gpuseg.io import atomic
from gpuseg.io.labels import nifti, ome_zarr, tiff
from gpuseg.io.labels.slabs import LabelStack, Sink

__all__ = ["LabelsWriter", "labels_suffix", "labels_writer", "write_labels", "writer_bytes"]


def _format(geometry: Geometry | None) -> Any:
    if geometry and geometry.nifti:
        return nifti
    return ome_zarr if geometry and geometry.ome_zarr else tiff


def labels_suffix(geometry: Geometry | None) -> str:
    """How the name of a label file should end. An OME-Zarr is a folder."""
    return _format(geometry).SUFFIX


def writer_bytes(shape: tuple[int, ...], geometry: Geometry | None = None) -> int:
    """The memory that a `labels_writer` holds beside the slab that it is given: a row of tiles at each size."""
    return _format(geometry).held_bytes(shape)


class LabelsWriter:
    """Takes labels slab by slab: whole rows of a picture or whole slices of a volume, in order, time after time."""

    def __init__(self, stack: LabelStack, sink: Sink) -> None:
        self._shape = stack.shape
        self._dtype = stack.dtype
        self._sink = sink
        self._total = stack.times * stack.shape[0]
        self._done = 0

    def write(self, slab: HostLabels) -> None:
        """The caller may reuse `slab` afterwards. Runs must make up a whole time point."""
        shape = self._shape
        start = self._done % self._shape[0]
        if slab.shape[1:] != shape[1:] or start + slab.shape[0] > shape[0] or self._done >= self._total:
            raise ValueError(f"a slab of shape {slab.shape} does not fit at row {start} of labels of shape {shape}")
        self._sink(slab if isinstance(slab, LabelRuns) else np.asarray(slab, self._dtype), start)
        self._done += slab.shape[0]

    def check_complete(self) -> None:
        if self._done < self._total:
            raise ValueError(f"only {self._done} of the labels' {self._total} rows were written")


@contextmanager
def labels_writer(
    path: Path,
    shape: tuple[int, ...],
    times: int = 1,
    geometry: Geometry | None = None,
    dtype: DTypeLike = np.int32,
    *,
    pyramid: bool = False,
) -> Iterator[LabelsWriter]:
    """Give a writer for `times` label pictures or volumes of `shape`. They appear at `path` whole, or not at all.

    The file has the axes TZYX, less T and Z where there is only one step. `geometry` decides its format and its
    position. Pictures other than labels may have another `dtype`. A large TIFF gets tiles and overviews, and `pyramid`
    asks for them in one that would be small enough to do without.
    """
    stack = LabelStack(times, tuple(shape), np.dtype(dtype), geometry or Geometry(), pyramid)
    if not times * prod(shape):
        raise ValueError("there are no labels to write")
    with atomic.writing(path) as temporary, _format(geometry).writing(temporary, stack) as sink:
        writer = LabelsWriter(stack, sink)
        yield writer
        writer.check_complete()


def write_labels(
    path: Path,
    frames: Iterable[HostLabels],
    shape: tuple[int, ...],
    times: int = 1,
    geometry: Geometry | None = None,
    dtype: DTypeLike = np.int32,
) -> None:
    """Write whole time points through a `labels_writer`, holding one at a time."""
    with labels_writer(path, shape, times, geometry, dtype) as writer:
        for frame in frames:
            writer.write(frame)
