"""Share the cores and the memory among the files that one process has in hand."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuseg.jobs.scheduling.budget import Room
from gpuseg.jobs.scheduling.semaphore import Places
from gpuseg.runtime import threads

_PIXELS_PER_CORE = 1 << 24  # a larger picture takes the place of several, so that huge ones are not held side by side
_SPARE = 2  # files beyond those computing: one being read, and one being written


class Stopped(Exception):
    """The job is ending, and this file is left for the next run."""


class Turns:
    """`cores` cores, shared by `side_by_side` files, of which at most `most_computing` are between read and write."""

    def __init__(
        self, cores: int, side_by_side: int, most_computing: int | None = None, room: Room | None = None
    ) -> None:
        self.room = room or Room()
        self._cores, self._side_by_side = cores, side_by_side
        self.in_hand = side_by_side + _SPARE
        self._holding = Places(self.in_hand)
        self._computing = Places(min(side_by_side, most_computing or side_by_side))
        self.stopping = threading.Event()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Room for a picture, from before it is decoded until its outputs are written."""
        cores = self._cores * min(self._places(pixels), self._side_by_side) // self._side_by_side
        with self._holding.take(self._places(pixels)), threads.limit(cores):
            self.check()
            yield

    @contextmanager
    def computing(self, pixels: int) -> Iterator[None]:
        with self._computing.take(self._places(pixels)):
            self.check()
            yield

    def check(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    @staticmethod
    def _places(pixels: int) -> int:
        return -(-pixels // _PIXELS_PER_CORE)
