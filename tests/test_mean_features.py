"""`mean_features` against enlarging the features and averaging them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gpuseg
from gpuseg import InputError
from tests.test_examples import run_page


def enlarged_means(labels, features, count):
    zoom = [*np.divide(labels.shape, features.shape[:-1]), 1]
    enlarged = ndimage.zoom(features.astype(float), zoom, order=1, mode="nearest", grid_mode=True)
    return np.array([enlarged[labels == k].sum(0) / max((labels == k).sum(), 1) for k in range(1, count + 1)])


def random_case(seed, axes):
    """Grids that are coarser or finer than the labels, which have long runs, zeros and gaps."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, 1, 2, 4, 7], rng.integers(1, 9, axes)).repeat(rng.integers(1, 6), axis=-1)
    labels.flat[0] = 7
    return labels, rng.normal(size=(*rng.integers(1, 12, axes), rng.integers(1, 6)))


@pytest.mark.parametrize("seed", range(8))
def test_pictures_and_volumes(backend, seed):
    labels, features = random_case(seed, 2 + seed % 2)
    means = gpuseg.mean_features(labels, features, volume=labels.ndim == 3, backend=backend)
    assert_allclose(means, enlarged_means(labels, features, 7), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float16, ">f4", np.uint8])
def test_a_batch_is_padded_with_zeros(backend, dtype):
    rng = np.random.default_rng(0)
    labels = (rng.integers(0, 1000, (3, 9, 14)) % np.reshape([3, 6, 1], (3, 1, 1))).astype(np.uint8)
    features = rng.integers(0, 200, (3, 4, 5, 2)).astype(dtype)
    means = gpuseg.mean_features(labels, features.transpose(0, 3, 1, 2), channel_axis=1, backend=backend)
    assert means.dtype == np.float32
    assert_allclose(means, [enlarged_means(*pair, 5) for pair in zip(labels, features, strict=True)], rtol=1e-6)


def test_no_region_gives_no_row(backend):
    assert gpuseg.mean_features(np.zeros((2, 4, 4), int), np.ones((2, 1, 1, 3)), backend=backend).shape == (2, 0, 3)


def test_the_result_lies_where_the_features_do(cupy):
    labels, features = random_case(1, 2)
    expected = gpuseg.mean_features(labels, features)
    for given in (labels, cupy.asarray(labels)):
        assert_array_equal(gpuseg.mean_features(given, cupy.asarray(features)).get(), expected)
    assert_array_equal(gpuseg.mean_features(cupy.asarray(labels), features), expected)


@pytest.mark.parametrize(
    ("labels", "features", "options", "message"),
    [
        ([[1, -2]], np.ones((1, 1, 1)), {}, "negative"),
        ([[1, 2**40]], np.ones((1, 1, 1)), {}, "renumber"),
        ([[1, 2]], np.ones((4, 4)), {}, r"\(h, w, D\)"),
        ([[1, 2]], np.ones((4, 4, 2)), {"channel_axis": 3}, "channel_axis"),
        ([[1, 2]], np.ones((4, 4, 2)), {"volume": True}, "three axes"),
        ([[1, 2]], np.ma.masked_all((4, 4, 2)), {}, "masked"),
        ([[[1, 2]]], np.ones((2, 4, 4, 2)), {}, "volume=True"),
    ],
)
def test_bad_input(labels, features, options, message):
    with pytest.raises(InputError, match=message):
        gpuseg.mean_features(labels, features, **options)


def test_a_tensor_has_the_values_and_gradients_of_enlarging():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    labels = torch.randint(0, 5, (2, 11, 13))
    features = torch.randn(2, 3, 4, 5, dtype=torch.float64, requires_grad=True)
    enlarged = torch.nn.functional.interpolate(features, (11, 13), mode="bilinear", align_corners=False)
    members = torch.nn.functional.one_hot(labels)[..., 1:].double()
    expected = torch.einsum("bhwn,bdhw->bnd", members / members.sum((1, 2), keepdim=True), enlarged)
    means = gpuseg.mean_features(labels, features, channel_axis=1)
    torch.testing.assert_close(means, expected)
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), features) for result in (means, expected)))
    assert gpuseg.mean_features(labels, features.bfloat16(), channel_axis=1).dtype == torch.bfloat16
    assert gpuseg.mean_features(0 * labels, features, channel_axis=1).shape == (2, 0, 3)


def test_the_page_on_tokens():
    pytest.importorskip("torch")
    names = run_page("tokens.md")
    assert names["tokens"].shape == (2, 196, 64) and names["backbone"].weight.grad.any()
    assert names["by_pixel"].shape == (224, 224, 64)
    centroids = gpuseg.regions(names["labels"][1])["centroid_x"]
    assert_allclose(223 * names["centres"][1, :, 1], centroids, atol=0.02)
