"""Run the tasks of slabs on this process's threads, or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import Backlog, ahead

Result = TypeVar("Result")


class Workers(NamedTuple):
    slots: int  # how many tasks run at once
    client: Any = None  # Dask's
    context: Callable[[], AbstractContextManager] = nullcontext  # what each local thread works in, such as a device

    def map(self, tasks: Iterable[partial[Result]]) -> Generator[Result, None, None]:
        """Each task's result, in order. On a cluster, a task's first argument may be a Dask task."""
        if self.client is None:
            share = threads.allowed() // self.slots
            return ahead(partial(_run, share, self.context), tasks, self.slots)
        return self._on_cluster(tasks)

    def local(self) -> "Workers":
        return Workers(min(self.slots, threads.allowed()), None, self.context)

    def _on_cluster(self, tasks: Iterable[partial[Result]]) -> Generator[Result, None, None]:
        """The scheduler gives the task of a worker that dies to another."""
        from dask import delayed

        # Tasks wait at the workers only if the memory allows all of those to work at once.
        window = self.slots * (2 if self.slots >= sum(self.client.nthreads().values()) else 1)
        backlog = Backlog[Result]()
        try:
            for task in tasks:
                first, *others = task.args
                lazy = hasattr(first, "__dask_graph__")
                call = partial(_finish, task.func, others) if lazy else partial(_run, 1, nullcontext, task)
                name = f"{task.func.__name__}-{os.urandom(16).hex()}"  # as the dashboard shows it
                backlog.add(self.client.compute(delayed(call, pure=False)(*[first] * lazy, dask_key_name=name)))
                yield from (future.result() for future in backlog.due(window - 1))
            yield from (future.result() for future in backlog.due())
        finally:
            for future in backlog.due():
                future.cancel()


def _run(share: int, context: Callable[[], AbstractContextManager], task: Callable[[], Result]) -> Result:
    with threads.limit(share), context():
        return task()


def _finish(work: Callable[..., Result], others: list[Any], first: Any) -> Result:
    return _run(1, nullcontext, partial(work, first, *others))


def current_client() -> Any:
    """Dask's, or None."""
    try:
        return sys.modules["distributed"].Client.current()
    except (KeyError, ValueError):
        return None


def cluster_size(client: Any) -> tuple[int, int]:
    """How many tasks the cluster runs at once, and the memory that they have together, or 0 if it is not stated."""
    client.wait_for_workers(1)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    slots = sum(worker["nthreads"] for worker in workers)
    return slots, slots * min((worker["memory_limit"] or 0) // worker["nthreads"] for worker in workers) // 2
