"""Run a job's files on a Dask cluster. Only paths travel, so every worker must see the same files at the same paths."""

import logging
import math
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import fields, is_dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.errors import InputError
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.outputs.receipts import version_in
from gpuseg.jobs.processing import process
from gpuseg.jobs.scheduling.budget import Budget, HandedBack
from gpuseg.jobs.scheduling.running import Feeder, Listener, most_computing, require_backend
from gpuseg.jobs.scheduling.slots import Slots
from gpuseg.runtime import threads

try:
    from distributed import Client, get_worker
    from distributed.client import ClosedClientError
except ModuleNotFoundError as error:
    raise InputError("--scheduler needs Dask: install gpuseg with its extra `cluster`") from error

_WINDOW = 2048  # files submitted ahead: more than a cluster has threads, and too few to weigh on the scheduler
SHARED_FROM = 1 << 25  # pixels: where workers would idle, they share the slabs of a picture this large
_LOADED_VERSION = version("gpuseg")  # a worker keeps its code when the package is upgraded under it
_making_slots = threading.Lock()


class Share(NamedTuple):
    """A worker's part of the job's budget."""

    memory: int | None
    scratch: Path | None
    handed_back_from: float


def run_on_cluster(
    job: Job, items: Sequence[Item], address: str, on_outcome: Listener, budget: Budget | None = None
) -> None:
    """The scheduler hands the files of a worker that dies to another."""
    for name in ("distributed", "distributed.client"):  # each fault that matters arrives as an exception
        logging.getLogger(name).setLevel(logging.CRITICAL)
    job = _with_absolute_paths(job)
    try:
        client = Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r} ({error})") from error
    with client:
        try:
            _run(client, job, items, on_outcome, budget or Budget())
        except (CancelledError, ClosedClientError) as error:
            raise ConnectionError(f"the scheduler at {address} is gone; --resume will finish the job") from error


def _run(client: Client, job: Job, items: Sequence[Item], on_outcome: Listener, budget: Budget) -> None:
    if not client.nthreads():
        warnings.warn("waiting for a worker to join the cluster", stacklevel=1)
    client.submit(require_backend, job.task.backend, pure=False).result()
    workers = len(client.nthreads())
    memory = budget.stated_memory and budget.stated_memory // workers
    share = Share(memory, _with_absolute_paths(budget.scratch), SHARED_FROM if len(items) < workers else math.inf)
    feeder = Feeder(on_outcome)
    feeder.feed(map(_absolute, items), lambda item: client.submit(segment_file, job, item, share, pure=False), _WINDOW)
    slots = Slots(threads.cores(), 1, budget=replace(budget, client=client))
    for item in feeder.handed_back:
        if outcome := process(job, item, slots):
            on_outcome(outcome)
            if outcome.ends_job:
                return


def _with_absolute_paths(value: Any) -> Any:
    """A worker has its own working folder."""
    if isinstance(value, Path):
        return value.absolute()
    if type(value) is tuple:
        return tuple(map(_with_absolute_paths, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{it.name: _with_absolute_paths(getattr(value, it.name)) for it in fields(value)})
    return value


def _absolute(item: Item) -> Item:
    def absolute(path: str) -> str:
        return str(Path(path).absolute())

    markers = item.markers and absolute(item.markers)
    bands = tuple(map(absolute, item.bands))
    return replace(item, source=absolute(item.source), stem=absolute(item.stem), markers=markers, bands=bands)


def segment_file(job: Job, item: Item, share: Share) -> Outcome | HandedBack | None:
    if (wanted := version_in(job.recipe)) != _LOADED_VERSION:  # its labels would pass for those of the job's version
        raise InputError(f"a worker runs gpuseg {_LOADED_VERSION}, and the command {wanted}; restart or update it")
    worker = get_worker()
    side_by_side = worker.state.nthreads
    limit = worker.memory_manager.memory_limit
    with _making_slots:  # the first files arrive together, and must get the same
        slots = _slots(side_by_side, most_computing(job.task.backend, side_by_side), share, limit)
    try:
        return process(job, item, slots)
    except HandedBack:  # raised, it would be logged as a failure
        return HandedBack()


@cache
def _slots(side_by_side: int, computing: int, share: Share, limit: int | None) -> Slots:
    budget = Budget(share.memory, share.scratch, handed_back_from=share.handed_back_from, limit=limit and limit // 2)
    return Slots(threads.cores(), side_by_side, computing, budget)
