"""Run a job's files on a Dask cluster. Only paths travel, so every worker must see the same files at the same paths."""

import logging
import warnings
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.running import Feeder, Listener, require_backend
from gpuseg.jobs.turns import Turns
from gpuseg.jobs.work import process
from gpuseg.runtime import threads

try:
    from distributed import Client, get_worker
    from distributed.client import ClosedClientError
except ModuleNotFoundError as error:
    raise InputError("--scheduler needs Dask: install gpuseg with its extra `cluster`") from error

_WINDOW = 2048  # files submitted ahead: more than a cluster has threads, and too few to weigh on the scheduler


def run_on_cluster(job: Job, items: Sequence[Item], address: str, heard: Listener) -> None:
    """The scheduler hands the files of a worker that dies to another."""
    for name in ("distributed", "distributed.client"):  # each fault that matters arrives as an exception
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if job.reading.mask:
        job = replace(job, reading=replace(job.reading, mask=job.reading.mask.absolute()))
    try:
        client = Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r} ({error})") from error
    with client:
        try:
            _run(client, job, items, heard)
        except (CancelledError, ClosedClientError) as error:
            raise ConnectionError(f"the scheduler at {address} is gone; --resume will finish the job") from error


def _run(client: Client, job: Job, items: Sequence[Item], heard: Listener) -> None:
    if not client.nthreads():
        warnings.warn("waiting for a worker to join the cluster", stacklevel=1)
    client.submit(require_backend, job.task.backend, pure=False).result()
    Feeder(heard).feed(map(_absolute, items), lambda item: client.submit(segment_file, job, item, pure=False), _WINDOW)


def _absolute(item: Item) -> Item:
    return replace(item, source=str(Path(item.source).absolute()), stem=str(Path(item.stem).absolute()))


def segment_file(job: Job, item: Item) -> Outcome | None:
    return process(job, item, _turns(get_worker().state.nthreads))


@cache
def _turns(worker_threads: int) -> Turns:
    return Turns(threads.cores(), worker_threads)
