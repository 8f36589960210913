import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import backends
from gpuseg.runtime import threads
from tests.pictures import patchwork

FRAMES = [patchwork(np.random.default_rng(seed), (30, 40), 3) for seed in range(20)]


def assert_same(results, frames, **options):
    for labels, frame in zip(results, frames, strict=True):
        assert_array_equal(labels, gpuseg.srm(frame, 400, **options, backend="cpu"), strict=True)


def camera(buffer, load):
    for frame in FRAMES:
        buffer[...] = load(frame)
        yield buffer


def test_frames_of_changing_size_and_type_equal_srm(backend):
    frames = [frame[: 30 - k, k:, 0] / 255 if k % 3 else frame for k, frame in enumerate(FRAMES)]
    options = {"delta": 1, "min_size": 4}
    assert_same(gpuseg.stream(frames, 400, **options, backend=backend), frames, **options)
    assert backends.last_used() == "cpu"
    next(gpuseg.stream(frames, backend=backend))
    assert backends.last_used() == backend


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(
    ("dtype", "options"), [("u1", {}), ("u2", {"delta": 2, "min_size": 30, "value_range": (9, 200)})]
)
def test_stacked_frames_stay_apart(monkeypatch, dtype, options):
    monkeypatch.setattr("gpuseg.methods.video.stream.BUSY", 0)
    frames = [frame.astype(dtype) for frame in [*FRAMES, FRAMES[0][:9], *[np.zeros_like(FRAMES[0])] * 3]]
    assert_same(gpuseg.stream(frames, 400, **options, backend="cuda"), frames, **options)


def test_a_refilled_buffer_and_kept_results(backend):
    assert_same(list(gpuseg.stream(camera(np.empty_like(FRAMES[0]), np.asarray), 400, backend=backend)), FRAMES)


def test_a_refilled_device_buffer(cupy):
    results = list(gpuseg.stream(camera(cupy.asarray(FRAMES[0].copy()), cupy.asarray), 400))
    assert_same([labels.get() for labels in results], FRAMES)


def broken_source():
    yield from FRAMES[:5]
    raise OSError("unplugged")


@pytest.mark.parametrize(
    ("frames", "error"),
    [
        (broken_source, OSError),
        (lambda: [*FRAMES[:5], np.zeros(3), *FRAMES], gpuseg.InputError),
        (lambda: [*FRAMES[:5], FRAMES[0][..., :2], *FRAMES], gpuseg.InputError),
    ],
    ids=["in the source", "on reading", "on a worker"],
)
def test_an_error_comes_after_the_good_frames(backend, frames, error):
    results = gpuseg.stream(frames(), 400, value_range=[(0, 255)] * 3, backend=backend)
    assert_same(itertools.islice(results, 5), FRAMES[:5])
    with pytest.raises(error):
        next(results)


def test_it_is_lazy_and_leaving_early_ends_its_threads(backend):
    read = itertools.count()
    results = gpuseg.stream((FRAMES[next(read) % 20] for _ in itertools.count()), backend=backend)
    assert next(read) == 0
    for _ in itertools.islice(results, 7):
        pass
    assert next(read) <= 1 + 7 + (threads.cores() if backend == "cpu" else 12 * 16)
    del results
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpuseg-stream")]


@pytest.mark.parametrize("cupy", ["gpu"], indirect=True)
def test_leaving_early_frees_device_memory(cupy):
    cupy.get_default_memory_pool().free_all_blocks()
    before = cupy.get_default_memory_pool().total_bytes()
    for _ in gpuseg.stream(itertools.repeat(np.zeros((2000, 2000), np.uint8)), backend="cuda"):
        break
    assert cupy.get_default_memory_pool().total_bytes() <= before + 2**20


def test_bad_arguments_fail_before_any_frame_is_read():
    for arguments in ({"frames": [], "q": -1}, {"frames": [], "backend": "tpu"}, {"frames": 7}):
        with pytest.raises(gpuseg.InputError):
            gpuseg.stream(**arguments)
