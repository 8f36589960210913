"""Copy host memory faster than one thread can, and faster than a thread pool that waits for the GIL."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from gpuseg import threads
from gpuseg.jit import fetch_add, flat, instruction, tight, wide

LINE, CHUNK = 64, 1 << 18  # bytes
BYTES_PER_THREAD, MOST_THREADS = 3_000_000, 8
TAKEN, DONE = range(2)  # counts of chunks


def copy(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fill `target`, which is contiguous, and return it.

    Helpers take chunks once they have woken. This thread starts at once, and waits only for chunks in progress.
    """
    if not source.flags.c_contiguous or source.nbytes < CHUNK:
        target[...] = source
        return target
    job = flat(source).view(np.uint8), target.reshape(-1).view(np.uint8), np.zeros(2, np.int64)
    copiers = min(source.nbytes // BYTES_PER_THREAD, MOST_THREADS, threads.available(source.nbytes))
    loan = [job]  # a helper that wakes late finds this empty, and so keeps no memory alive
    for _ in range(copiers - 1):
        threads.start(lambda: [_copy_chunks(*lent, False) for lent in loan[:]])
    _copy_chunks(*job, True)
    loan.clear()
    return target


@instruction
def _stream_line(_context: Any, source: Any, target: Any, at: Any) -> Any:
    """Store past the cache: the line need not be read first, and the bus need not fetch it from a core."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = ir.VectorType(ir.IntType(64), LINE // 8).as_pointer()
        origin, destination = (
            builder.bitcast(builder.gep(context.make_array(kind)(context, builder, array).data, arguments[2:]), line)
            for kind, array in zip(signature.args[:2], arguments[:2], strict=True)
        )
        store = builder.store(builder.load(origin, align=1), destination, align=LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return numba.void(source, target, numba.int64), generate


@tight
def _copy_chunks(source: np.ndarray, target: np.ndarray, counts: np.ndarray, wait: bool) -> None:
    chunks = -(-len(source) // CHUNK)
    while True:
        chunk = fetch_add(counts, TAKEN, 1)
        if chunk >= chunks:
            break
        start, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, len(source))
        first = min(start + -wide(target.ctypes.data) % LINE, stop)
        last = stop - (stop - first) % LINE
        for at in range(first, last, LINE):
            _stream_line(source, target, at)
        for at in range(start, first):
            target[at] = source[at]
        for at in range(last, stop):
            target[at] = source[at]
        fetch_add(counts, DONE, 1)  # being atomic, it also drains the streamed stores
    while wait and fetch_add(counts, DONE, 0) < chunks:
        pass
