"""Keep one time point's labels in a scratch file, as runs, until their number is known."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.runs import run_starts
from gpuseg.runtime.memory import Tables


class Spool:
    """Once it is filled, it is `Labelled`. `progress` hears of each slab that comes or goes."""

    def __init__(
        self, shape: tuple[int, ...], folder: Path, tables: Tables, progress: Callable[[str, float], None]
    ) -> None:
        self.count = 0
        self._shape = shape
        self._tables = tables
        self._progress = progress
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def fill(self, slabs: Iterable[np.ndarray]) -> None:
        rows = 0
        self._progress("finding objects", 0)
        for slab in slabs:
            starts = run_starts(slab.reshape(len(slab), -1), np)
            labels = slab.ravel()[starts]
            np.save(self._file, labels)
            np.save(self._file, np.diff(starts, append=slab.size).astype(np.uint32))
            self.count = max(self.count, int(labels.max()))
            rows += len(slab)
            self._progress("finding objects", rows / self._shape[0])

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return self._tables.on_disk(math.prod(shape), dtype).reshape(shape)

    def slabs(self, also: Callable[[int, int], Any]) -> Iterator[tuple[int, np.ndarray, Any]]:
        """In order: each slab's first row, its labels, and `also(start, stop)`."""
        self._file.seek(0)
        start = 0
        while start < self._shape[0]:
            self._progress("writing", start / self._shape[0])
            labels = np.load(self._file)
            lengths = np.load(self._file)
            slab = labels.repeat(lengths).reshape(-1, *self._shape[1:])
            yield start, slab, also(start, start + len(slab))
            start += len(slab)
            self._tables.trim()

    def close(self) -> None:
        self._file.close()
