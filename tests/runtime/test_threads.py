"""The pool, and how work on it ends."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.runtime import stages, threads
from gpuseg.runtime.jit import jit
from gpuseg.runtime.pool import Pool

LATE = """
import threading
import gpuseg
def work():
    threading.main_thread().join()
    import numpy
    image = numpy.zeros((600, 600, 3), "u1")
    print(gpuseg.srm(image).max(), len(list(gpuseg.stream([image] * 3))))
threading.Thread(target=work).start()
"""


def test_the_library_works_on_a_thread_that_outlives_the_main_one():
    done = subprocess.run([sys.executable, "-c", LATE], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 3\n", "")


def test_a_pool_keeps_to_its_size_and_drops_what_is_cancelled():
    release, pool = threading.Event(), Pool(2, "test")
    started = threading.Barrier(3)
    futures = [pool.submit(lambda: (started.wait(30), release.wait(30))[1]) for _ in range(3)]
    started.wait(30)
    pool.shutdown(wait=False, cancel_futures=True)
    release.set()
    assert [future.cancelled() or future.result(30) for future in futures] == [True] * 3 and futures[2].cancelled()


def test_an_interrupt_ends_dealing_and_leaves_no_thread_at_work():
    begun, ended = [], []

    def work(number):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        begun.append(number)
        time.sleep(0.01)
        ended.append(number)

    with pytest.raises(KeyboardInterrupt), threads.limit(2):
        threads.deal(work, 1000, 1 << 30)
    assert begun == ended and len(ended) < 999


def test_a_call_that_is_given_up_stops_at_its_next_stage():
    with stages.stoppable(stop := threading.Event()):
        assert gpuseg.srm(np.zeros((8, 8, 3), np.uint8)).max() == 1
        stop.set()
        with pytest.raises(CancelledError):
            gpuseg.srm(np.zeros((8, 8, 3), np.uint8))


@jit
def interrupted(send, process, number):
    send(process, number)
    return np.empty(1), np.empty(1)


def test_ctrl_c_in_compiled_code_is_a_keyboard_interrupt():
    send = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(("kill", ctypes.CDLL(None)))
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        for _ in range(3):  # Numba treats a function's first call differently
            with pytest.raises(KeyboardInterrupt):
                interrupted(send, os.getpid(), int(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, usual)
