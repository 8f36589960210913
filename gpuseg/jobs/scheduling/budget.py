"""The memory, the scratch folder and the cluster that a job's files share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuseg.jobs.scheduling.semaphore import WeightedSemaphore
from gpuseg.runtime import memory as host_memory

SHARES = 256  # in which the budget is dealt out


class HandedBack(Exception):
    """A worker hands this picture back, so that all the workers share its slabs."""


@dataclass
class Budget:
    """What a job may use besides the cores, and where it reports its progress."""

    stated_memory: int | None = None  # bytes, from --memory
    scratch: Path | None = None
    progress: Callable[[str, str, float], None] = lambda _file, _phase, _done: None
    frame_progress: Callable[[str, int, int | None], None] = lambda _clip, _done, _total: None
    client: Any = None  # Dask's, where the cluster is to share each picture
    handed_back_from: float | None = None  # on a cluster's worker: pixels; one that does not fit goes back too
    limit: int | None = None  # bytes that a worker may have, if none are given
    _shares: WeightedSemaphore = field(default_factory=lambda: WeightedSemaphore(SHARES))

    @cached_property
    def memory(self) -> int:
        """Bytes: those stated, or else those that were free when it first mattered."""
        return self.stated_memory or min(host_memory.available(), self.limit or 1 << 62)

    def reserve(self, size: int) -> AbstractContextManager[None]:
        """Wait until so many bytes of the budget are free, or all of it if that is less."""
        if self.stated_memory is None and size <= host_memory.ALWAYS_FREE:
            return nullcontext()
        return self._shares.take(-(-SHARES * size // max(self.memory, 1)))
