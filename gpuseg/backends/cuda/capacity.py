"""What work in slabs needs to know about the current device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import cupy

from gpuseg.backends.cuda.runtime import synchronize
from gpuseg.data.picture import using_device


def free_memory() -> int:
    """In bytes, with what CuPy's pool could give back, and within the pool's limit."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.total_bytes() - pool.used_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def hand_over() -> Callable[[], AbstractContextManager]:
    """Wait for what this thread has queued, and give other threads the way onto its device."""
    synchronize()
    return partial(using_device, cupy.cuda.runtime.getDevice())
