"""`follow` reads and yields as `stream` does, and gives the same ids on every back end."""

import threading
from itertools import count, islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import BackendError, BackendWarning, InputError, backends
from gpuseg.methods.video.follow import Follower
from gpuseg.methods.video.frames import pictures_of
from gpuseg.runtime import threads
from tests.clips import passing_disc

FRAMES, DISCS = passing_disc(14, 8, bar=16)
KEYFRAMES = {2: DISCS[2], 9: DISCS[9]}
SMALL = FRAMES[:4, 16:48:2, :88:2]


def followed(frames, **options):
    return list(gpuseg.follow(frames, **options))


def pictures(frames):
    return pictures_of(frames, None, None, False)


def thumbnail(frame):
    """Stands in for a network, with more features than are kept, on a device too."""
    return frame[(np.s_[::4],) * (frame.ndim - 1)].repeat(23, axis=-1).astype(np.float32) / 7


def random_clip(seed):
    """Blobs that drift, in any of several shapes, with or without a mask, markers and features."""
    rng = np.random.default_rng(seed)
    shape = [(1, 1), (1, 30), (21, 26), (5, 9, 12)][seed % 4]
    scene = rng.integers(0, 256, (*(length // 4 + 3 for length in shape), 3))
    for axis in range(len(shape)):
        scene = scene.repeat(4, axis)
    frames = [scene[tuple(slice(time, time + length) for length in shape)].astype(np.uint8) for time in range(3)]
    options = {"volume": len(shape) == 3, "level": rng.choice([0.1, 0.5]), "basin": 8}
    if seed % 3 == 1:
        options["mask"] = rng.random(shape) < 0.9
    if seed % 5 in (1, 2):
        options["features"] = thumbnail
    if seed >= 5:
        markers = rng.integers(1, 4, shape) * (rng.random(shape) < 0.1)
        markers.flat[0] = 1
        options["markers"] = [markers, {1: markers}, {0: markers, 2: frames[2][..., 0] // 100}][seed // 2 % 3]
        options["exact"] = [None, True][seed % 2]
    return frames, options


@pytest.mark.parametrize("seed", range(12))
def test_the_device_gives_the_host_s_ids(cupy, seed):
    frames, options = random_clip(seed)
    results = followed(map(cupy.asarray, frames), **options)
    assert all(isinstance(ids, cupy.ndarray) and ids.dtype == np.int32 for ids in results)
    assert_array_equal([ids.get() for ids in results], followed(frames, backend="cpu", **options))


@pytest.mark.parametrize("markers", [None, SMALL[0, ..., 0] > 130])
def test_features_stay_on_the_device(cupy, markers, monkeypatch):
    def get(array, *arguments, **options):
        assert 69 not in array.shape or array.size <= 16 * 69  # the principal axes
        return download(array, *arguments, **options)

    download = cupy.ndarray.get
    if not hasattr(cupy, "__version__"):  # CuPy's own class cannot be patched
        monkeypatch.setattr(cupy.ndarray, "get", get)
    results = followed(map(cupy.asarray, SMALL[:2]), markers=markers, features=thumbnail, backend="cuda")
    assert_array_equal([ids.get() for ids in results], followed(SMALL[:2], markers=markers, features=thumbnail))


@pytest.mark.parametrize("markers", [None, SMALL[0, ..., 0] > 130])
def test_a_frame_that_falls_back_to_the_cpu_changes_no_id(cupy, markers, monkeypatch):
    def fail_once(*arguments, **options):
        if next(calls) == 1:
            raise BackendError("the GPU failed")
        return look_up(*arguments, **options)

    painting, calls = backends.load_cuda().painting, count()
    look_up = painting.look_up
    monkeypatch.setattr(painting, "look_up", fail_once)
    monkeypatch.setattr(backends, "_warned", {})
    with pytest.warns(BackendWarning):
        results = followed(map(cupy.asarray, SMALL), markers=markers)
    assert_array_equal([ids.get() for ids in results], followed(SMALL, markers=markers, backend="cpu"))


@pytest.mark.parametrize("cores", [1, 5])
@pytest.mark.parametrize("markers", [None, DISCS[0]])
def test_ids_depend_on_neither_threads_nor_later_frames(monkeypatch, cores, markers):
    expected = followed(FRAMES, markers=markers)
    monkeypatch.setattr(threads, "cores", lambda: cores)
    assert_array_equal(followed(FRAMES[:9], markers=markers), expected[:9])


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
        ({"markers": {}}, "at least one frame"),
        ({"markers": {"0": SMALL[0, ..., 0]}}, "frame numbers"),
        ({"markers": {-1: SMALL[0, ..., 0]}}, "frame numbers"),
        ({"markers": {2: np.ones((3, 3), int)}}, r"markers\[2\] has shape"),
        ({"markers": {4: SMALL[0, ..., 0]}}, "clip ends at frame 3"),
        ({"exact": True}, "there are none"),
        ({"exact": "yes"}, "True, False or None"),
        ({"report": []}, "a dict"),
        ({"features": np.ones((4, 4, 2))}, "a function"),
        ({"features": lambda frame: frame[..., 0]}, "height, width, D"),
        ({"features": lambda frame: frame * np.nan}, "finite"),
        ({"features": lambda frame: frame[..., : 1 + (frame == SMALL[1]).all()]}, "from 1 to 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        followed(SMALL, **options)


@pytest.mark.parametrize(
    ("markers", "places"),
    [(None, range(1, 15)), (np.pad([[5]], ((32, 31), (18, 157))), range(1, 15)), (KEYFRAMES, [3, 10, 11, 12, 13, 14])],
)
def test_going_on_from_a_state_gives_the_same_ids_and_report(markers, places):
    frames = FRAMES.astype(np.uint16) * 9
    frames[11:13] = np.random.default_rng(0).integers(0, 2000, frames.shape[1:])
    first = Follower(markers=markers, features=thumbnail)
    whole, states = zip(*((ids, first.state()) for ids in first.in_order(pictures(frames))), strict=True)
    assert [done for done, state in enumerate(states, 1) if state] == list(places)
    assert first.report["scene_cuts"] == [11, 13]
    for done in {3, 10, 12}:
        second = Follower(markers=markers, features=thumbnail)
        second.resume(states[done - 1])
        assert_array_equal(list(second.in_order(pictures(frames[done:]))), whole[done:])
        assert second.report == first.report
