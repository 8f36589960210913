"""Segment a sequence of frames, several at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from gpuseg import backends, threads
from gpuseg.errors import InputError
from gpuseg.merging import Options, segment
from gpuseg.picture import Array, Picture, as_picture

GPU_WORKERS = 3, 12  # enough to overlap the transfers; more than the device can feed


def stream(
    frames: Iterable[Any],
    q: float = 32,
    *,
    delta: int = 0,
    rule: str = "psis",
    min_size: int = 0,
    occlusion: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: str = "auto",
) -> Generator[Array, None, None]:
    """Yield, in order, what `srm` gives for each frame.

    It reads a few frames ahead, about one for each core, and copies each before it asks for the next, so the source
    may refill one buffer. Results are the caller's to keep. An error, whether the source's or a frame's, is raised
    after the results of all the frames before it.

    Parameters
    ----------
    frames : iterable of arrays
        They may differ in size and type.
    q, delta, rule, min_size, occlusion, mask, channel_axis, volume, value_range, backend
        As for `srm`.

    Examples
    --------
    >>> [int(labels.max()) for labels in stream(np.zeros((2, 8, 8), np.uint8))]
    [1, 1]
    """
    options = Options(q, delta, rule, min_size, occlusion)
    backends.check_choice(backend)
    try:
        source = iter(frames)
    except TypeError as error:
        raise InputError(f"frames must be an iterable of pictures, not a {type(frames).__name__}") from error
    pictures = (as_picture(frame, mask, channel_axis, volume) for frame in source)
    return _in_order(pictures, partial(segment, options=options, value_range=value_range, choice=backend), backend)


def _in_order(
    pictures: Iterator[Picture], label: Callable[[Picture], Array], choice: str
) -> Generator[Array, None, None]:
    pending: deque[Future[tuple[Array, str]]] = deque()
    gpu_workers = min(max(threads.cores(), GPU_WORKERS[0]), GPU_WORKERS[1])
    pool = ThreadPoolExecutor(max(threads.cores(), gpu_workers), thread_name_prefix="gpuseg-stream")
    cuda, failure = None, None
    try:
        while True:
            try:
                picture = next(pictures, None)
                if picture is None:
                    break
                on_gpu = backends.wants_gpu(choice, picture)
                if on_gpu or picture.on_device:
                    cuda = backends.load_cuda()
                    job = cuda.frames.detach(picture, label)
                else:
                    job = partial(label, Picture(np.array(picture.values, order="C"), picture.mask, picture.shape))
            except Exception as error:
                failure = error
                break
            pending.append(pool.submit(_work, job))
            del job, picture
            # One frame more than the workers, so that none idles while the caller is busy.
            while pending and (pending[0].done() or len(pending) > (gpu_workers if on_gpu else threads.cores())):
                yield _collect(pending.popleft())
        while pending:
            yield _collect(pending.popleft())
        if failure is not None:
            raise failure
    finally:
        pool.shutdown(cancel_futures=True)
        pending.clear()
        if cuda is not None:
            cuda.runtime.release_memory()


def _work(job: Callable[[], Array]) -> tuple[Array, str]:
    with threads.limit(1):
        return job(), backends.last_used()


def _collect(future: Future[tuple[Array, str]]) -> Array:
    labels, used = future.result()
    backends.note_used(used)
    return labels
