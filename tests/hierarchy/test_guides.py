"""What guides the contour criterion beside the picture: features, an edge map and the spacing."""

import sys

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.segmentation import find_boundaries

import gpuseg
from gpuseg import metrics
from gpuseg.methods.hierarchy.contour import dinov2
from tests.hierarchy import pictures

HALVES = 1 + (np.indices((96, 120))[1] >= 67)


def noisy(image, deviation):
    return np.clip(image + np.random.default_rng(0).normal(0, deviation, image.shape), 0, 255).astype(np.uint8)


def features_of(regions, step, length):
    rng = np.random.default_rng(1)
    coarse = regions[(slice(step // 2, None, step),) * regions.ndim]
    return rng.normal(size=(regions.max() + 1, length))[coarse] + rng.normal(0, 0.1, (*coarse.shape, length))


@pytest.mark.parametrize(("step", "length"), [(12, 384), (1, 3), (8, 1)])
def test_features_join_what_looks_unlike_and_borders_stay_sharp(step, length):
    stripes = np.where(np.indices(HALVES.shape)[0] // 24 % 2, 110, 135)
    image = noisy(np.where(HALVES == 1, stripes, 190), 10)
    assert gpuseg.hierarchy(image).cut().max() > 2
    assert np.array_equal(gpuseg.hierarchy(image, features=features_of(HALVES, step, length)).cut(), HALVES)


def test_the_units_of_features_do_not_matter():
    image, features = data.astronaut()[::6, ::6], np.random.default_rng(0).integers(0, 200, (7, 9, 40))
    expected = gpuseg.hierarchy(image, features=features)
    for same in (np.uint8(features), features * 2.0**1000, np.float16(features - 99), np.asfortranarray(features)):
        assert np.array_equal(gpuseg.hierarchy(image, features=same).costs, expected.costs)
    assert np.isfinite(gpuseg.hierarchy(image, features=np.ones((1, 1, 40))).costs).all()


@pytest.mark.parametrize("shape", [(90, 110), (20, 30, 34)])
def test_an_edge_map_draws_borders_that_the_picture_lacks(shape):
    seeds = np.ones(shape, bool)
    seeds[tuple(np.random.default_rng(2).integers(0, shape, (6, len(shape))).T)] = False
    cells = np.ravel_multi_index(ndimage.distance_transform_edt(seeds, None, False, True), shape)
    edges = ndimage.gaussian_filter(find_boundaries(cells).astype(float), 1).clip(0, 1)
    for form in (edges, np.uint8(255 * edges)):
        labels = gpuseg.hierarchy(noisy(np.full(shape, 120), 3), edges=form, volume=len(shape) == 3).cut()
        assert metrics.covering(labels, cells) > 0.93


def test_every_back_end_gives_one_tree(cupy):
    rng = np.random.default_rng(0)
    for _ in range(4):
        case = pictures.random_case(rng)
        shape = case["mask"].shape
        case |= {"features": rng.random((*rng.integers(1, 9, len(shape)), 20)), "edges": rng.random(shape)}
        case["spacing"] = rng.uniform(1, 4, len(shape))
        expected = gpuseg.hierarchy(**case, backend="cpu")
        case |= {name: cupy.asarray(case[name]) for name in ("image", "features", "edges")}
        tree = gpuseg.hierarchy(**case)
        np.testing.assert_equal(vars(tree) | {"basins": tree.basins.get()}, vars(expected))


def test_thick_slices_give_the_same_objects():
    balls = ndimage.label((((np.indices((48, 72, 72)) % 24 - 11.5) ** 2).sum(0)) < 64)[0]
    volume = noisy(40 + 120 * ndimage.gaussian_filter(1.0 * (balls > 0), 0.7), 6)
    for axis, spacing in ((0, (2, 0.5, 0.5)), (2, (1, 1, 4))):
        image, truth = (array.take(range(1, array.shape[axis], 4), axis) for array in (volume, balls))
        labels = gpuseg.hierarchy(image, volume=True, spacing=spacing).cut()
        assert len(set(ndimage.median(labels, truth, range(19)))) == 19  # each ball, and the background
        assert metrics.covering(labels, truth) > 0.93
    even = (gpuseg.hierarchy(image, volume=True, spacing=spacing).costs for spacing in (None, 0.3))
    assert np.array_equal(*even)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"features": np.zeros((4, 4))}, r"shape \(height, width, D\)"),
        ({"features": np.zeros((4, 4, 0))}, "shape"),
        ({"features": np.full((4, 4, 2), np.nan)}, "finite"),
        ({"features": "dino"}, "'dinov2'"),
        ({"features": "dinov2", "criterion": "kl"}, "only to the contour"),
        ({"edges": np.zeros((4, 4))}, "has shape"),
        ({"edges": np.full((8, 8), 3.0)}, "from 0 to 1"),
        ({"edges": np.full((8, 8), np.nan)}, "from 0 to 1"),
        ({"edges": np.zeros((8, 8)), "criterion": "kl"}, "only to the contour"),
        ({"spacing": (1, 0)}, "spacing"),
        *(({"scale": scale}, "scale must be") for scale in (0, np.nan, np.inf, True, "9")),
        ({"scale": 9, "criterion": "kl"}, "only to the contour"),
    ],
)
def test_bad_guides_are_refused(keywords, message):
    with pytest.raises(gpuseg.InputError, match=message):
        gpuseg.hierarchy(np.zeros((8, 8), np.uint8), **keywords)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(gpuseg.InputError, match=r"gpuseg\[learned\]"):
        gpuseg.hierarchy(np.zeros((8, 8), np.uint8), features=tmp_path)


def test_dinov2_from_the_hub_and_from_a_folder(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    image, model = data.astronaut()[::8, ::8], dinov2.load("dinov2", False)
    features = dinov2.features_of(image[None], True, model)[0]
    assert features.shape == (18, 18, 384)
    hair, other_hair, suit = (vector / np.linalg.norm(vector) for vector in features[[1, 2, 12], [7, 9, 5]])
    assert hair @ other_hair > hair @ suit + 0.2

    expected = gpuseg.hierarchy(image, features=features)
    assert not np.array_equal(expected.costs, gpuseg.hierarchy(image).costs)
    assert np.array_equal(gpuseg.hierarchy(image, features="dinov2").costs, expected.costs)
    volume = np.moveaxis(image[::3, ::3], 2, 0)
    assert gpuseg.hierarchy(volume, volume=True, features="dinov2").basins.shape == volume.shape
    with pytest.raises(gpuseg.InputError, match="cannot load"):
        gpuseg.hierarchy(image, features=tmp_path)
    model.save_pretrained(tmp_path)
    assert np.array_equal(gpuseg.hierarchy(image, features=tmp_path).costs, expected.costs)
