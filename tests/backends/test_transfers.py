import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import backends
from gpuseg.inputs.sources import ArraySource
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
    monkeypatch.setattr(transfers, "MOST_PINNED_IN_RESULTS", 2 * 2**22)  # enough for three, but the pool rounds them up
    kept = [transfers.to_host(transfers.to_device(array + k)) for k in range(3)]
    assert_array_equal(kept, array + np.arange(3)[:, None])
    assert [result.flags.owndata for result in kept] == [False, False, True]
    kept.clear()
    assert not transfers.to_host(cupy.asarray(array)).flags.owndata


@pytest.fixture
def queue(emulator, monkeypatch):
    """Work that this thread has queued and the device has not begun. It runs when the thread waits."""
    waiting, thread = [], threading.current_thread()

    def waits(call):
        def after_the_queue(*arguments, **options):
            while waiting and threading.current_thread() is thread and options.get("blocking", True):
                waiting.pop(0)()
            return call(*arguments, **options)

        return after_the_queue

    monkeypatch.setattr(emulator.Stream, "synchronize", waits(emulator.Stream.synchronize))
    monkeypatch.setattr(emulator.ndarray, "get", waits(emulator.ndarray.get))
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


def still_being_written(emulator, queue, array):
    backends.load_cuda()  # its first use waits
    tensor = emulator.zeros(array.shape, array.dtype)
    queue.append(partial(tensor.set, array))
    return tensor


def test_a_host_pictures_own_stream_waits_for_initial(emulator, queue):
    image = np.random.default_rng(0).integers(0, 256, (9, 9), np.uint8)
    tree = gpuseg.hierarchy(image, initial=still_being_written(emulator, queue, image // 64), scale=4, backend="cuda")
    assert_array_equal(tree.basins, gpuseg.hierarchy(image, initial=image // 64, backend="cpu").basins)


def test_the_threads_of_slabs_wait_for_a_mask(emulator, queue):
    image = np.random.default_rng(0).integers(0, 256, (90, 40), np.uint8)
    source = ArraySource(image, still_being_written(emulator, queue, image > 30), None, False)
    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(source.rows(0, 16)).result().mask[0], image[:16] > 30)


def test_out_is_complete_for_a_stream_that_cupy_does_not_know(emulator, queue, monkeypatch):
    def write_later(*arguments, now=emulator.ndarray.__setitem__):
        queue.append(partial(now, *arguments))

    monkeypatch.setattr(emulator.ndarray, "__setitem__", write_later)
    image, out = np.uint8([[0, 0, 255, 255]]), emulator.zeros((1, 4), np.int32)
    gpuseg.srm(image, out=out)
    assert out.tolist() == [[1, 1, 2, 2]]
