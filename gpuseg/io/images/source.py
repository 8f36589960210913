"""One time point of a file, for threads and processes that each read some of its rows."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.frame import Frame


class Readable(Protocol):
    def read(self, time: int, start: int, stop: int) -> Frame: ...


@dataclass(frozen=True)
class Opener:
    """How to open a file again, in any process."""

    path: Path
    stamp: tuple[int, int]
    open: Callable[[], AbstractContextManager[Readable]] = field(compare=False)
    token: bytes = field(default_factory=lambda: os.urandom(16))  # no two openings of a path share their readers


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, 0 if buckets.holds(path) else status.st_mtime_ns  # fetching a part writes to it


class _Readers:
    """Open copies of one file. Each is lent to one thread at a time, since neither GDAL nor tifffile shares one."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._idle: list[Readable] = []
        self._lock = threading.Lock()
        self._open = ExitStack()
        self._process = os.getpid()
        weakref.finalize(self, self._open.close)

    def __reduce__(self) -> tuple[Callable[[Opener], "_Readers"], tuple[Opener]]:
        return _shared_readers, (self._opener,)

    def read(self, time: int, start: int, stop: int) -> Frame:
        if stamp(self._opener.path) != self._opener.stamp:
            raise InputError("the file changed while it was being read")
        with self._lock:
            if self._process != os.getpid():  # a forked child would share its parent's positions in the files
                self._process = os.getpid()
                self._idle = []
            reader = self._idle.pop() if self._idle else self._open.enter_context(self._opener.open())
        try:
            return reader.read(time, start, stop)
        finally:
            self._idle.append(reader)

    def close(self) -> None:
        with self._lock:
            self._idle.clear()
            self._open.close()


@lru_cache(maxsize=2)
def _shared_readers(opener: Opener) -> _Readers:
    """A worker unpickles a source for every slab, and opening a mosaic can take longer than reading one."""
    return _Readers(opener)


class ImageSource:
    """Rows of a picture, or slices of a volume, with exactly the values and the mask that a whole read gives.

    It can be pickled, since it opens its file by path, and several threads may read at once.

    Attributes
    ----------
    shape : tuple of int
        (Y, X) or (Z, Y, X).
    channels : int
    dtype : numpy.dtype
    rgb : bool
    chunk_height : int
        How many rows or slices the file stores together. A read that starts or stops between two multiples of it
        decodes more than it returns.
    """

    def __init__(
        self,
        opener: Opener,
        time: int,
        shape: tuple[int, ...],
        channels: int,
        dtype: np.dtype,
        rgb: bool,
        chunk_height: int,
    ) -> None:
        self._readers = _Readers(opener)
        self._time = time
        self.shape = shape
        self.channels = channels
        self.dtype = dtype
        self.rgb = rgb
        self.chunk_height = chunk_height

    def at(self, time: int) -> "ImageSource":
        """Another time point, which shares this one's open files."""
        other = copy(self)
        other._time = time
        return other

    def read(self, start: int, stop: int) -> Frame:
        """Rows `start` to `stop`, which may lie past the end. The mask is None if it hides nothing in these rows."""
        return self._readers.read(self._time, start, stop)

    def close(self) -> None:
        """Close the file now, and not when the source is collected. A later read opens it again."""
        self._readers.close()
