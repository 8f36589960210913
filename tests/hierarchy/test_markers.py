"""Cuts by markers."""

from collections import Counter

import numpy as np
import pytest

import gpuseg
from gpuseg import InputError, Tree
from gpuseg.methods.hierarchy.dendrogram import nearest_marker
from tests.hierarchy import pictures


def assert_nearest(labels, markers, pixels, sources):
    """Each of `pixels` has the marker of one of the nearest `sources`."""
    seeds = np.argwhere(sources & (markers > 0))
    for place in np.argwhere(pixels):
        distances = ((seeds - place) ** 2).sum(axis=1)
        assert labels[*place] in markers[*seeds[distances == distances.min()].T]


def edge_ends(array):
    """The values at the start and at the end of every edge, in both directions."""
    moved = [np.moveaxis(array, axis, 0) for axis in range(array.ndim)]
    lower, upper = (np.concatenate([each[part].ravel() for each in moved]) for part in (slice(-1), slice(1, None)))
    return np.append(lower, upper), np.append(upper, lower)


def assert_as_defined(labels, tree, markers):
    """Walk the merges on whole pictures. Distances and votes may tie, so each choice is checked and then taken."""
    regions, expected, marked, gains = tree.basins.copy(), np.zeros_like(labels), Counter(), Counter()
    for basin in np.unique(regions[(markers > 0) & (regions > 0)]):
        assert_nearest(labels, markers, regions == basin, regions == basin)
        expected[regions == basin] = labels[regions == basin]
        if len(names := np.unique(labels[regions == basin])) == 1:
            marked[names[0]] += 1
    starts, ends = edge_ends(regions)
    eases = np.zeros(len(starts))
    for (kept, gone), cost in zip(tree.merges, tree.costs, strict=True):
        starts[starts == gone], ends[ends == gone] = kept, kept
        eases[(starts == ends) & (eases == 0)] = 1 / max(cost, 1e-4) ** 2

    for kept, gone in tree.merges:
        for bare, other in ((regions == kept, regions == gone), (regions == gone, regions == kept)):
            if not expected[bare].any() and expected[other].any():
                (winner,), held = np.unique(labels[bare]), set(markers[other]) - {0}
                inside, voters = edge_ends(bare)[0], edge_ends(expected)[1]
                votes = {
                    name: eases[inside & (voters == name)].sum() * (1 + gains[name] / max(marked[name], 1))
                    for name in set(voters[inside]) - {0}
                }
                assert held == {winner} if len(held) == 1 else votes[winner] == pytest.approx(max(votes.values()))
                expected[bare] = winner
                gains[winner] += len(np.unique(tree.basins[bare]))
        regions[regions == gone] = kept
    stranded = (expected == 0) & (regions > 0)
    assert_nearest(labels, markers, stranded, regions > 0)
    assert np.array_equal(labels[~stranded], expected[~stranded]) and labels.dtype == np.int32


def random_markers(rng, shape):
    markers = rng.choice([1, 2, 3, 900, 2**31 - 1], shape) * (rng.random(shape) < rng.choice([0.01, 0.1, 0.6]))
    markers.flat[0] = 2
    return markers.astype(np.int32)


@pytest.mark.parametrize("by_transform", [False, True])
def test_random_markers_spread_as_defined(by_transform, monkeypatch):
    if by_transform:
        monkeypatch.setattr(
            nearest_marker, "_compare_pairs", lambda _places, _marks, bounds, _steps: np.zeros(len(bounds) - 1, bool)
        )
    rng = np.random.default_rng(by_transform)
    for _ in range(40):
        tree = gpuseg.hierarchy(**pictures.random_case(rng), criterion="kl")
        for _ in range(2):
            markers = random_markers(rng, tree.basins.shape)
            assert_as_defined(tree.cut(markers=markers), tree, markers)


def test_a_device_tree_gives_the_same_cut_on_the_device(cupy):
    rng = np.random.default_rng(2)
    for number in range(8):
        case = pictures.random_case(rng)
        markers = random_markers(rng, case["mask"].shape)
        expected = gpuseg.hierarchy(**case, criterion="kl", backend="cpu").cut(markers=markers)
        tree = gpuseg.hierarchy(**case | {"image": cupy.asarray(case["image"])}, criterion="kl")
        labels = tree.cut(markers=cupy.asarray(markers) if number % 2 else markers)
        assert isinstance(labels, cupy.ndarray) and np.array_equal(labels.get(), expected)


