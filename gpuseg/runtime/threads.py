"""Spread calls that release the GIL over the cores that the process may use."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np

from gpuseg.runtime.pool import Pool
from gpuseg.runtime.thread_limit import get_num_threads, within_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALLEST_SHARE = 1 << 16  # pixels; less work than this does not pay for waking a thread
BYTES_PER_COPIER = 3_000_000
MOST_COPIERS = 8  # more threads than these would only wait for the memory

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def cores() -> int:
    """The cores that the process may use, within the user's limit on threads."""
    return get_num_threads()


@contextmanager
def limit(threads: int) -> Iterator[None]:
    """Hold the calling thread's work to `threads` threads, for callers that already run side by side."""
    token = _budget.set(max(threads, 1))
    try:
        yield
    finally:
        _budget.reset(token)


def allowed() -> int:
    """How many threads the calling thread's work may use."""
    return within_limit(_budget.get() or cores())


def available(pixels: int) -> int:
    """How many threads a job of this size should use."""
    worthwhile = pixels // SMALLEST_SHARE
    return 1 if worthwhile < 2 else min(worthwhile, allowed())


@cache
def _pool(size: int) -> Pool:
    return Pool(size, "gpuseg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool without its threads


def each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call `work` on all items at once, the first on this thread. `work` must not call `each` itself."""
    if len(items) == 1:
        return [work(items[0])]
    others = [_pool(cores()).submit(work, item) for item in items[1:]]
    try:
        return [work(items[0]), *(other.result() for other in others)]
    except BaseException:  # the caller is about to let go of what the others work on
        wait([other for other in others if not other.cancel()])
        raise


def spans(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into at most `parts` even (start, stop) spans."""
    parts = max(min(parts, length), 1)
    return [(length * part // parts, length * (part + 1) // parts) for part in range(parts)]


def split(work: Callable[[int, int], Result], length: int, pixels: int) -> list[Result]:
    """Call `work(start, stop)` on spans that cover `range(length)`, in a job of `pixels` pixels."""
    parts = available(pixels)
    return [work(0, length)] if parts == 1 else each(lambda span: work(*span), spans(length, parts))


def deal(work: Callable[[int], object], count: int, pixels: int) -> None:
    """Call `work` on each of `range(count)`. Threads take the next as they come free, which suits uneven work."""
    numbers = iter(range(count))

    def take(_thread: int) -> None:
        try:
            for number in numbers:
                work(number)
        except BaseException:
            deque(numbers, 0)  # the other threads find nothing left
            raise

    each(take, range(max(min(available(pixels), count), 1)))


def copy(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fill `target`, which has the shape of `source`, on several threads if that pays, and return it."""
    axis = next((axis for axis, length in enumerate(source.shape) if length > 1), 0)
    rows = np.moveaxis(source, axis, 0)
    copies = np.moveaxis(target, axis, 0)
    shares = min(source.nbytes // BYTES_PER_COPIER, MOST_COPIERS)
    split(lambda start, stop: np.copyto(copies[start:stop], rows[start:stop]), len(rows), shares * SMALLEST_SHARE)
    return target
