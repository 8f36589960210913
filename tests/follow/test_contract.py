"""`follow` reads and yields as `stream` does, and gives the same ids on every back end."""

import threading
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import BackendError, BackendWarning, InputError, backends
from gpuseg.methods.video.follow import Follower, saving
from gpuseg.methods.video.frames import pictures_of
from gpuseg.runtime import threads
from tests.clips import passing_disc

FRAMES = passing_disc(14, 8, bar=16)[0]
SMALL = FRAMES[:4, 16:48:2, :88:2]


def followed(frames, **options):
    return list(gpuseg.follow(frames, **options))


def random_clip(seed):
    """Blobs that drift, in any of several shapes, with or without a mask and markers."""
    rng = np.random.default_rng(seed)
    shape = [(1, 1), (1, 30), (21, 26), (5, 9, 12)][seed % 4]
    scene = rng.integers(0, 256, (*(length // 4 + 3 for length in shape), 3))
    for axis in range(len(shape)):
        scene = scene.repeat(4, axis)
    frames = [scene[tuple(slice(time, time + length) for length in shape)].astype(np.uint8) for time in range(3)]
    options = {"volume": len(shape) == 3, "level": rng.choice([0.1, 0.5]), "basin": 8}
    if seed % 3 == 1:
        options["mask"] = rng.random(shape) < 0.9
    if seed % 3 == 2:
        options["markers"] = rng.integers(1, 4, shape) * (rng.random(shape) < 0.1)
        options["markers"].flat[0] = 1
    return frames, options


@pytest.mark.parametrize("seed", range(8))
def test_the_device_gives_the_host_s_ids(cupy, seed):
    frames, options = random_clip(seed)
    results = followed(map(cupy.asarray, frames), **options)
    assert all(isinstance(ids, cupy.ndarray) and ids.dtype == np.int32 for ids in results)
    assert_array_equal([ids.get() for ids in results], followed(frames, backend="cpu", **options))


def test_a_frame_that_falls_back_to_the_cpu_changes_no_id(cupy, monkeypatch):
    def fail_once(*arguments, **options):
        if next(calls) == 1:
            raise BackendError("the GPU failed")
        return look_up(*arguments, **options)

    painting, calls = backends.load_cuda().painting, count()
    look_up = painting.look_up
    monkeypatch.setattr(painting, "look_up", fail_once)
    monkeypatch.setattr(backends, "_warned", {})
    with pytest.warns(BackendWarning):
        results = followed(map(cupy.asarray, SMALL))
    assert_array_equal([ids.get() for ids in results], followed(SMALL, backend="cpu"))


@pytest.mark.parametrize("cores", [1, 5])
def test_ids_depend_on_neither_threads_nor_later_frames(monkeypatch, cores):
    expected = followed(FRAMES)
    monkeypatch.setattr(threads, "cores", lambda: cores)
    assert_array_equal(followed(FRAMES[:9]), expected[:9])


def test_the_source_may_refill_its_buffer_and_the_caller_may_spoil_results():
    def refilled():
        for buffer[...] in FRAMES:
            yield buffer

    buffer = np.empty_like(FRAMES[0])
    for ids, expected in zip(gpuseg.follow(refilled()), followed(FRAMES), strict=True):
        assert_array_equal(ids, expected)
        ids.fill(-1)


def test_an_endless_source_is_read_a_few_frames_ahead_and_leaves_no_thread():
    read = count()
    results = gpuseg.follow(SMALL[next(read) % 4] for _ in count())
    assert len(list(islice(results, 20))) == 20 and next(read) <= 22 + threads.cores()
    results.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpuseg-stream")]


@pytest.mark.parametrize(
    ("bad", "options"), [("words", {}), (np.zeros((9, 9, 2), np.uint8), {"value_range": [(0, 255)] * 3})]
)
def test_an_error_comes_after_the_earlier_frames(bad, options):
    results = gpuseg.follow([*SMALL, bad, *SMALL], **options)
    assert_array_equal(list(islice(results, 4)), followed(SMALL))
    with pytest.raises(InputError):
        next(results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 2}, "level"),
        ({"basin": 0}, "basin"),
        ({"backend": "tpu"}, "backend"),
        ({"markers": np.ones((3, 3), int)}, "markers has shape"),
        ({"markers": np.zeros(SMALL.shape[1:3], int)}, "at least one"),
        ({"markers": np.full(SMALL.shape[1:3], -1)}, "from 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        followed(SMALL, **options)


@pytest.mark.parametrize("markers", [None, np.pad([[5]], ((32, 31), (18, 157)))])
def test_going_on_from_any_frame_gives_the_same_ids(markers):
    first, deep = Follower(markers=markers), FRAMES.astype(np.uint16) * 9
    whole = [(ids, saving.to_arrays(first.last)) for ids in first.in_order(pictures_of(deep, None, None, False))]
    for done in (1, 6, 8):
        second = Follower(markers=markers)
        second.last = saving.from_arrays(whole[done - 1][1])
        assert_array_equal(
            list(second.in_order(pictures_of(deep[done:], None, None, False))), [ids for ids, _ in whole[done:]]
        )
