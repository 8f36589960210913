"""Cuts, the contour map, the linkage matrix and the file."""

import pickle

import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

import gpuseg
from gpuseg import InputError, Tree
from tests.hierarchy import pictures, reference

CRITERIA = [{}, {"criterion": "kl"}, {"criterion": "bhattacharyya", "weighted": False, "alpha": 0.6}]


def random_trees(count, seed=0, **options):
    rng = np.random.default_rng(seed)
    for number in range(count):
        yield gpuseg.hierarchy(**pictures.random_case(rng), **CRITERIA[number % 3], **options)


def borders(labels):
    """The unmasked pixels with a next neighbour in another region."""
    marked = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        ahead = np.roll(labels, -1, axis)
        np.moveaxis(ahead, axis, 0)[-1] = 0
        marked |= (labels != ahead) & (labels > 0) & (ahead > 0)
    return marked


@pytest.fixture
def by_hand():
    """Four grey pixels in a row. The outer two lie in one cell each, and the inner two share a third."""
    return gpuseg.hierarchy(np.uint8([[0, 120, 121, 255]]), criterion="kl", basin=1)


def test_a_tree_worked_by_hand(by_hand):
    costs = [0, np.log(3) + 2 * np.log(3 / 2), np.log(4) + 3 * np.log(4 / 3)]
    assert by_hand.merges.tolist() == [[2, 3], [1, 2], [1, 4]]
    np.testing.assert_allclose(by_hand.costs, costs, atol=1e-7)
    middle = costs[1] / costs[2]
    np.testing.assert_allclose(by_hand.contours(), [[middle, 0, 1, 0]], atol=1e-7)
    np.testing.assert_allclose(by_hand.linkage(), [[1, 2, 0, 2], [0, 4, middle, 3], [3, 5, 1, 4]], atol=1e-7)
    assert [by_hand.cut(level=level).tolist()[0] for level in (0, 0.01, 0.9, 1)] == [
        [1, 2, 3, 4],
        [1, 2, 2, 3],
        [1, 1, 1, 2],
        [1, 1, 1, 1],
    ]
    assert [regions for regions, _ in by_hand.significant()] == [3, 2]
    assert [regions for regions, _ in by_hand.significant(5, max_regions=2)] == [2]
    assert by_hand.cut().tolist() == [[1, 2, 2, 3]]


def test_cuts_are_nested_and_in_raster_order():
    for tree in random_trees(15):
        expected = tree.basins.copy()
        for step in range(len(tree.merges) + 1):
            cut = tree.cut(tree.finest - step)
            assert cut.dtype == np.int32 and cut.max() == tree.finest - step
            assert np.array_equal(cut, reference.renumbered(expected, expected > 0))
            for kept, gone in tree.merges[step : step + 1]:
                expected[expected == gone] = kept


def test_the_contour_map_holds_every_cut(cupy):
    rng = np.random.default_rng(1)
    for options in CRITERIA * 2:
        case = pictures.random_case(rng)
        on_host = gpuseg.hierarchy(**case, **options, backend="cpu")
        on_device = gpuseg.hierarchy(**{**case, "image": cupy.asarray(case["image"])}, **options)
        contours = on_host.contours()
        assert np.array_equal(on_device.contours().get(), contours)
        for level in [0, 0.3, 1, *rng.choice(contours.ravel(), 5)]:
            assert np.array_equal(contours > level, borders(on_host.cut(level=level)))
            assert np.array_equal(on_device.cut(level=level).get(), on_host.cut(level=level))


def test_scipy_cuts_the_linkage_as_the_tree_does():
    for tree in random_trees(20, 2):
        matrix = tree.linkage()
        assert matrix.shape == (tree.finest - 1, 4)
        for level in (0.1, 0.5, 1) * (tree.finest > 1):
            assert scipy_hierarchy.to_tree(matrix).count == tree.finest
            clusters = np.append(0, scipy_hierarchy.fcluster(matrix, level, "distance"))[tree.basins]
            assert np.array_equal(reference.renumbered(clusters, clusters > 0), tree.cut(level=level))


