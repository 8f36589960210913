import time

import numpy as np
import pytest
from scipy import ndimage

from gpuseg.benchmark import memory, pictures, timing
from gpuseg.benchmark.peers import PEERS
from gpuseg.inputs.pictures import as_picture


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (90, 160)])
@pytest.mark.parametrize("name", pictures.GENERATED)
def test_pictures_are_seeded_and_fit_srm(name, size):
    picture = pictures.GENERATED[name](*size)
    assert np.array_equal(picture, pictures.GENERATED[name](*size))
    taken = as_picture(picture, **pictures.LAYOUTS.get(name, {}))
    if name == "volume":
        assert len(taken.shape) == 3 and taken.pixels == pytest.approx(np.prod(size), rel=0.1)
    else:
        assert taken.shape == size


@pytest.mark.parametrize("size", [(9, 9), (10, 16), (51, 20)])
def test_the_spiral_is_two_unbroken_lines(size):
    white = pictures.spiral(*size)[..., 0] > 0
    assert ndimage.label(white)[1] == ndimage.label(~white)[1] == 1
    assert ndimage.binary_erosion(white, np.ones((3, 3))).sum() == 0


def test_fit_crops_and_enlarges_only_if_it_must():
    picture = pictures.noise(30, 40)
    assert np.array_equal(pictures.fit(picture, 10, 40), picture[:10])
    assert pictures.fit(picture, 77, 31).shape == (77, 31, 3)


def test_throughput_times_each_frame_from_entry_to_exit(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def in_pairs(frames):
        for pair in zip(frames, frames, strict=True):
            for frame in pair:
                clock[0] += 1
                yield frame

    assert timing.throughput(in_pairs, "ab", 4) == (1, [1, 2, 1, 2])
    assert len(timing.throughput(in_pairs, "ab", 4, at_least=10)[1]) == 10
    assert timing.throughput(in_pairs, "ab", 4, warm_up=6) == (1, [1, 2, 1, 2])


def test_the_peak_includes_memory_that_was_freed_again():
    def spike():
        block = np.ones(100_000_000, np.uint8)
        time.sleep(0.2)
        return int(block[-1])

    result, peak = memory.with_peak(spike)
    assert result == 1 and peak == pytest.approx(100e6, rel=0.2)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # in higra's docstrings
@pytest.mark.parametrize("name", PEERS)
def test_each_peer_segments(name):
    if not PEERS[name].installed():
        pytest.skip(f"{name} is not installed")
    picture = pictures.photograph(60, 80)
    if PEERS[name].rival_of in ("regions", "adjacency", "polygons"):
        quarters = np.kron(np.int32([[1, 2], [3, 4]]), np.ones((30, 40), np.int32))
        assert len(PEERS[name].segment(quarters, picture)) >= 4
        return
    result = PEERS[name].segment(pictures.grey(picture) if PEERS[name].grey else picture)
    assert result.shape == (60, 80) and np.unique(result).size > 1
