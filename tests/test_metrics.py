"""The scores, by hand and against dense formulas."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from skimage.metrics import variation_of_information

from gpuseg import InputError, metrics
from gpuseg.analysis import auction


def dense(labels, truth):
    t = np.array([[np.sum((labels == a) & (truth == b)) for b in np.unique(truth)] for a in np.unique(labels)])
    a, b, n = t.sum(1, keepdims=True), t.sum(0, keepdims=True), t.sum()
    pairs = np.triu_indices(n, 1)
    joined = [np.equal.outer(image.ravel(), image.ravel())[pairs] for image in (labels, truth)]
    return {
        "covering": (b * t / (a + b - t)).max(0).sum() / n,
        "rand_index": np.mean(joined[0] == joined[1]),
        "variation_of_information": variation_of_information(labels, truth).sum(),
        "undersegmentation": 1 - t.max(1).sum() / n,
        "oversegmentation": 1 - t.max(0).sum() / n,
        "symmetric_distance": 1 - t[linear_sum_assignment(t, maximize=True)].sum() / n,
        "correct_segmentation": 100 * t[(t >= 0.75 * a) & (t >= 0.75 * b)].sum() / n,
        "global_consistency_error": min((t * (1 - t / a)).sum(), (t * (1 - t / b)).sum()) / n,
        "local_consistency_error": (t * np.minimum(1 - t / a, 1 - t / b)).sum() / n,
    }


@pytest.mark.parametrize("seed", range(30))
def test_random_partitions(seed):
    rng = np.random.default_rng(seed)
    truth = np.sort(rng.integers(0, rng.integers(1, 12), (9, 11)), axis=rng.integers(2))
    labels = np.where(
        rng.random(truth.shape) < rng.random() ** 2, rng.integers(0, 20, truth.shape), truth // (1 + seed % 2)
    )
    expected = dense(labels, truth)
    assert metrics.scores(labels, truth) == pytest.approx(expected)
    assert {name: getattr(metrics, name)(labels, truth) for name in expected} == pytest.approx(expected)


def test_by_hand():
    scores = metrics.scores([[0, 0, 5, 5]], [[1, 1, 1, 2]])
    assert scores["covering"] == pytest.approx((3 * 2 / 3 + 1 / 2) / 4)
    assert (scores["rand_index"], scores["symmetric_distance"], scores["correct_segmentation"]) == (0.5, 0.25, 0)


def test_one_pixel_is_perfect():
    assert list(metrics.scores([[3]], [[0]]).values()) == [1, 1, 0, 0, 0, 0, 100, 0, 0]


def test_names_do_not_matter():
    labels, truth = np.random.default_rng(0).integers(0, 4, (2, 3, 8, 8))
    expected = metrics.scores(labels, truth)
    for renamed in (labels * -(2**60), labels / 3, (labels * 80).astype(">u2")):
        assert metrics.scores(renamed, truth) == pytest.approx(expected)


def test_a_mask_leaves_pixels_out():
    rng = np.random.default_rng(1)
    (labels, truth), mask = rng.integers(0, 4, (2, 10, 10)), rng.random((10, 10)) < 0.6
    expected = metrics.scores(labels[mask], truth[mask])
    assert metrics.scores(np.where(mask, labels, np.nan), truth, mask=mask) == expected
    assert metrics.scores(labels, np.ma.array(truth, mask=~mask)) == expected


def test_a_data_set_pools_covering_and_averages_the_rest():
    rng = np.random.default_rng(2)
    first, second = rng.integers(0, 3, (4, 5, 5)), rng.integers(0, 5, (2, 10, 5))
    each = [metrics.scores(first[0], truth) for truth in first[1:]], metrics.scores(*second)
    average = {name: np.mean([scores[name] for scores in each[0]]) for name in metrics.SCORES}
    assert metrics.scores(first[0], first[1:]) == metrics.scores(first[0], list(first[1:])) == pytest.approx(average)
    pooled = metrics.pool([metrics.overlap(first[0], first[1:]), metrics.overlap(*second)])
    assert pooled["covering"] == pytest.approx((75 * average["covering"] + 50 * each[1]["covering"]) / 125)
    assert pooled["rand_index"] == pytest.approx((average["rand_index"] + each[1]["rand_index"]) / 2)


def test_tables_too_large_to_be_dense():
    fours = np.arange(400_000).reshape(400, -1) // 4
    assert metrics.symmetric_distance(fours, np.roll(fours, 1, 1)) == 0.25
    assert metrics.symmetric_distance(fours, np.roll(fours, 2, 1)) == 0.5


def test_device_labels(cupy):
    labels, truth = np.random.default_rng(3).integers(0, 4, (2, 6, 6))
    assert metrics.scores(cupy.asarray(labels), [cupy.asarray(truth)]) == metrics.scores(labels, truth)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.scores([[1, 2]], [[1], [2]]), r"\(1, 2\), but the truth has shape \(2, 1\)"),
        (lambda: metrics.scores([[1, 2]], [[1, 2]], mask=[True]), "the mask has shape"),
        (lambda: metrics.scores([[1, 2]], [[1, 2]], mask=[[0, 0]]), "no pixel"),
        (lambda: metrics.scores([[1, np.nan]], [[1, 2]]), "NaN"),
        (lambda: metrics.scores([[1, 2]], []), "no annotation"),
        (lambda: metrics.pool([]), "no image"),
        (lambda: metrics.pool([metrics.overlap([1], [1])], ["dice"]), "no score named 'dice'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("budget", [1e-9, auction.BIDS_A_SEARCH], ids=["a search after every round", "as usual"])
def test_the_auction_finds_the_best_matching(monkeypatch, budget):
    monkeypatch.setattr(auction, "BIDS_A_SEARCH", budget)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y, x = np.indices((40, 40)) + (rng.random((2, 40, 40)) < rng.choice([0, 0.02, 0.5]))
        pair = [(y + 2) // 4 * 99 + (x + 2) // 4, np.arange(100).reshape(10, 10).repeat(4, 0).repeat(4, 1)]
        labels, truth = rng.integers(0, 300, (2, 40, 40)) if seed % 4 == 0 else pair[:: rng.choice([1, -1])]
        table = np.zeros((labels.max() + 1, truth.max() + 1))
        np.add.at(table, (labels, truth), 1)
        assert metrics.symmetric_distance(labels, truth) == 1 - table[linear_sum_assignment(table, True)].sum() / 1600


def test_many_regions_that_overlap_at_random_are_matched():
    """All overlaps are alike, so one search at a time would cross the whole table for each region."""
    rng = np.random.default_rng(0)
    labels, truth = np.arange(200_000).repeat(4), np.concatenate([rng.permutation(200_000) for _ in range(4)])
    truth = truth.reshape(4, -1).T.ravel()  # four perfect matchings, laid over each other
    assert metrics.symmetric_distance(labels, truth) == pytest.approx(0.75, abs=1e-4)