def test_one_click_in_each_region_of_a_cut_gives_that_cut():
    rng = np.random.default_rng(3)
    tree = gpuseg.hierarchy(pictures.patches(rng, (40, 50), 3), basin=6)
    for count in (1, 2, 9, 40, tree.finest):
        regions, markers = tree.cut(count), np.zeros((40, 50), np.int32)
        for label in range(1, count + 1):
            markers.flat[rng.choice(np.flatnonzero(regions == label))] = label
        assert np.array_equal(tree.cut(markers=markers), regions)


def test_a_large_basin_is_split_halfway_between_two_strokes():
    tree = gpuseg.hierarchy(np.zeros((1000, 1100), np.uint8), initial=np.zeros((1000, 1100), np.int32))
    markers = np.zeros((1000, 1100), np.int32)
    markers[:, 100], markers[:, 501] = 5, 9
    assert (tree.cut(markers=markers) == np.where(np.arange(1100) <= 300, 5, 9)).all()


def test_strokes_that_share_a_value_pick_out_objects_in_a_saved_tree(tmp_path):
    truth = np.ones((60, 90), np.int32)
    truth[10:30, 10:30] = truth[35:55, 60:80] = 4
    image = np.uint8(50 * truth + np.random.default_rng(0).integers(0, 9, truth.shape))
    markers = np.zeros_like(truth)
    markers[20, 15:25] = markers[45, 70] = 4
    markers[2, 40:60] = 1
    tree = gpuseg.hierarchy(image)
    labels = tree.cut(markers=markers)
    assert (labels != truth).mean() < 0.01
    tree.save(tmp_path / "tree.npz")
    assert np.array_equal(Tree.load(tmp_path / "tree.npz").cut(markers=markers), labels)


@pytest.fixture(scope="module")
def row():
    return gpuseg.hierarchy(np.uint8([[0, 0, 10, 10, 250, 250]]), initial=[[0, 0, 1, 1, 2, 2]], mask=[[0, *[1] * 5]])


def test_any_kind_of_label_image_will_do(row):
    markers = np.array([[9, 7, 0, 0, 0, 3]])
    hidden = np.ma.masked_equal([[0, 7, 8, 0, 0, 3]], 8)
    for given in (markers.tolist(), markers.astype(float), markers.astype(">u4"), markers.repeat(2, 1)[:, ::2], hidden):
        assert row.cut(markers=given).tolist() == [[0, 7, 7, 7, 3, 3]]
    assert row.cut(markers=markers == 3).tolist() == [[0, 1, 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("markers", "complaint"),
    [
        ([[0] * 6], "at least one pixel"),
        ([[1, 0, 0, 0, 0, 0]], "not masked"),
        ([[0, 1, 0]], "shape"),
        (np.int32([[0, 1, 0, 0, 0, -1]]), "from -1 to 1"),
        ([[0, 1, 0, 0, 0, 2**31]], "from 0 to 2,147,483,647"),
        ([[0, 1.5, 0, 0, 0, 0]], "whole numbers"),
    ],
)
def test_bad_markers(row, markers, complaint):
    with pytest.raises(InputError, match=complaint):
        row.cut(markers=markers)


def test_markers_go_with_no_other_choice(row):
    with pytest.raises(InputError, match="markers alone"):
        row.cut(2, markers=[[0, 1, 0, 0, 0, 2]])


@pytest.mark.parametrize("gap", [False, True], ids=["one basin", "cut off by a mask"])
@pytest.mark.parametrize("seeds", [4, 3000], ids=["by pairs", "by a transform"])
def test_distances_use_the_spacing_even_after_saving(tmp_path, gap, seeds):
    from scipy.ndimage import distance_transform_edt

    shape, spacing = (12, 40, 40), (5.1, 0.7, 0.9)
    rng = np.random.default_rng(0)
    markers = np.zeros(shape, np.int32)
    markers[*rng.integers(0, (12, 40, 20), (seeds, 3)).T] = 1 + np.arange(seeds)
    mask = np.indices(shape)[2] != (20 if gap else -1)
    halves = gap & (np.indices(shape)[2] > 20)
    tree = gpuseg.hierarchy(np.zeros(shape), volume=True, initial=halves, mask=mask, spacing=spacing)
    tree.save(tmp_path / "tree.npz")
    labels = gpuseg.Tree.load(tmp_path / "tree.npz").cut(markers=markers)

    places = np.zeros((seeds + 1, 3))
    places[markers[markers > 0]] = np.argwhere(markers)
    distances = np.linalg.norm((places[labels[mask]] - np.argwhere(mask)) * spacing, axis=1)
    assert distances == pytest.approx(distance_transform_edt(markers == 0, spacing)[mask])