def test_a_split_mask_makes_a_forest():
    mask = np.ones((20, 32), bool)
    mask[:, [10, 21]] = False
    tree = gpuseg.hierarchy(pictures.patches(np.random.default_rng(3), mask.shape, 3), mask=mask, basin=8)
    assert tree.coarsest == tree.cut(level=1).max() == 3
    assert tree.linkage()[-3:, 2].tolist() == [tree.levels[-1], 2, 2]
    with pytest.raises(InputError, match="3 parts"):
        tree.cut(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.cut(5), "finest partition has 4"),
        (lambda tree: tree.cut(0), "1 or more"),
        (lambda tree: tree.cut(True), "whole number"),
        (lambda tree: tree.cut(0.5), "use level="),
        (lambda tree: tree.cut(2, level=0.5), "not both"),
        (lambda tree: tree.cut(level=1.5), "from 0 to 1"),
        (lambda tree: tree.cut(level=np.nan), "from 0 to 1"),
        (lambda tree: tree.significant(-1), "count"),
        (lambda tree: tree.significant(1, max_regions=0), "max_regions"),
    ],
)
def test_bad_requests(by_hand, call, message):
    with pytest.raises(InputError, match=message):
        call(by_hand)


def test_changing_a_cut_leaves_the_tree(by_hand):
    by_hand.cut(level=0)[:] = 9
    assert by_hand.cut(4).tolist() == [[1, 2, 3, 4]]


def test_trees_survive_saving_and_pickling(tmp_path):
    nothing = gpuseg.hierarchy(np.zeros((3, 3)), mask=np.zeros((3, 3), bool))
    for tree in [*random_trees(6, 4), nothing]:
        tree.save(tmp_path / "tree.npz")
        for copy in (Tree.load(str(tmp_path / "tree.npz")), pickle.loads(pickle.dumps(tree))):
            np.testing.assert_equal(vars(copy), vars(tree))
        assert np.array_equal(Tree.load(tmp_path / "tree.npz").cut(), tree.cut())
    assert [path.name for path in tmp_path.iterdir()] == ["tree.npz"]


def test_a_device_tree_saves(cupy, tmp_path):
    tree = gpuseg.hierarchy(cupy.asarray(pictures.patches(np.random.default_rng(5), (20, 20), 3)), basin=8)
    tree.save(tmp_path / "tree.npz")
    assert np.array_equal(Tree.load(tmp_path / "tree.npz").cut(3), tree.cut(3).get())


# What users have stored must open in every later release, so this may be added to and never changed.
VERSION_1 = {
    "format_version": 1,
    "basins": np.int32([[1, 2, 3, 0]]),
    "merges": np.int32([[2, 3], [1, 2]]),
    "costs": np.array([0.25, 3.0]),
    "forced": np.array([False, False]),
    "levels": np.array([0.2, 0.75]),
    "finest": 3,
    "automatic": 2,
    "criterion": "contour",
}


def test_version_1_opens(tmp_path):
    np.savez(tmp_path / "tree.npz", **VERSION_1)
    tree = Tree.load(tmp_path / "tree.npz")
    assert (tree.cut().tolist(), tree.contours().tolist()) == ([[1, 2, 2, 0]], [[0.75, 0.2, 0, 0]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2"),
        ({"basins": np.int32([[1, 2, 9]])}, "basins"),
        ({"basins": np.int32([[-1, 2, 3]])}, "basins"),
        ({"merges": np.int32([[2, 3], [1, 7]])}, "names regions"),
        ({"merges": np.int32([[1, 2], [2, 3]])}, "has gone"),
        ({"merges": np.int32([[1, 3], [2, 3]])}, "has gone"),
        ({"levels": np.array([0.7, 0.2])}, "levels"),
        ({"costs": np.array([1.0])}, "differ"),
        ({"automatic": 0}, "names regions"),
        ({"criterion": np.array([{}])}, "pickle"),
    ],
)
def test_a_file_that_is_no_tree_is_refused(tmp_path, change, message):
    np.savez(tmp_path / "tree.npz", **VERSION_1 | change)
    with pytest.raises(InputError, match=message):
        Tree.load(tmp_path / "tree.npz")


def test_a_damaged_file_is_refused(by_hand, tmp_path):
    path = tmp_path / "tree.npz"
    by_hand.save(path)
    whole = path.read_bytes()
    np.savez(path, other=[1])
    for content in (path.read_bytes(), b"", whole[:-40], whole[:75] + bytes(20) + whole[95:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"tree\.npz is not a gpuseg tree"):
            Tree.load(path)
