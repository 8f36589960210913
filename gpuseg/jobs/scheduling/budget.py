"""The memory, the scratch folder and the cluster that a job's files share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuseg.jobs.scheduling.semaphore import Places
from gpuseg.runtime import memory

SHARES = 256  # in which the budget is dealt out


class ForTheCluster(Exception):
    """A worker hands this picture back, so that all the workers share its slabs."""


@dataclass
class Room:
    stated: int | None = None  # bytes, from --memory
    scratch: Path | None = None
    progress: Callable[[str, str, float], None] = lambda _file, _phase, _done: None
    client: Any = None  # Dask's, where the cluster is to share each picture
    handed_back_from: float | None = None  # on a cluster's worker: pixels; one that does not fit goes back too
    limit: int | None = None  # bytes that a worker may have, if none are stated
    _shares: Places = field(default_factory=lambda: Places(SHARES))

    @cached_property
    def budget(self) -> int:
        """Without a stated one, what was free when it first mattered."""
        return self.stated or min(memory.available(), self.limit or 1 << 62)

    def taking(self, size: int) -> AbstractContextManager[None]:
        """Wait until so many bytes of the budget are free, or all of it if that is less."""
        if self.stated is None and size <= memory.ALWAYS_FREE:
            return nullcontext()
        return self._shares.take(-(-SHARES * size // max(self.budget, 1)))
