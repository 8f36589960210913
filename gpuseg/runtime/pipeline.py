"""Keep a bounded amount of work under way."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from itertools import repeat, takewhile
from queue import SimpleQueue
from typing import Generic, ParamSpec, TypeVar, cast

from gpuseg.runtime.pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Backlog(Generic[Result]):
    """Futures, of a thread pool or of Dask, that are handed back in order or as they finish."""

    def __init__(self, in_order: bool = True) -> None:
        self._in_order = in_order
        self._pending: dict[Future[Result], None] = {}
        self._finished: SimpleQueue[Future[Result]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, future: Future[Result]) -> None:
        self._pending[future] = None
        if not self._in_order:
            future.add_done_callback(self._finished.put)

    def due(self, most: int = 0) -> Iterator[Future[Result]]:
        """Those that are ready, and as many more as leave at most `most` under way."""
        while self._pending:
            oldest = next(iter(self._pending))
            if len(self) <= most and not (oldest.done() if self._in_order else self._finished.qsize()):
                return
            future = oldest if self._in_order else self._finished.get()
            del self._pending[future]
            yield future


def ahead(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """`map`, on threads that stay a few items ahead. A failure of `items` comes after their results."""
    backlog = Backlog[Result]()
    with Pool(workers, "gpuseg-read") as pool:
        for future in _submitted(pool, work, items):
            backlog.add(future)
            if len(backlog) > workers + 1:
                yield next(backlog.due()).result()
        yield from (future.result() for future in backlog.due())


def _submitted(pool: Pool, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Future[Result]]:
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failed = Future[Result]()
        failed.set_exception(error)
        yield failed


@contextmanager
def prefetched(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """`items`, drawn on another thread. When the block ends, that thread has let go of them."""
    with closing(ahead(lambda _: next(items, None), repeat(None), 1)) as drawn:
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, drawn))


@contextmanager
def behind(work: Callable[Arguments, None], most: int) -> Iterator[Callable[Arguments, None]]:
    """`work`, in order, on a thread that may fall `most` calls behind.

    A failure is raised by a later call, and again as the block ends, so that it cannot be caught and lost.
    """
    backlog = Backlog[None]()
    failed = []

    def settle(most: int) -> None:
        for future in backlog.due(most):
            if future.exception():
                failed.append(future)
                break
        if failed:
            failed[0].result()

    def submit(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        backlog.add(pool.submit(work, *arguments, **keywords))
        settle(most)

    with Pool(1, "gpuseg-write") as pool:
        yield submit
        settle(0)
