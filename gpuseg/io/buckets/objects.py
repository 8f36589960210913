"""One object, and the sparse local file that stands for it and is filled as it is read."""

import io
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from gpuseg.io.buckets.store import Store, Version
from gpuseg.runtime.pool import Pool

Each = TypeVar("Each")

BLOCK_BYTES = 1 << 16
_BLOCKS_IN_A_REQUEST = 128
_REQUESTS_AT_ONCE = 16


def at_once(request: Callable[[Each], object], items: Sequence[Each]) -> None:
    """Requests mostly wait, so they overlap however few the cores are."""
    if len(items) == 1:
        request(items[0])
    elif items:
        with Pool(_REQUESTS_AT_ONCE, "gpuseg-bucket") as pool:
            list(pool.map(request, items))


class StoredObject:
    """Every range is of one version, so an object that is replaced meanwhile is never read as a mixture."""

    __slots__ = ("_blocks", "_lock", "failure", "is_current", "is_kept", "key", "mark", "path", "store", "version")

    def __init__(self, store: Store, key: str, version: Version, path: str) -> None:
        self.store = store
        self.key = key
        self.version = version
        self.path = path
        self.mark: str | None = None  # known after `refresh`
        self.is_current = False  # whether `refresh` has filled the file
        self.is_kept = False  # since other inputs may be reading it
        self.failure: Exception | None = None  # that a library was not told of
        self._blocks: set[int] = set()
        self._lock = threading.Lock()

    def empty(self) -> None:
        """Leave a file of the object's size that takes no space."""
        with self._lock:
            if not self.is_kept:
                with open(self.path, "wb", buffering=0) as file:  # noqa: PTH123
                    file.truncate(self.version.size)
                self._blocks = set()
                self.is_current = False

    def keep(self) -> None:
        with self._lock:
            self.is_kept = True

    @property
    def takes_space(self) -> bool:
        return bool(self._blocks)

    def has(self, start: int, stop: int) -> bool:
        return self._blocks.issuperset(self._blocks_of(start, stop))

    def fetch(self, start: int = 0, stop: int | None = None) -> None:
        with self._lock:
            missing = [block for block in self._blocks_of(start, stop) if block not in self._blocks]
            runs = groupby(enumerate(missing), lambda pair: (pair[1] - pair[0], pair[0] // _BLOCKS_IN_A_REQUEST))
            at_once(self._fetch_run, [[block for _, block in run] for _, run in runs])

    def refresh(self) -> None:
        """Take the version that is there now, whole. It is for results, which another run may have replaced."""
        with self._lock:
            if not self.is_current:
                self.version, self.mark = self.store.download(self.key, Path(self.path))
                self._blocks = set(self._blocks_of(0, None))
                self.is_current = True

    def _blocks_of(self, start: int, stop: int | None) -> range:
        end = self.version.size if stop is None else min(stop, self.version.size)
        return range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES)) if start < end else range(0)

    def _fetch_run(self, blocks: list[int]) -> None:
        start = blocks[0] * BLOCK_BYTES
        stop = min((blocks[-1] + 1) * BLOCK_BYTES, self.version.size)
        content = self.store.read(self.key, self.version, start, stop)
        with open(self.path, "r+b") as file:  # noqa: PTH123
            file.seek(start)
            file.write(content)
        self._blocks.update(blocks)


class RangeReader(io.RawIOBase):
    """Fetches what is read, and further ahead the longer that reading goes straight on.

    With `defers_faults`, a failed read gives nothing and sets the object's `failure`. That is for a library which
    would print the exception and go on.
    """

    def __init__(self, stored: StoredObject, defers_faults: bool = False) -> None:
        self._stored = stored
        self._defers_faults = defers_faults
        self._file = io.FileIO(stored.path)
        self._ahead = 0
        self._fetched_to = 0

    def readinto(self, buffer: Any) -> int:
        start = self._file.tell()
        stop = start + memoryview(buffer).nbytes
        if not self._stored.has(start, stop):
            goes_on = self._fetched_to and start - BLOCK_BYTES <= self._fetched_to <= stop
            self._ahead = min(2 * self._ahead + BLOCK_BYTES, 4 * _BLOCKS_IN_A_REQUEST * BLOCK_BYTES) if goes_on else 0
            self._fetched_to = stop + self._ahead
            try:
                self._stored.fetch(start, self._fetched_to)
            except Exception as error:
                if not self._defers_faults:
                    raise
                self._stored.failure = error
                return 0
        return self._file.readinto(buffer) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        with suppress(AttributeError):  # the file never opened
            self._file.close()
        super().close()
