"""Labels that leave the engine as runs are tracked, measured and compressed as their pixels would be."""

from dataclasses import replace

import numpy as np
import pytest

import gpuseg
from gpuseg.analysis.measuring import regions_of_runs
from gpuseg.analysis.tracking import Tracker
from gpuseg.data.flat_runs import LabelRuns, find_runs
from gpuseg.inputs.pictures import as_picture
from gpuseg.io.labels.tiff import compress_page
from gpuseg.methods.merging import Options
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
