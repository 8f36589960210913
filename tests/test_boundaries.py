"""Boundary precision and recall, by hand and against scikit-image's thinning and SciPy's matching."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage, sparse, spatial
from skimage.morphology import thin

from gpuseg import InputError, metrics
from gpuseg.analysis.boundaries import matched, thinned

PERFECT = {"precision": 1, "recall": 1, "f": 1}


def stripes(*borders):
    """40 rows of 60 pixels, with a vertical border before each of these columns."""
    return np.tile(np.searchsorted(borders, np.arange(60), side="right"), (40, 1))


@pytest.mark.parametrize("seed", range(12))
def test_thinning_is_guo_and_halls(seed):
    rng = np.random.default_rng(seed)
    marked = ndimage.uniform_filter(rng.random(rng.integers(1, 50, 2)), 1 + seed % 4) < rng.uniform(0.4, 0.8)
    assert_array_equal(thinned(marked), thin(marked))


@pytest.mark.parametrize("seed", range(25))
def test_the_nearest_pixels_are_matched_first_and_as_many_as_can_be(seed):
    rng = np.random.default_rng(seed)
    drawn, true = rng.random((2, 30, 40)) < rng.uniform(0.1, 0.2, (2, 1, 1))
    tolerance = rng.choice([0, 1, 1.5, 2.3, 4, 9, 50])
    distances = spatial.distance.cdist(np.argwhere(drawn), np.argwhere(true))
    found = matched(drawn, true, tolerance)

    def most_matches(pixels):
        partners = sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(distances[pixels] <= tolerance))
        return np.count_nonzero(partners >= 0)

    assert most_matches(found) == found.sum()
    for share in (1 / 8, 1 / 4, 1 / 2, 1):
        near = distances.min(1) <= share * tolerance
        assert found[near].sum() == most_matches(near)


def test_a_border_counts_within_the_tolerance():
    assert metrics.boundaries(stripes(33), stripes(30), tolerance=3) == PERFECT
    assert metrics.boundaries(stripes(33), stripes(30), tolerance=2.9) == {"precision": 0, "recall": 0, "f": 0}
    assert metrics.boundaries(stripes(59), stripes(1), tolerance=np.inf) == PERFECT
    large = [np.kron(stripes(column), np.ones((10, 1), int)) for column in (30, 33, 34)]  # 0.75% is 3.03 pixels
    assert [metrics.boundaries(labels, large[0])["f"] for labels in large] == [1, 1, 0]


def test_a_border_that_is_drawn_twice_is_right_once():
    assert metrics.boundaries(stripes(28, 32), stripes(30), tolerance=3) == {"precision": 0.5, "recall": 1, "f": 2 / 3}


def test_one_annotator_is_enough_for_precision_and_all_count_for_recall():
    assert metrics.boundary_counts(stripes(10, 30), [stripes(10), stripes(30, 50)]) == (80, 80, 120, 80)


def test_one_region():
    assert metrics.boundaries(stripes(), stripes()) == metrics.boundaries([[1]], [[2]]) == PERFECT
    assert metrics.boundaries(stripes(), stripes(30)) == {"precision": 1, "recall": 0, "f": 0}
    assert metrics.boundaries(stripes(30), stripes()) == {"precision": 0, "recall": 1, "f": 0}


def test_a_masks_edge_is_no_boundary():
    mask = stripes(45) == 0
    assert metrics.boundaries(stripes(30, 45, 50), stripes(30), mask=mask) == PERFECT
    assert metrics.boundaries(stripes(30, 50), np.ma.masked_array(stripes(30, 55), ~mask)) == PERFECT


def test_a_data_set_adds_up_the_counts():
    images = [metrics.boundary_counts(labels, stripes(10)) for labels in (stripes(10), stripes(20, 30, 40))]
    assert metrics.pool_boundaries(images) == pytest.approx({"precision": 1 / 4, "recall": 1 / 2, "f": 1 / 3})


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.ones((2, 4, 4)), {}, r"shape \(H, W\)"),
        (stripes(), {"tolerance": -1}, "tolerance"),
        (stripes(), {"tolerance": np.nan}, "tolerance"),
        (stripes(), {"tolerance": "2"}, "tolerance"),
        (stripes(), {"mask": stripes()}, "no pixel"),
    ],
)
def test_bad_input(labels, options, message):
    with pytest.raises(InputError, match=message):
        metrics.boundaries(labels, labels, **options)
