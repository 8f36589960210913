"""The stages of a call: timed for benchmarks, and the places at which another thread can stop it."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from threading import Event
from time import perf_counter

_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)
_stop: ContextVar[Event | None] = ContextVar("stop", default=None)
_UNTIMED = nullcontext()

# Set while a device is at work, so that a stage is charged for the kernels that it queued.
wait_for_device: ContextVar[Callable[[], None]] = ContextVar("wait_for_device", default=lambda: None)


@contextmanager
def record() -> Iterator[dict[str, float]]:
    """Collect the seconds that this thread spends in each stage."""
    seconds: dict[str, float] = {}
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def stoppable(stop: Event) -> Iterator[None]:
    """Once `stop` is set, this thread's next stage raises CancelledError."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def stage(name: str) -> AbstractContextManager[None]:
    """Charge the block to `name`, less the stages inside it."""
    seconds = _seconds.get()
    stop = _stop.get()
    if stop and stop.is_set():
        raise CancelledError
    return _UNTIMED if seconds is None else _timed(name, seconds)


@contextmanager
def _timed(name: str, seconds: dict[str, float]) -> Iterator[None]:
    wait_for_device.get()()
    start = perf_counter()
    charged = sum(seconds.values())
    yield
    wait_for_device.get()()
    inner = sum(seconds.values()) - charged
    seconds[name] = seconds.get(name, 0.0) + perf_counter() - start - inner
