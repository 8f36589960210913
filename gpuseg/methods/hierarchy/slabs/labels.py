"""Keep the labels of a picture in slabs on disk, number them in raster order, and read them back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.backends.cpu import adjacency
from gpuseg.backends.cpu.painting import look_up
from gpuseg.inputs.sources import Destination
from gpuseg.methods.hierarchy.slabs.passes import Passes
from gpuseg.methods.hierarchy.slabs.rasters import Raster, Stored
from gpuseg.methods.srm.slabs.layout import Span


@dataclass(frozen=True)
class SlabLabels:
    """Labels that can be read a slab at a time, while the scratch files last."""

    passes: Passes
    read: Callable[[int, int], np.ndarray]  # some rows, with the axes z, y and x
    count: int

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return self.passes.zeros(shape, dtype)

    def slabs(self, read_pixels: Callable[[int, int], Any]) -> Iterator[tuple[int, np.ndarray, Any]]:
        """In order: each slab's first row, its labels, and its rows of `read_pixels(start, stop)`, or None."""
        passes = self.passes.on_this_machine()
        height = max(span.stop - span.start for span in passes.spans)
        read = passes.map("painting", lambda span: read_pixels(span.start, span.stop), passes.reading_spans)
        for pixels, span in zip(read, passes.reading_spans, strict=True):
            for start in range(span.start, span.stop, height):
                stop = min(start + height, span.stop)
                own = None if pixels is None else pixels[start - span.start : stop - span.start]
                yield start, self.read(start, stop), own

    def write(self, out: Destination) -> None:
        out.check_holds(self.count)
        for start, labels, _ in self.slabs(lambda *_: None):
            out.write(start, labels)


def localised(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A slab's labels as 1..n in raster order, so that its tables are small; and what each of 0..n stands for."""
    local, count = adjacency.renumber(labels.view(np.uint32), labels != 0)
    names = np.zeros(count + 1, np.int32)
    names[local.ravel()] = labels.ravel()
    return local, names


def in_raster_order(
    passes: Passes, phase: str, step: Callable[[Span], np.ndarray], spans: Sequence[Span], count: int
) -> tuple[Raster, np.ndarray]:
    """Store the labels 1..`count` that `step` gives on this machine. Also the table that puts them in raster order."""
    ranks = np.zeros(count + 1, np.int32)
    slabs = []
    ranked = 0
    for slab, names in passes.on_this_machine().map(phase, _store_labels, spans, step, passes.folder):
        fresh = names[ranks[names] == 0]
        ranks[fresh] = np.arange(ranked + 1, ranked + 1 + len(fresh))
        ranked += len(fresh)
        slabs.append(slab)
    return Raster.of(passes.axis, slabs), ranks


def renamed(read: Callable[[int, int], np.ndarray], table: np.ndarray) -> Callable[[int, int], np.ndarray]:
    return lambda start, stop: look_up(read(start, stop), table)


def _store_labels(span: Span, step: Callable[[Span], np.ndarray], folder: Path) -> tuple[Stored, np.ndarray]:
    labels = np.ascontiguousarray(step(span))
    pixels = labels.ravel()
    run_labels = pixels[np.append(True, pixels[1:] != pixels[:-1])]
    return Stored.of(labels, folder), localised(run_labels)[1][1:]
