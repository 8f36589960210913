import numpy as np
import pytest

import gpuseg


def frames_of(seed, shape, regions):
    rng = np.random.default_rng(seed)
    runs = [np.repeat(rng.integers(0, regions, np.prod(shape)), rng.integers(1, 9, np.prod(shape))) for _ in range(3)]
    return [run[: np.prod(shape)].reshape(shape).astype(np.int32) for run in runs]


@pytest.mark.parametrize(
    ("shape", "regions"), [((1, 1), 2), ((1, 700), 5), ((37, 41), 30), ((5, 9, 11), 4), ((120, 130), 3000)]
)
def test_the_device_gives_the_host_s_ids(cupy, shape, regions):
    frames = frames_of(regions, shape, regions)
    results = list(gpuseg.track(map(cupy.asarray, frames)))
    assert all(isinstance(ids, cupy.ndarray) and ids.dtype == np.int32 for ids in results)
    assert np.array_equal([ids.get() for ids in results], list(gpuseg.track(frames)))


@pytest.mark.parametrize("scale", [np.int32(-100_000_007), np.int64(3), np.int64(1 << 40)])
def test_sparse_negative_and_wide_labels_in_any_layout(cupy, scale):
    frames = [frame * scale for frame in frames_of(0, (20, 30), 20)]
    results = [ids.get() for ids in gpuseg.track(cupy.asarray(frame).T for frame in frames)]
    assert np.array_equal(results, list(gpuseg.track(frame.T for frame in frames)))


def test_changing_a_result_does_not_change_the_next(cupy):
    for ids in gpuseg.track(cupy.asarray(np.int32([row])) for row in ([1, 1, 2], [2, 2, 1])):
        assert ids.get().tolist() == [[1, 1, 2]]
        ids.set(np.int32([[9, 9, 9]]))


def test_host_and_device_frames_do_not_mix(cupy):
    frame = np.ones((2, 2), np.int32)
    with pytest.raises(gpuseg.InputError, match="all on the host"):
        list(gpuseg.track([frame, cupy.asarray(frame)]))
