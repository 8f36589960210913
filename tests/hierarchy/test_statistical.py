"""The paper's eight criteria."""

import itertools

import numpy as np
import pytest
from skimage import data

import gpuseg
from gpuseg.methods.hierarchy.statistical import agglomeration as statistical
from tests.hierarchy import pictures, reference
from tests.pictures import digest

COSTS = list(itertools.product(("kl", "bhattacharyya"), (True, False)))
METHODS = [{"criterion": c, "model": m, "weighted": w} for m in ("iid", "markov") for c, w in COSTS]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(map(str, method.values())))


def assert_as_defined(tree, image, **method):
    levels = image.reshape(*tree.basins.shape, -1)
    expected = reference.merges(reference.ycbcr(levels) if levels.shape[-1] == 3 else levels, tree.basins, **method)
    assert tree.merges.tolist() == [[kept, gone] for kept, gone, _, _ in expected]
    assert tree.forced.tolist() == [merge[3] for merge in expected]
    np.testing.assert_allclose(tree.costs, [merge[2] for merge in expected], atol=2**-23)
    return expected


@pytest.mark.parametrize(
    ("criterion", "model", "weighted", "digests"),
    [
        ("kl", "iid", True, {10: "5ebb8532e729"}),
        ("kl", "markov", True, {10: "b9ef4789f07b"}),
        ("bhattacharyya", "iid", True, {10: "c09fb25e5d89"}),
        ("bhattacharyya", "markov", True, {10: "bab6a1ac74dd"}),
        ("kl", "iid", False, {10: "024e8739cf6d", 50: "c0fc293d51db"}),
        ("kl", "markov", False, {10: "024e8739cf6d", 50: "c4c83328ec55"}),
        ("bhattacharyya", "iid", False, {10: "024e8739cf6d", 50: "fefc4bd37409"}),
        ("bhattacharyya", "markov", False, {10: "024e8739cf6d", 50: "4d6d39289531"}),
    ],
)
def test_right_answers_in_grey(criterion, model, weighted, digests):
    tree = gpuseg.hierarchy(data.camera(), criterion=criterion, model=model, weighted=weighted, basin=400)
    assert tree.finest == 111
    assert {regions: digest(tree.cut(regions)) for regions in digests} == digests


def test_right_answer_in_colour():
    tree = gpuseg.hierarchy(data.astronaut(), criterion="kl")
    assert (tree.finest, digest(tree.basins), digest(tree.cut(10))) == (595, "12934a5c3d85", "2ba6703bf2f6")


@each_method
def test_random_pictures_merge_as_defined(method, backend, monkeypatch):
    rng = np.random.default_rng(METHODS.index(method))
    for _ in range(12 if backend == "cpu" else 3):
        monkeypatch.setattr(statistical, "HUB_DEGREE", int(rng.choice([0, 3, 32])))
        case, options = (
            pictures.random_case(rng),
            {"bins": int(rng.integers(2, 12)), "alpha": rng.choice([0, 0.15, 0.9])},
        )
        tree = gpuseg.hierarchy(**case, **method, **options, backend=backend)
        if case["initial"] is not None:
            assert np.array_equal(tree.basins, reference.renumbered(case["initial"], case["mask"]))
        ranked = reference.significance(assert_as_defined(tree, case["image"], **method, **options), tree.finest)
        np.testing.assert_allclose(tree.significant(50), ranked)
        assert tree.cut().max() == (ranked[0][0] if ranked and ranked[0][1] > 0 else tree.coarsest)


@each_method
@pytest.mark.parametrize("kind", pictures.DOTS)
def test_a_hub_merges_as_defined(method, kind):
    image, regions = pictures.dots(np.random.default_rng(1), 7, kind)
    assert_as_defined(gpuseg.hierarchy(image, initial=regions, **method), image, **method)


@each_method
def test_bounds_change_no_merge(method, monkeypatch):
    """On graphs too large for the reference, against evaluating every edge after every change."""
    rng = np.random.default_rng(2)
    cases = [pictures.dots(rng, 20, kind) for kind in pictures.DOTS]
    cases += [
        (image[::-1], regions[::-1] + rng.integers(0, 2, (80, 1)) * (regions[::-1] == 0)) for image, regions in cases
    ]
    for image, regions in [*cases, (data.coffee()[::3, ::3], None), (data.logo()[::4, ::4], None)]:
        trees = []
        for degree in (0, 32, 10**9):
            monkeypatch.setattr(statistical, "HUB_DEGREE", degree)
            trees.append(gpuseg.hierarchy(image, initial=regions, basin=4, alpha=0.5, backend="cpu", **method))
        assert all(np.array_equal(tree.merges, trees[-1].merges) for tree in trees)
        assert all(np.array_equal(tree.costs, trees[-1].costs) for tree in trees)


@each_method
@pytest.mark.parametrize("kind", pictures.DOTS)
def test_a_hub_evaluates_few_edges(method, kind, monkeypatch):
    results, agglomerate = [], statistical.agglomerate

    def counted(*arguments):
        results.append(agglomerate(*arguments))
        return results[-1]

    monkeypatch.setattr(statistical, "agglomerate", counted)
    image, regions = pictures.dots(np.random.default_rng(3), 50, kind)
    gpuseg.hierarchy(image, initial=regions, backend="cpu", **method)
    assert results[0][1] < 200 * 2500  # evaluating all after each merge would take 1,250 for each dot


def test_native_colours_are_not_converted():
    image = pictures.patches(np.random.default_rng(4), (20, 20), 3)
    tree = gpuseg.hierarchy(image, criterion="kl", color_space="native", basin=8)
    assert tree.merges.tolist() == [list(merge[:2]) for merge in reference.merges(image, tree.basins, "kl")]


def test_ties_go_to_the_lowest_labels():
    tree = gpuseg.hierarchy(np.zeros((2, 3), np.uint8), criterion="kl", initial=[[5, 4, 3], [2, 1, 0]])
    assert tree.merges.tolist() == [[1, 2], [1, 3], [1, 4], [1, 5], [1, 6]]
    assert (tree.cut().max(), tree.cut(level=0).max(), tree.cut(level=1).max()) == (1, 6, 1)
