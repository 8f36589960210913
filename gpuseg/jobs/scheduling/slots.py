"""Limit how many files one process holds in memory at once, and how many of them compute."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuseg.jobs.scheduling.budget import Budget
from gpuseg.jobs.scheduling.semaphore import WeightedSemaphore
from gpuseg.runtime import threads

_PIXELS_PER_CORE = 1 << 24  # a larger picture takes several slots, so that huge ones are not held side by side
_SPARE = 1  # a file beyond those computing, which takes the core of one that waits for its disk


class Stopped(Exception):
    """The job is ending, and this file is left for the next run."""


class Slots:
    """`cores` cores, shared by `side_by_side` files, of which at most `most_computing` are between read and write."""

    def __init__(
        self, cores: int, side_by_side: int, most_computing: int | None = None, budget: Budget | None = None
    ) -> None:
        self.budget = budget or Budget()
        self._cores = cores
        self._side_by_side = side_by_side
        self.in_flight = side_by_side + _SPARE
        self._holding = WeightedSemaphore(self.in_flight)
        self._computing = WeightedSemaphore(min(side_by_side, most_computing or side_by_side))
        self.stopping = threading.Event()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Hold slots for a picture, from before it is decoded until its outputs are written."""
        cores = self._cores * min(self._slots_for(pixels), self._side_by_side) // self._side_by_side
        with self._holding.take(self._slots_for(pixels)), threads.limit(cores):
            self.check()
            yield

    @contextmanager
    def computing(self, pixels: int) -> Iterator[None]:
        with self._computing.take(self._slots_for(pixels)):
            self.check()
            yield

    def check(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    @staticmethod
    def _slots_for(pixels: int) -> int:
        return -(-pixels // _PIXELS_PER_CORE)
