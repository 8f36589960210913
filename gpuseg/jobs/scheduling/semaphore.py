"""A weighted semaphore, from which a thread takes several permits at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WeightedSemaphore:
    """Serves threads in the order of asking, so that a large request is not starved by small ones."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._free = threading.Semaphore(count)
        self._queue = threading.Lock()

    @contextmanager
    def take(self, count: int) -> Iterator[None]:
        """Asking for more than there are takes them all."""
        count = min(count, self._count)
        with self._queue:
            for _ in range(count):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(count)
