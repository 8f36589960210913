import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from tests.pictures import patchwork


def test_a_picture_small_enough_to_work_by_hand(backend):
    labels = np.int32([[1, 1, 2], [1, 1, 2], [0, 1, 2]])
    image = np.uint8([[10, 10, 50], [10, 11, 51], [99, 12, 51]])
    assert gpuseg.render(labels, image, backend=backend)[..., 1].tolist() == [
        [11, 255, 51],
        [255, 255, 51],
        [0, 255, 51],
    ]


@pytest.mark.parametrize("shape", [(50, 70), (4, 20, 30)])
@pytest.mark.parametrize("style", ["mean", "image"])
def test_random_pictures(backend, shape, style):
    rng = np.random.default_rng(3)
    labels, image = patchwork(rng, shape, 1)[..., 0] // 40, rng.integers(0, 256, (*shape, 3), np.uint8)
    expected = image.copy()
    for label in np.unique(labels) if style == "mean" else []:
        expected[labels == label] = np.floor(image[labels == label].mean(0) + 0.5)
    expected[labels == 0] = 0
    assert_array_equal(gpuseg.render(labels, image, style=style, borders=False, backend=backend), expected)
    expected[..., :-1, :, :][np.diff(labels, axis=-2) != 0] = 255
    expected[..., :-1, :][np.diff(labels, axis=-1) != 0] = 255
    expected[labels == 0] = 0
    assert_array_equal(gpuseg.render(labels, image, style=style, backend=backend), expected)


def test_random_colours_follow_the_label(backend):
    first = gpuseg.render(np.array([[5, 6, 10**9]]), style="random", borders=False, backend=backend)[0]
    second = gpuseg.render(np.array([[6, 1, 5]]), style="random", borders=False, backend=backend)[0]
    assert_array_equal(first[:2], second[[2, 0]])
    assert len(np.unique(first, axis=0)) == 3


def test_no_data_does_not_stretch_the_colours(backend):
    labels, image = np.int32([[0, 0, 1, 1, 2, 2]]), np.float32([[-9999, -9999, 10, 10, 20, 20]])
    assert gpuseg.render(labels, image, borders=False, backend=backend)[0, :, 0].tolist() == [0, 0, 0, 0, 255, 255]


@pytest.mark.parametrize(("options", "cause"), [({"style": "neon"}, "style must be"), ({}, "needs the image")])
def test_a_bad_style_is_refused(options, cause):
    with pytest.raises(gpuseg.InputError, match=cause):
        gpuseg.render(np.ones((2, 2), int), **options)


def test_masked_pixels_enter_no_mean(backend):
    image = np.ma.masked_greater(np.uint8([[10, 250]]), 99)
    assert gpuseg.render([[1, 1]], image, backend=backend).tolist() == [[[10] * 3] * 2]
