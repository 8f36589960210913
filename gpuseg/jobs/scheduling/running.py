"""Run a job's files on this process's threads, a bounded number at a time, and report each outcome as it comes."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any

from gpuseg import backends
from gpuseg.errors import BackendError
from gpuseg.io import buckets
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.processing import failure, process
from gpuseg.jobs.scheduling.budget import Budget, HandedBack
from gpuseg.jobs.scheduling.slots import Slots
from gpuseg.methods.video.frames import GPU_WORKERS
from gpuseg.runtime import memory, threads
from gpuseg.runtime.jit import generic_code
from gpuseg.runtime.pipeline import Backlog
from gpuseg.runtime.pool import Pool

Listener = Callable[[Outcome], None]

_MOST_IN_TRANSIT = 32
_BYTES_IN_TRANSIT = 1 << 29


def run_here(
    job: Job, items: Sequence[Item], workers: int | None, on_outcome: Listener, budget: Budget | None = None
) -> None:
    """Run the job on this process's threads.

    If it is interrupted, files that are being written are completed,
    unless the process reaches its deadline first.
    """
    with generic_code.expecting(len(items)):
        _run_on_threads(job, items, workers, on_outcome, budget)


def _run_on_threads(
    job: Job, items: Sequence[Item], workers: int | None, on_outcome: Listener, budget: Budget | None
) -> None:
    cores = workers or threads.cores()
    side_by_side = max(min(cores, len(items)), 1)
    slots = Slots(cores, side_by_side, most_computing(job.task.backend, side_by_side), budget)
    if len(items) == 1:  # on the main thread, an interrupt need not wait for the file
        if outcome := process(job, items[0], slots):
            on_outcome(outcome)
        return
    if slots.budget.stated_memory is None:
        memory.keep_freed_pages()
    feeder = Feeder(on_outcome)
    in_flight = slots.in_flight + _in_transit(items)
    with Pool(in_flight, "gpuseg-job") as pool:
        try:
            feeder.feed(items, lambda item: pool.submit(process, job, item, slots), 2 * in_flight)
        finally:
            slots.stopping.set()
            feeder.drain()


def _in_transit(items: Sequence[Item]) -> int:
    """How many more files may be on their way from or to a bucket. They hold no slot, but take space on the disk."""
    if not buckets.is_in_use():
        return 0
    largest = max((buckets.size_of(Path(item.source)) for item in items), default=0)
    return min(_MOST_IN_TRANSIT, _BYTES_IN_TRANSIT // max(largest, 1))


def most_computing(backend: str, side_by_side: int) -> int:
    """Every core can decode for a GPU, but one file on it for each core would only fill its memory."""
    too_many = side_by_side > GPU_WORKERS[1] and backend != "cpu" and backends.status().usable
    return GPU_WORKERS[1] if too_many else side_by_side


def require_backend(choice: str) -> None:
    """Fail before the first file, not at every one."""
    if choice == "cuda" and not (status := backends.status()).usable:
        raise BackendError(f"--backend cuda cannot run: {status.reason}")


class Feeder:
    """Submits files as others finish, to a thread pool or to Dask, whose futures are alike in what is used here."""

    def __init__(self, on_outcome: Listener) -> None:
        self._on_outcome = on_outcome
        self._backlog = Backlog[Outcome | HandedBack | None](in_order=False)
        self._items: dict[Any, Item] = {}
        self.handed_back: list[Item] = []

    def feed(self, items: Iterable[Item], submit: Callable[[Item], Any], window: int) -> None:
        """Returns early, with files still under way, once the disk is full or a bucket is out of reach."""
        for item in items:
            if not all(map(self._collect, self._backlog.due(window - 1))):
                return
            future = submit(item)
            self._items[future] = item
            self._backlog.add(future)
        all(map(self._collect, self._backlog.due()))

    def drain(self) -> None:
        for future in list(self._items):
            self._collect(future)

    def _collect(self, future: Future[Outcome | HandedBack | None]) -> bool:
        item = self._items.pop(future)
        try:
            outcome = future.result()
        except CancelledError:
            raise  # the whole cluster is gone
        except Exception as error:  # the file's worker died, time after time
            outcome = failure(item, error)
        if isinstance(outcome, HandedBack):
            self.handed_back.append(item)
            return True
        if outcome is not None:
            self._on_outcome(outcome)
        return outcome is None or not outcome.ends_job
