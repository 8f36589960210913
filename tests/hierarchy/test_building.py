"""What `hierarchy` takes, and what it refuses."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from skimage import data

import gpuseg
from gpuseg import InputError
from gpuseg.data import limits
from gpuseg.runtime import threads
from tests.hierarchy import pictures

IMAGE = pictures.patches(np.random.default_rng(0), (30, 40), 3)
each_kind = pytest.mark.parametrize("options", [{}, {"criterion": "kl", "model": "markov"}], ids=["contour", "markov"])


def assert_same(tree, other):
    np.testing.assert_equal(vars(tree), vars(other))


@each_kind
def test_any_layout_of_one_picture_gives_one_tree(options):
    expected, frozen = gpuseg.hierarchy(IMAGE, basin=8, **options), np.broadcast_to(IMAGE, IMAGE.shape)
    for image, layout in (
        (frozen, {}),
        (np.asfortranarray(IMAGE), {}),
        (IMAGE / 255, {}),
        (IMAGE * np.uint16(257), {"value_range": (0, 65535)}),
        (np.moveaxis(IMAGE, -1, 0), {"channel_axis": 0}),
    ):
        assert_same(gpuseg.hierarchy(image, basin=np.int16(8), bins=np.uint8(10), **layout, **options), expected)


@each_kind
def test_masked_pixels_have_no_say(options, backend):
    rng = np.random.default_rng(1)
    padded, mask = rng.integers(0, 256, (41, 47, 3), np.uint8), np.zeros((41, 47), bool)
    padded[5:35, 3:43], mask[5:35, 3:43] = IMAGE, True
    tree, expected = (
        gpuseg.hierarchy(image, mask=keep, basin=8, backend=backend, **options)
        for image, keep in ((padded, mask), (IMAGE, None))
    )
    assert np.array_equal(tree.costs, expected.costs)
    assert np.array_equal(tree.cut(5), np.pad(expected.cut(5), ((5, 6), (3, 4))))


@each_kind
@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (2, 2)])
def test_the_smallest_pictures(options, shape, backend):
    image = pictures.patches(np.random.default_rng(2), shape, 3)
    tree = gpuseg.hierarchy(image, basin=1, backend=backend, **options)
    assert tree.finest == image.size // 3 and tree.cut(1).shape == shape and tree.contours().shape == shape
    assert gpuseg.hierarchy(image, basin=10**12, backend=backend, **options).cut().tolist() == np.ones(shape).tolist()


@each_kind
def test_all_masked(options, backend):
    tree = gpuseg.hierarchy(np.full((4, 5), np.nan), backend=backend, **options)
    assert (tree.finest, tree.significant(), tree.linkage().shape) == (0, [], (0, 4))
    assert not tree.cut().any() and not tree.cut(level=1).any() and not tree.contours().any()


@each_kind
def test_regions_that_do_not_touch(options):
    tree = gpuseg.hierarchy(np.uint8([[0, 9, 200]]), mask=[[True, False, True]], **options)
    assert tree.cut().tolist() == [[1, 0, 2]]


def test_initial_regions_from_srm_count_0_as_one():
    labels = gpuseg.srm(IMAGE, q=300)
    tree = gpuseg.hierarchy(IMAGE, initial=labels.max() - labels)
    assert tree.finest > 5 and np.array_equal(tree.cut(level=0), labels)


def test_initial_regions_may_lie_on_either_side(cupy):
    labels = gpuseg.srm(IMAGE, q=300)
    expected = gpuseg.hierarchy(IMAGE, initial=labels, backend="cpu").cut(4)
    assert np.array_equal(gpuseg.hierarchy(cupy.asarray(IMAGE), initial=labels).cut(4).get(), expected)
    for backend in ("cpu", "cuda"):
        assert np.array_equal(gpuseg.hierarchy(IMAGE, initial=cupy.asarray(labels), backend=backend).cut(4), expected)
        on_device = gpuseg.hierarchy(cupy.asarray(IMAGE), initial=cupy.asarray(labels * 1.0), backend=backend)
        assert np.array_equal(on_device.cut(4).get(), expected)


@each_kind
def test_threads_change_nothing(options, monkeypatch):
    image = data.coffee()
    with threads.limit(1):
        expected = gpuseg.hierarchy(image, basin=900, backend="cpu", **options)
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 100)
    monkeypatch.setattr(threads, "cores", lambda: 5)
    with ThreadPoolExecutor(3) as pool:
        for tree in pool.map(lambda _: gpuseg.hierarchy(image, basin=900, backend="cpu", **options), range(3)):
            assert_same(tree, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "slic"}, "'ward' or 'kl' or 'bhattacharyya', not 'slic'"),
        ({"model": "markov"}, "model='markov' does not apply"),
        ({"weighted": False}, "weighted=False does not apply"),
        ({"criterion": "kl", "weighted": "no"}, "True or False"),
        ({"color_space": "lab"}, "color_space"),
        ({"bins": 1}, "from 2 to 256"),
        ({"bins": 257}, "from 2 to 256"),
        ({"bins": 4.5}, "whole number"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"basin": 0}, "basin"),
        ({"initial": np.zeros((40, 30), int)}, r"shape \(40, 30\)"),
        ({"initial": np.full((30, 40), 0.5)}, "whole numbers"),
        ({"initial": np.full((30, 40), np.nan)}, "whole numbers"),
        ({"backend": "gpu"}, "backend"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        gpuseg.hierarchy(IMAGE, **options)


def test_too_much_to_count_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"counters.*fewer bins"):
        gpuseg.hierarchy(np.zeros((100, 100)), criterion="kl", model="markov", bins=256, basin=1)
    monkeypatch.setattr(limits, "MAX_BASINS", 99)
    with pytest.raises(InputError, match="100 regions"):
        gpuseg.hierarchy(np.zeros((10, 10)), basin=1)


@pytest.mark.parametrize("criterion", ["contour", "ward", "kl"])
def test_too_many_single_pixels_are_refused_before_any_work(criterion, monkeypatch):
    monkeypatch.setattr(gpuseg.backends, "run", lambda *_: pytest.fail("the work began"))
    with pytest.raises(
        gpuseg.InputError, match=r"36,000,000 regions to start from, and the limit is (8,388,608|33,554,432)"
    ):
        gpuseg.hierarchy(np.broadcast_to(np.uint8(0), (6000, 6000)), criterion=criterion, basin=1)
