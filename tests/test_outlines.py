"""Outlines follow the objects, and not the rows and columns of the pixels."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import gpuseg
from tests.commands import run  # noqa: F401

METHODS = {
    "srm": gpuseg.srm,
    "hierarchy": lambda image, **options: gpuseg.hierarchy(image, **options).cut(),
    "follow": lambda image, **options: next(gpuseg.follow([image], **options)),
}


def soft_balls(radius, blur, axes=2, across=3, seed=0):
    """A lattice of blurred balls in slight noise, each a little off its pixel, and their labels."""
    rng = np.random.default_rng(seed)
    period = 4 * radius
    places = np.indices((across * period,) * axes)
    cells = np.ravel_multi_index(tuple(places // period), (across,) * axes)
    centres = period / 2 + rng.uniform(-1, 1, (axes, across**axes))
    truth = np.where(np.square(places % period - centres[:, cells]).sum(axis=0) <= radius**2, cells + 1, 0)
    clean = ndimage.gaussian_filter(np.where(truth > 0, 190.0, 40.0), blur)
    return rng.normal(clean, 3).round().astype(np.uint8), truth


def mean_overlap(labels, truth):
    """The mean IoU of each object with the region that holds most of it."""
    overlaps = []
    for name in range(1, truth.max() + 1):
        region = labels == np.bincount(labels[truth == name]).argmax()
        overlaps.append((region & (truth == name)).sum() / (region | (truth == name)).sum())
    return np.mean(overlaps)


@pytest.mark.parametrize(("radius", "blur"), [(6, 1), (10, 2), (20, 3)])
@pytest.mark.parametrize("method", METHODS)
def test_soft_discs_stay_round(method, radius, blur):
    image, truth = soft_balls(radius, blur)
    assert mean_overlap(METHODS[method](image), truth) > 0.93


@pytest.mark.parametrize("method", METHODS)
def test_soft_spheres_stay_round(method):
    image, truth = soft_balls(10, 1.5, axes=3, across=2)
    assert mean_overlap(METHODS[method](image, volume=True), truth) > 0.88


def test_spheres_in_thick_slices_stay_round():
    image, truth = soft_balls(12, 2, axes=3, across=2)
    assert mean_overlap(METHODS["hierarchy"](image[::3], volume=True, spacing=(3, 1, 1)), truth[::3]) > 0.9


def test_the_default_order_is_the_papers_once_q_or_delta_is_given():
    image, _ = soft_balls(10, 2)
    q = gpuseg.settings(image)["q"]
    by_gradient, by_difference = (gpuseg.srm(image, q, order=order) for order in ("gradient", "difference"))
    assert not np.array_equal(by_gradient, by_difference)
    assert_array_equal(gpuseg.srm(image), by_gradient)
    assert_array_equal(gpuseg.srm(image, **gpuseg.settings(image)), by_gradient)
    assert_array_equal(next(gpuseg.stream([image], "auto")), by_gradient)
    assert_array_equal(gpuseg.srm(image, q), by_difference)
    assert_array_equal(next(gpuseg.stream([image], q)), by_difference)
    assert_array_equal(gpuseg.srm(image, delta=1), gpuseg.srm(image, delta=1, order="difference"))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {}),
        (["--order", "difference"], {"order": "difference"}),
        (["-q", "300"], {"q": 300}),
        (["-q", "300", "--order", "gradient"], {"q": 300, "order": "gradient"}),
    ],
)
def test_the_command_takes_the_librarys_order(run, arguments, options):  # noqa: F811
    image, _ = soft_balls(10, 2)
    Image.fromarray(image).save("a.png")
    assert run("segment", "a.png", "-o", "out", *arguments).status == 0
    assert_array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(image, **options))


@pytest.mark.parametrize("noise", [0, 3])
def test_thin_lines_keep_their_width(noise):
    lines = np.zeros((90, 90), bool)
    lines[5:80, 10] = lines[5:80, 30:32] = lines[40, 45:85] = True
    image = np.random.default_rng(0).normal(np.where(lines, 40, 210), noise).astype(np.uint8)
    assert_array_equal(gpuseg.srm(image, 1024, order="gradient") > 1, lines)


def test_an_unknown_order_is_refused():
    with pytest.raises(gpuseg.InputError, match="order must be"):
        gpuseg.srm(np.zeros((4, 4), np.uint8), order="sobel")
