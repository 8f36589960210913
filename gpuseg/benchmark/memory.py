"""Peak memory, and the fresh processes in which alone it can be measured."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from multiprocessing import get_context
from typing import Any, TypeVar

import psutil

Result = TypeVar("Result")


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a module-level function where no earlier work has left memory to reuse, or code loaded."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def with_peak(call: Callable[[], Result], gauge: Callable[[], int] = resident_bytes) -> tuple[Result, int]:
    """The call's result, and the most that it added to `gauge`, sampled every millisecond.

    The system's own high-water mark will not do: it cannot be reset, and a child process inherits its parent's.
    """
    before = peak = gauge()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while not running.done():
            wait([running], timeout=0.001)
            peak = max(peak, gauge())
    return running.result(), peak - before


def device_bytes() -> int:
    """The size of CuPy's memory pool, whether its blocks are in use or kept for reuse."""
    import cupy

    return int(cupy.get_default_memory_pool().total_bytes())
