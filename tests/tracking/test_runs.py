"""Labels that leave the engine as runs are tracked, measured and compressed as their pixels would be."""

from dataclasses import replace

import numpy as np
import pytest

import gpuseg
from gpuseg import backends
from gpuseg.analysis.measuring import regions_of_runs
from gpuseg.analysis.rendering import draw_on
from gpuseg.analysis.tracking import Tracker
from gpuseg.data.flat_runs import LabelRuns, find_runs, most_runs, painted
from gpuseg.inputs.pictures import as_picture
from gpuseg.io.labels.tiff import compress_page
from gpuseg.methods.merging import Options
from gpuseg.methods.video.follow import Follower
from gpuseg.methods.video.stream import Stream
from tests.clips import moving_disc


def as_runs(labels):
    return LabelRuns(labels.shape, find_runs(labels))


def blotches(rng, shape, side):
    coarse = rng.integers(0, 5, [-(-length // side) for length in shape], np.int32)
    return coarse.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]].copy()


@pytest.mark.parametrize("masked", [False, True], ids=["stacked", "one by one"])
def test_a_stream_gives_the_runs_of_its_labels(backend, masked):
    frames = moving_disc(4, 24, 32, speed=3)[0]
    mask = np.tri(24, 32, 9, bool) if masked else None
    pictures = (as_picture(frame, mask) for frame in frames)
    results = Stream(Options(64), None, backend, as_runs=True).in_order(pictures)
    for (shape, runs), labels in zip(results, gpuseg.stream(frames, 64, mask=mask, backend="cpu"), strict=True):
        assert shape == labels.shape and all(map(np.array_equal, runs, find_runs(labels)))
        assert runs.start.dtype == runs.label.dtype == np.int32


def test_tracking_and_measuring():
    rng = np.random.default_rng(0)
    frames = [blotches(rng, shape, side) for shape in ((9, 14), (1, 6), (7, 1), (8, 8)) for side in (1, 3, 4, 20)]
    tracker = Tracker()
    for labels, ids in zip(frames, gpuseg.track(frames), strict=True):
        followed = tracker.follow_runs(as_runs(labels))
        assert np.array_equal(followed.pixels(), ids)
        pixels = np.where(ids[..., None], rng.random((*ids.shape, 2), np.float32), np.nan)
        table, expected = regions_of_runs(followed, pixels), gpuseg.regions(ids, pixels)
        assert list(table) == list(expected) and all(np.array_equal(table[name], expected[name]) for name in table)


def test_dense_labels_stay_pixels_and_are_tracked_among_runs(backend):
    noise = np.random.default_rng(0).integers(0, 2, (96, 96), np.uint8) * 255
    frames = [noise, np.zeros_like(noise), noise, noise]
    results = list(Stream(Options(4096), None, backend, as_runs=True).in_order(map(as_picture, frames)))
    assert [isinstance(labels, LabelRuns) for labels in results] == [False, True, False, False]
    expected = gpuseg.track(gpuseg.stream(frames, 4096, backend="cpu"))
    assert np.array_equal([painted(ids) for ids in map(Tracker().follow_runs, results)], list(expected))


@pytest.mark.parametrize("count", [-2, -1, 0, 1, 2])
def test_the_threads_agree_on_what_is_dense(count):
    labels = np.zeros(1 << 21, np.int32)
    runs = most_runs(labels.size) + count
    labels[1 - runs :] = np.arange(1, runs)  # all in the last thread's part
    found = backends.load_cpu().tracking.runs_on_host(labels)
    assert found is None if count > 0 else np.array_equal(found.pixels(), labels)


def test_runs_are_painted_again(backend):
    rng = np.random.default_rng(1)
    for shape, side in [((1, 1), 1), ((40, 30), 100), ((33, 47), 1), ((33, 47), 5)]:
        labels = blotches(rng, shape, side)
        assert np.array_equal(draw_on(backend, as_runs(labels), lambda pixels: pixels), labels)


@pytest.mark.parametrize("marked", [(), (0,), (1, 3)])
def test_follow_gives_the_runs_of_its_ids(backend, marked):
    frames = moving_disc(4, 24, 32, speed=3)[0]
    markers = {number: np.uint8(frames[number][..., 0] > 128) for number in marked} or None
    results = Follower(markers=markers, backend=backend, as_runs=True).in_order(map(as_picture, frames))
    for (shape, runs), ids in zip(results, gpuseg.follow(frames, markers=markers, backend="cpu"), strict=True):
        assert shape == ids.shape and all(map(np.array_equal, runs, find_runs(ids)))
        assert runs.start.dtype == runs.label.dtype == np.int32


@pytest.mark.parametrize("side", [2, 50, 200])
def test_a_page_has_the_same_bytes(side):
    labels = blotches(np.random.default_rng(side), (700, 900), side)
    assert compress_page(as_runs(labels)) == compress_page(labels)


@pytest.mark.parametrize("is_stable", [False, True])
def test_only_a_frame_that_may_change_is_copied(is_stable):
    picture = replace(as_picture(np.zeros((4, 4), np.uint8)), is_stable=is_stable)
    pipeline = Stream(Options(32), None, "cpu")
    (values,), _ = pipeline.submit(picture, lambda given: [given.values]).result()
    pipeline.close()
    assert np.shares_memory(values, picture.values) == is_stable
