"""Keep a bounded number of files under way, and hand over their outcomes as they come."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from gpuseg import backends, threads
from gpuseg.errors import BackendError
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.turns import Turns
from gpuseg.jobs.work import failure, process
from gpuseg.streaming import GPU_WORKERS

Listener = Callable[[Outcome], None]


def run_here(job: Job, items: Sequence[Item], workers: int | None, heard: Listener) -> None:
    """Run the job on this process's threads. If it is interrupted, files that are being written are completed."""
    cores = workers or threads.cores()
    side_by_side, most_on_gpu = max(min(cores, len(items)), 1), GPU_WORKERS[1]
    # Every core can decode for a GPU, but one file on it for each core would only fill its memory.
    crowded = side_by_side > most_on_gpu and job.task.backend != "cpu" and backends.status().usable
    turns = Turns(cores, side_by_side, most_on_gpu if crowded else None)
    if len(items) == 1:  # on the main thread, an interrupt need not wait for the file
        if outcome := process(job, items[0], turns):
            heard(outcome)
        return
    feeder = Feeder(heard)
    with ThreadPoolExecutor(turns.in_hand, thread_name_prefix="gpuseg-job") as pool:
        try:
            feeder.feed(items, lambda item: pool.submit(process, job, item, turns), 2 * turns.in_hand)
        finally:
            turns.stopping.set()
            feeder.drain()


def require_backend(choice: str) -> None:
    """Fail before the first file, not at every one."""
    if choice == "cuda" and not (status := backends.status()).usable:
        raise BackendError(f"--backend cuda cannot run: {status.reason}")


class Feeder:
    """Submits files as others finish, to a thread pool or to Dask, whose futures are alike in what is used here."""

    def __init__(self, heard: Listener) -> None:
        self._heard = heard
        self._pending: dict[Any, Item] = {}
        self._finished: SimpleQueue[Future[Outcome | None]] = SimpleQueue()

    def feed(self, items: Iterable[Item], submit: Callable[[Item], Any], window: int) -> None:
        """Returns early, with files still under way, once the disk is full."""
        for item in items:
            if len(self._pending) == window and not self._collect(self._finished.get()):
                return
            future = submit(item)
            self._pending[future] = item
            future.add_done_callback(self._finished.put)
        while self._pending and self._collect(self._finished.get()):
            pass

    def drain(self) -> None:
        for future in list(self._pending):
            self._collect(future)

    def _collect(self, future: Future[Outcome | None]) -> bool:
        item = self._pending.pop(future)
        try:
            outcome = future.result()
        except CancelledError:
            raise  # the whole cluster is gone
        except Exception as error:  # the file's worker died, time after time
            outcome = failure(item, error)
        if outcome is not None:
            self._heard(outcome)
        return outcome is None or not outcome.disk_full
