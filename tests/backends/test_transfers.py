import operator
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from tests.emulator.modules import Kernel


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize(("size", "shift"), [(300_001, 0), (2**18, 5), (2**19 + 3, 63), (9_000_017, 31)])
def test_a_copy_on_several_threads_touches_only_its_target(size, shift):
    from gpuseg.runtime.threads import copy

    source, memory = np.random.default_rng(size).integers(1, 256, size, np.uint8), np.zeros(size + 128, np.uint8)
    copy(source, memory[shift : shift + size])
    assert_array_equal(memory, np.pad(source, (shift, 128 - shift)))


def test_results_past_the_pinned_allowance_are_pageable(cupy, monkeypatch):
    from gpuseg.backends.cuda import transfers

    array = np.arange(600_000, dtype=np.int32)
    monkeypatch.setattr(transfers, "_lent", {})
    monkeypatch.setattr(transfers, "MOST_PINNED_IN_RESULTS", 2 * 2**22)  # room for three, but the pool rounds them up
    kept = [transfers.to_host(transfers.to_device(array + k)) for k in range(3)]
    assert_array_equal(kept, array + np.arange(3)[:, None])
    assert [result.flags.owndata for result in kept] == [False, False, True]
    kept.clear()
    assert not transfers.to_host(cupy.asarray(array)).flags.owndata


@pytest.fixture
def queue(emulator, monkeypatch):
    """Work that this thread has queued and the device has not begun. It runs when the thread waits."""
    waiting, thread, wait = [], threading.current_thread(), emulator.Stream.synchronize

    def synchronize(stream):
        while waiting and threading.current_thread() is thread:
            waiting.pop(0)()
        wait(stream)

    monkeypatch.setattr(emulator.Stream, "synchronize", synchronize)
    return waiting


def refilled(emulator, frames):
    """One tensor, written at once, as if on another stream."""
    buffer = emulator.asarray(frames[0].copy())
    for frame in [*frames, frames[0] * 0]:
        buffer.set(frame)
        if frame.any():
            yield buffer


def test_stream_has_its_copy_before_the_source_refills(emulator, queue, monkeypatch):
    def copy_later(array):
        result = emulator.empty_like(array)
        queue.append(lambda: result.set(array.get()))
        return result

    monkeypatch.setattr(emulator.ndarray, "copy", copy_later, raising=False)
    frames = list(np.random.default_rng(0).integers(0, 256, (3, 9, 9), np.uint8))
    results = [labels.get() for labels in gpuseg.stream(refilled(emulator, frames), 9000)]
    assert_array_equal(results, list(gpuseg.stream(frames, 9000, backend="cpu")))


def test_track_has_read_a_frame_before_the_source_refills(emulator, queue, monkeypatch):
    def launch(kernel, *arguments, now=Kernel.__call__):
        (queue.append if kernel.name == "rename_labels" else operator.call)(lambda: now(kernel, *arguments))

    monkeypatch.setattr(Kernel, "__call__", launch)
    frames = [np.int32([[1, 1, 2, 3]])]
    (ids,) = gpuseg.track(refilled(emulator, frames))
    emulator.Stream().synchronize()
    assert_array_equal(ids.get(), frames[0])
