"""Segment a sequence of frames, several at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gpuseg import backends
from gpuseg.data.picture import Array, Picture
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods.srm import Options, can_stack, segment, segment_stack
from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import Backlog

if TYPE_CHECKING:
    from gpuseg.backends.cuda.frames import Stack

GPU_WORKERS = 3, 10  # enough to overlap the transfers; more than the device can feed
BUSY = 2  # jobs in progress


def stream(
    frames: Iterable[Any],
    q: float | Literal["auto"] = 32,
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

    It reads ahead by about one frame for each core, or on a GPU by some 12 frames of 4K or as many pixels. Each
    frame is copied before the next is asked for, so the source may refill one buffer. Results are the caller's to
    keep. An error, whether the source's or a frame's, is raised after the results of all the frames before it.

    Parameters
    ----------
    frames : iterable of arrays
        They may differ in size and type.
    q : float or "auto"
        As for `srm`, but 32 by default: a choice for each frame makes a clip flicker, and keeps a GPU from stacking
        frames. To suit the clip, pass `**settings(frame)`.
    delta, rule, min_size, occlusion, mask, channel_axis, volume, value_range, backend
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
    return _in_order(pictures, _Frames(options, value_range, backend))


class _Frames:
    """The frames in progress. Each job gives the labels of one frame, or of a stack of them."""

    def __init__(self, options: Options, value_range: Any, choice: str) -> None:
        self.settings, self.choice = (options, value_range, choice), choice
        self.gpu_workers = min(max(threads.cores(), GPU_WORKERS[0]), GPU_WORKERS[1])
        self.workers = threads.cores()
        self.pool = ThreadPoolExecutor(max(self.workers, self.gpu_workers), thread_name_prefix="gpuseg-stream")
        self.pending = Backlog[tuple[list[Array], str]]()
        self.used_gpu = False
        self.stack: Stack | None = None

    def add(self, picture: Picture) -> None:
        on_gpu = backends.wants_gpu(self.choice, picture)
        self.workers = self.gpu_workers if on_gpu else threads.cores()
        if on_gpu or picture.on_device:
            backends.load_cuda()
            from gpuseg.backends.cuda import frames

            self.used_gpu = True
        stacks = on_gpu and can_stack(picture, *self.settings[:2])
        if self.stack is not None and not (stacks and self.stack.takes(picture)):
            self.flush()
        if stacks:
            self.stack = self.stack or frames.Stack(picture)
            self.stack.add(picture)
            # A frame waits for company only while the device has work, so a camera's frames go one by one.
            if self.stack.full or len(self.pending) < BUSY:
                self.flush()
        elif on_gpu or picture.on_device:
            self._submit(frames.detach(picture, self._label))
        else:
            self._submit(
                partial(self._label, Picture(np.array(picture.values, order="C"), picture.mask, picture.shape))
            )

    def flush(self) -> None:
        if self.stack is not None:
            self._submit(self.stack.job(lambda stack: segment_stack(stack, *self.settings)))
            self.stack = None

    def results(self, wait: bool) -> Iterator[Array]:
        """Those that are ready, or all. One job more than the workers may stay, so that none idles."""
        for job in self.pending.due(0 if wait else self.workers):
            frames, used = job.result()
            while frames:
                backends.note_used(used)
                yield frames.pop(0)

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        self.pending, self.stack = Backlog(), None
        if self.used_gpu:
            from gpuseg.backends.cuda.runtime import release_memory

            release_memory()

    def _label(self, picture: Picture) -> list[Array]:
        return [segment(picture, *self.settings)]

    def _submit(self, job: Callable[[], list[Array]]) -> None:
        def work() -> tuple[list[Array], str]:
            with threads.limit(1):
                return job(), backends.last_used()

        self.pending.add(self.pool.submit(work))


def _in_order(pictures: Iterator[Picture], frames: _Frames) -> Generator[Array, None, None]:
    failure = None
    with closing(frames):
        while failure is None:
            try:
                frames.add(next(pictures))
            except Exception as error:
                failure = error
                frames.flush()
            yield from frames.results(wait=failure is not None)
        if not isinstance(failure, StopIteration):
            raise failure
