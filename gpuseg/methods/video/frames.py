"""Work on several frames of a sequence at once, and hand their labels back in order."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.picture import Array, Picture
from gpuseg.errors import BackendError, InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.runtime import stages, threads
from gpuseg.runtime.pipeline import Backlog
from gpuseg.runtime.pool import Pool

GPU_WORKERS = 3, 10  # enough to overlap the transfers; more than the device can feed


def pictures_of(frames: Iterable[Any], mask: Any, channel_axis: int | None, volume: bool) -> Iterator[Picture]:
    try:
        source = iter(frames)
    except TypeError as error:
        raise InputError(f"frames must be an iterable of pictures, not a {type(frames).__name__}") from error
    return (as_picture(frame, mask, channel_axis, volume, time) for time, frame in enumerate(source))


class FramePipeline(ABC):
    """The frames in progress. Each job gives the labels of one frame or of several, and jobs start in order."""

    def __init__(self, choice: str) -> None:
        backends.check_choice(choice)
        self.choice = choice
        self.gpu_workers = min(max(threads.cores(), GPU_WORKERS[0]), GPU_WORKERS[1])
        self.workers = self.cpu_workers = threads.available(sys.maxsize)  # fewer in a job of many files
        self.pool = Pool(max(self.workers, self.gpu_workers), "gpuseg-stream")
        self.pending = Backlog[tuple[list[Array], str]]()
        self.used_gpu = False
        self.closed = Event()

    @abstractmethod
    def add(self, picture: Picture) -> None:
        """Start a job for the picture, or hold a copy of it until `flush`."""

    def flush(self) -> None:
        return None

    def in_order(self, pictures: Iterator[Picture]) -> Generator[Array, None, None]:
        """Their labels. An error comes after those of all the pictures before it."""
        failure = None
        with closing(self):
            while failure is None:
                try:
                    self.add(next(pictures))
                except Exception as error:
                    failure = error
                    self.flush()
                yield from self.results(wait=failure is not None)
            if not isinstance(failure, StopIteration):
                raise failure

    def goes_to_gpu(self, picture: Picture) -> bool:
        """The number of workers follows the answer."""
        on_gpu = backends.wants_gpu(self.choice, picture)
        self.workers = self.gpu_workers if on_gpu else self.cpu_workers
        if on_gpu or picture.on_device:
            backends.load_cuda(picture.values)
            self.used_gpu = True
        return on_gpu

    def submit(self, picture: Picture, label: Callable[[Picture], list[Array]]) -> Future[Any]:
        """Start labelling the picture, or a copy if its source may refill it."""
        if self.goes_to_gpu(picture) or picture.on_device:
            from gpuseg.backends.cuda.frames import borrow, detach

            try:
                return self.start(detach(picture, label))
            except BackendError:  # with no copy, the source must wait. The job falls back, or says why not
                wait([future := self.start(borrow(picture, label))])
                return future
        values = np.array(picture.values, order="C", copy=None if picture.is_stable else True)
        return self.start(partial(label, Picture(values, picture.mask, picture.shape)))

    def start(self, job: Callable[[], list[Array]]) -> Future[Any]:
        def work() -> tuple[list[Array], str]:
            with threads.limit(1), stages.stoppable(self.closed):
                return job(), backends.last_used()

        self.pending.add(future := self.pool.submit(work))
        return future

    def results(self, wait: bool) -> Iterator[Array]:
        """Those that are ready, or all. One job more than the workers may stay, so that none idles."""
        for job in self.pending.due(0 if wait else self.workers):
            frames, used = job.result()
            while frames:
                backends.note_used(used)
                yield frames.pop(0)

    def close(self) -> None:
        self.closed.set()
        self.pool.shutdown(cancel_futures=True)
        self.pending = Backlog()
        if self.used_gpu:
            from gpuseg.backends.cuda.runtime import release_memory

            release_memory()
