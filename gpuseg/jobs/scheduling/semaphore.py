"""Wait for a share of something that threads have in common."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Places:
    """A semaphore from which a thread takes several places at once, in the order of asking."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._free, self._queue = threading.Semaphore(count), threading.Lock()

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
