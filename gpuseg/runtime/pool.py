"""A thread pool that serves for as long as any thread runs. The standard one closes when the main thread ends."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from gpuseg.runtime.thread_limit import stated_limit, within_limit

Result = TypeVar("Result")

_unfinished: dict[Future[Any], "Pool"] = {}


class Pool(Executor):
    """Up to `size` threads, which start as they are needed, within the user's limit.

    At a limit of one there are none, since the caller would run beside them: `submit` then does the work itself.
    """

    def __init__(self, size: int, name: str) -> None:
        self._size = 0 if stated_limit() == 1 else within_limit(size)
        self._name = name
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._idle = threading.Semaphore(0)
        self._growing = threading.Lock()

    def submit(self, work: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        future = Future[Result]()
        if not self._size:
            _settle(future, partial(work, *arguments, **keywords))
            if isinstance(future.exception(), KeyboardInterrupt):  # it is meant for this thread, and now
                future.result()
            return future
        with self._growing:
            if len(self._threads) < self._size and not self._idle.acquire(blocking=False):
                thread = threading.Thread(target=self._serve, name=f"{self._name}_{len(self._threads)}", daemon=True)
                thread.start()
                self._threads.append(thread)
        self._calls.put((future, partial(work, *arguments, **keywords)))
        _unfinished[future] = self
        future.add_done_callback(_unfinished.pop)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future, pool in _unfinished.copy().items():
            if cancel_futures and pool is self:
                future.cancel()
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            if wait and not sys.is_finalizing():
                thread.join()

    def _serve(self) -> None:
        while call := self._calls.get():
            _settle(*call)
            del call  # it holds the arguments and the result
            self._idle.release()


def _settle(future: Future[Result], work: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
            del future, work  # or the error's traceback would hold them in a cycle


# No thread may be in compiled code when the interpreter takes itself apart.
atexit.register(lambda: wait(_unfinished.copy()))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
