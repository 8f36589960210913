"""The default criterion."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

import gpuseg
from gpuseg import metrics
from gpuseg.backends.cpu import BACKEND as cpu
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods.hierarchy.contour import scales
from tests import reference
from tests.hierarchy import pictures


def noisy(image, deviation):
    return np.clip(image + np.random.default_rng(0).normal(0, deviation, image.shape), 0, 255).astype(np.uint8)


def test_every_back_end_gives_one_tree(cupy):
    rng = np.random.default_rng(0)
    for case in [*(pictures.random_case(rng) for _ in range(8)), {"image": data.astronaut()[:70, 150:240]}]:
        np.testing.assert_equal(*(vars(gpuseg.hierarchy(**case, backend=backend)) for backend in ("cpu", "cuda")))


@pytest.mark.parametrize("deviation", [0, 5])
@pytest.mark.parametrize("side", [64, 300])
@pytest.mark.parametrize(
    "colours",
    [[40, 100, 160, 220], [[200, 40, 40], [40, 200, 40], [40, 40, 200], [220, 220, 220]]],
    ids=["grey", "rgb"],
)
def test_a_clean_picture_gets_its_own_regions(colours, side, deviation):
    quarters = np.kron([[1, 2], [3, 4]], np.ones((side // 2, side // 2), int))
    assert np.array_equal(gpuseg.hierarchy(noisy(np.array(colours)[quarters - 1], deviation)).cut(), quarters)


def test_one_channel_of_many_is_enough():
    halves = 1 + np.indices((96, 96))[1] // 48
    cube = np.full((96, 96, 40), 100.0)
    cube[..., 17] += 60 * halves
    assert metrics.covering(gpuseg.hierarchy(noisy(cube, 6), channel_axis=-1).cut(), halves) > 0.99


def test_a_ball_in_a_volume():
    ball = ((np.indices((32, 32, 32)) - 16) ** 2).sum(0) < 120
    assert metrics.covering(gpuseg.hierarchy(noisy(60 + 100.0 * ball, 8), volume=True).cut(), ball) > 0.95


def test_a_speck_outlasts_the_automatic_cut_but_not_a_large_region():
    image = np.where(np.indices((200, 200))[1] < 100, 110.0, 150.0)
    image[40:52, 40:52] = 255
    tree = gpuseg.hierarchy(noisy(image, 4))
    assert tree.cut().max() == 3
    assert np.array_equal(tree.cut(2), 1 + np.indices((200, 200))[1] // 100)


def test_noise_is_one_region():
    assert gpuseg.hierarchy(noisy(np.full((150, 150, 3), 128), 30)).cut().max() == 1
    assert gpuseg.hierarchy(np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)).cut().max() == 1


def test_a_level_means_the_same_at_any_size():
    coverings = []  # in one picture alone, a single large merge near even odds can go either way
    for image in (data.coffee(), data.astronaut(), data.rocket()):
        small = Image.fromarray(image).resize((480, 320))
        trees = gpuseg.hierarchy(small), gpuseg.hierarchy(small.resize((1920, 1280)))
        assert trees[1].finest > 6 * trees[0].finest
        for level in (0.3, 0.5, 0.7):
            assert 0.6 < trees[1].count(level) / trees[0].count(level) < 1.8
        coverings.append(metrics.covering(trees[1].cut()[2::4, 2::4], trees[0].cut()))
    assert np.mean(coverings) > 0.6
    assert np.array_equal(trees[0].cut(), trees[0].cut(level=0.5))


def test_regions_are_connected():
    labels = gpuseg.hierarchy(data.chelsea()).cut(30)
    assert [ndimage.label(labels == label)[1] for label in range(1, 31)] == [1] * 30


@pytest.mark.parametrize("seed", range(8))
def test_the_basins_are_the_definitions_and_polishing_keeps_each_whole(backend, seed):
    case = pictures.random_case(np.random.default_rng(seed)) | {"initial": None, "backend": backend}
    values, mask = case["image"].astype(int), case["mask"]
    weights = reference.gradient_weights(values, mask, (1, 1, 1))
    expected = reference.Regions(values, mask)
    expected.absorb_small(sorted(weights, key=weights.get), case["basin"])
    unpolished = gpuseg.hierarchy(**case, scale=200)
    assert np.array_equal(unpolished.basins, expected.labels())
    polished = gpuseg.hierarchy(**case, scale=20)
    assert polished.finest == unpolished.finest and np.array_equal(polished.basins > 0, mask)
    assert all(ndimage.label(polished.basins == basin)[1] == 1 for basin in range(1, polished.finest + 1))


def test_what_adds_nothing_changes_nothing():
    grey = data.camera()[::4, ::4]
    expected = gpuseg.hierarchy(grey)
    for image in (np.dstack([grey] * 3), np.dstack([grey, np.full_like(grey, 255)])):
        assert np.array_equal(gpuseg.hierarchy(image).costs, expected.costs)
    assert np.array_equal(gpuseg.hierarchy(grey[None], volume=True).costs, expected.costs)


def test_a_wider_field_has_more_of_the_same_regions():
    one, many = (gpuseg.hierarchy(np.tile(data.coins(), (times, times))) for times in (1, 3))
    assert 24 < one.automatic < 30
    assert many.automatic == pytest.approx(9 * one.automatic, rel=0.15)


@pytest.mark.parametrize("image", [data.coins(), data.astronaut()[::2, ::2]], ids=["coins", "astronaut"])
def test_contrast_does_not_matter(image):
    dim = image // 5
    hot = dim.copy()
    hot[9, 9:11] = 255
    expected = gpuseg.hierarchy(5 * dim)
    assert np.array_equal(gpuseg.hierarchy(dim + 150).cut(), gpuseg.hierarchy(dim).cut())
    for other in (dim, hot):
        tree = gpuseg.hierarchy(other)
        assert tree.automatic == pytest.approx(expected.automatic, rel=0.3)
        assert metrics.covering(tree.cut(), expected.cut()) > 0.7


def spots(width, side):
    places = np.indices((side, side)) % (3 * width) - 1.5 * width
    return ndimage.label(np.hypot(*places) < width / 2)[0]


def test_the_scale_follows_the_objects_and_not_the_field():
    def scale(image, mask=None):
        return scales.measure(to_intensities(as_picture(image, mask), None, cpu), cpu)

    small = noisy(20 + 30 * (spots(14, 420) > 0), 4)
    assert 10 < scale(small) < 21
    assert scale(small[:168, :168]) == pytest.approx(scale(small), rel=0.1)
    assert scale(np.pad(small, 150), np.pad(small >= 0, 150)) == pytest.approx(scale(small), rel=0.1)
    assert scale(small[:168, :168].repeat(3, 0).repeat(3, 1)) == pytest.approx(3 * scale(small), rel=0.15)
    assert scale(data.coffee()) == pytest.approx(np.sqrt(400 * 600) / scales.OBJECTS_ACROSS, rel=0.01)


def test_a_stated_scale_finds_small_objects_in_a_scene():
    truth = spots(6, 252)
    image = noisy(np.where(np.indices(truth.shape)[1] < 126, 30, 150) + 60 * (truth > 0), 4)
    assert gpuseg.hierarchy(image, scale=6).automatic == pytest.approx(truth.max() + 2, rel=0.05)
    assert gpuseg.hierarchy(image).automatic < truth.max() / 4


def test_the_order_of_bands_does_not_matter():
    bands = pictures.patches(np.random.default_rng(0), (60, 70), 3) // np.uint8([1, 3, 2])
    costs = (gpuseg.hierarchy(bands[..., order], color_space="native").costs for order in ([0, 1, 2], [2, 0, 1]))
    assert np.array_equal(*costs)
