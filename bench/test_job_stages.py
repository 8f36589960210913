"""The host's stages of a folder job at 4K, with the segmentation replaced by ready labels, as a GPU would leave them.

Each file has a thread of its own, so its stages keep up on enough cores. What limits the rate is the main thread's
bookkeeping, and the time for which any thread holds the interpreter's lock.
"""

import ctypes
import os
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import wraps

import numba
import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import backends
from gpuseg.cli import batch, main
from gpuseg.io.images import ImageFile
from gpuseg.io.labels import LabelsWriter
from gpuseg.jobs import processing, work
from gpuseg.jobs.outputs import measurements
from gpuseg.jobs.outputs.transaction import Transaction
from gpuseg.jobs.scheduling import running
from gpuseg.jobs.tasks import segment as segment_task
from gpuseg.runtime import threads

FILES = 6
# Milliseconds for a file.
MOST_SERIAL = 3
MOST_UNDER_THE_LOCK = 2
STAGES = {
    "checksum of the input, and the lock": (Transaction, "begin"),
    "decoding": (ImageFile, "read"),
    "choosing Q": (work, "frame_settings"),
    "compressing": (LabelsWriter, "write"),
    "the table": (measurements.Measurements, "add"),
    "the preview": (segment_task, "write_preview"),
    "receipt and renaming": (Transaction, "commit"),
    "all of a file": (running, "process"),
}


@pytest.fixture
def jobs(photos, tmp_path, monkeypatch, capsys):
    """For each photograph, a function that runs a job on copies of it, one file at a time."""

    def prepared(folder, photo):
        folder.mkdir()
        Image.fromarray(photo).save(folder / "0.jpg", quality=92)
        for number in range(1, FILES):
            (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
        labels = backends.deliver_runs(gpuseg.srm(photo), photo.shape[:2], backends.load_cpu())

        def job(*options):
            monkeypatch.setattr(segment_task, "segment_array", lambda *_, **__: labels)
            assert main(["segment", str(folder), "-o", f"{folder}-out", "--workers", "1", *options]) == 0
            capsys.readouterr()

        return job

    monkeypatch.setattr("gpuseg.jobs.scheduling.slots._SPARE", 0)
    return [prepared(tmp_path / str(number), photo) for number, photo in enumerate(photos.values())]


def test_each_stage(jobs, monkeypatch, figure):
    spent = Counter()

    def charged(name, call):
        @wraps(call)
        def timed(*arguments, **keywords):
            start = time.thread_time()
            try:
                return call(*arguments, **keywords)
            finally:
                spent[name] += 1e3 * (time.thread_time() - start) / FILES

        return timed

    def stages_of(job):
        spent.clear()
        job("--table", "--preview")
        return spent.copy()

    jobs[0]("--table", "--preview")
    for name, (owner, attribute) in STAGES.items():
        monkeypatch.setattr(owner, attribute, charged(name, getattr(owner, attribute)))
    monkeypatch.setattr(batch, "run", charged("the main thread", batch.run))  # parsing the options is no file's cost
    timed = [stages_of(job) for job in jobs]
    for name in STAGES:
        figure(f"folder job, 4K, on the file's own thread: {name}", [each[name] for each in timed], "ms")
    bookkeeping = [each["the main thread"] for each in timed]
    figure("folder job, 4K: the main thread, for each file", bookkeeping, "ms", at_most=MOST_SERIAL, every=True)


@numba.njit(nogil=True)
def sample(holder, sleep, counts):
    """Count looks, and those that find the lock held, until `counts[2]` is set. Spinning would slow the holder."""
    while not counts[2]:
        counts[0] += 1
        counts[1] += holder() != 0
        sleep(50)  # microseconds


@contextmanager
def lock_watch():
    """Gives a function for the seconds that the lock has been held, as seen from a core of its own.

    The other threads do not preempt each other as they wake, since a holder's wait for the core would count too.
    """
    holder = ctypes.CFUNCTYPE(ctypes.c_int64)(("_PyThreadState_UncheckedGet", ctypes.pythonapi))
    sleep = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint)(("usleep", ctypes.CDLL(None)))
    sample(holder, sleep, np.ones(3, np.int64))
    counts = np.zeros(3, np.int64)
    (thread := threading.Thread(target=sample, args=(holder, sleep, counts))).start()
    *others, own = cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(thread.native_id, [own])
    os.sched_setaffinity(0, others)
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    time.sleep(0.01)
    start, before = time.perf_counter(), counts.copy()
    try:
        yield lambda: (time.perf_counter() - start) * (counts[1] - before[1]) / (counts[0] - before[0])
    finally:
        counts[2] = 1
        thread.join()
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setaffinity(0, cores)


@pytest.mark.skipif(threads.cores() < 2, reason="the watch needs a core")
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only Python 3.11 tells another thread who has the lock")
@pytest.mark.parametrize("outputs", [[], ["--table", "--preview"]], ids=["labels", "all"])
def test_the_interpreter_s_lock(jobs, outputs, monkeypatch, figure):
    def milliseconds_held(job):
        held = []

        def watched(*arguments):
            with lock_watch() as seconds:
                outcome = processing.process(*arguments)
                held.append(1e3 * seconds())
            return outcome

        monkeypatch.setattr(running, "process", watched)
        job(*outputs)
        return np.median(held)

    name = f"folder job, 4K, {'all outputs' if outputs else 'labels only'}: the interpreter's lock, decoding included"
    figure(name, [*map(milliseconds_held, jobs)], "ms", at_most=None if outputs else MOST_UNDER_THE_LOCK)
