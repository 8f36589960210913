import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import regionprops_table

import gpuseg
from tests.pictures import patchwork


@pytest.mark.parametrize(
    ("shape", "dtype"), [((70, 90), "u1"), ((1, 300), "f4"), ((5, 40, 9), "u1"), ((400, 400), "f4")]
)
def test_columns_agree_with_scikit_image(backend, shape, dtype):
    rng = np.random.default_rng(len(shape))
    labels = (patchwork(rng, shape, 1)[..., 0] // 9 * 3).astype(np.int64)
    image = rng.uniform(0, 255, (*shape, 3)).astype(dtype)
    table = gpuseg.regions(labels, image, backend=backend)
    wanted = regionprops_table(labels, image.astype(float), ["label", "area", "intensity_mean", "centroid", "bbox"])
    assert len(table) == len(wanted) and len(table["label"]) > 3
    assert_array_equal([table["label"], table["area"]], [wanted["label"], wanted["area"]])
    for channel in range(3):
        assert_allclose(table[f"mean_{channel}"], wanted[f"intensity_mean-{channel}"])
    for axis, name in enumerate("zyx"[-len(shape) :]):
        assert_allclose(table[f"centroid_{name}"], wanted[f"centroid-{axis}"])
        assert_array_equal(table[f"min_{name}"], wanted[f"bbox-{axis}"])
        assert_array_equal(table[f"max_{name}"] + 1, wanted[f"bbox-{axis + len(shape)}"])


def test_huge_sparse_labels(backend):
    table = gpuseg.regions(np.array([[2**40, 0, 7], [2**40, 7, 7]]), np.uint8([[1, 2, 3], [4, 5, 7]]), backend=backend)
    assert [table[name].tolist() for name in ("label", "area", "mean_0")] == [[7, 2**40], [3, 2], [5, 2.5]]


def test_no_regions_give_empty_columns(backend):
    table = gpuseg.regions(np.zeros((4, 4), np.int32), backend=backend)
    assert {len(column) for column in table.values()} == {0}


def test_device_labels_give_device_columns(cupy):
    table = gpuseg.regions(cupy.asarray(np.int32([[1, 1, 2]])), np.uint8([[10, 20, 40]]))
    assert table["mean_0"].get().tolist() == [15, 40]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(np.full((2, 2), -1), "negative"), (np.ones((2, 2)), "integers"), (np.ones((2, 3), int), "shape")],
)
def test_bad_labels_are_refused(labels, cause):
    with pytest.raises(gpuseg.InputError, match=cause):
        gpuseg.regions(labels, np.ones((2, 2)))
