"""The contour criterion's cues, costs and order, against a reference that shares no code with them."""

from unittest.mock import Mock

import numba
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import gpuseg
from gpuseg.backends.cpu import BACKEND as cpu
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import agglomeration as contour
from gpuseg.methods.hierarchy.contour import cues, regions, scales
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.runtime import threads
from tests.hierarchy import pictures
from tests.hierarchy.contour_reference import Criterion

RNG = np.random.default_rng(0)
FACE = data.astronaut()[60:160:2, 170:290:2]
CASES = {
    "colour": {"image": FACE, "scale": 9, "basin": 60},
    "dim and masked": {
        "image": FACE[..., 1:2] // 6 + 90,
        "scale": 40,
        "basin": 60,
        "mask": RNG.random((50, 60)) < 0.93,
    },
    "reduced": {"image": FACE, "scale": 330, "basin": 60},
    "bands": {"image": pictures.patches(RNG, (30, 34), 5), "scale": 5, "basin": 45},
    "volume": {"image": pictures.patches(RNG, (7, 14, 16), 1), "scale": 70, "basin": 40, "spacing": (3, 1, 1.5)},
    "guided": {
        "image": FACE,
        "scale": 16,
        "basin": 60,
        "features": RNG.uniform(-1, 1, (6, 9, 4)),
        "edges": ndimage.gaussian_filter(RNG.random((50, 60)), 2) ** 4 * 4,
    },
}


def built(case):
    tree = gpuseg.hierarchy(**case, channel_axis=-1, volume=case["image"].ndim == 4)
    assert tree.finest > 8
    return tree, Criterion(case["image"], tree.basins, *map(case.get, ("scale", "spacing", "features", "edges")))


def touching(labels):
    ends = [np.stack([np.delete(labels, end, axis).ravel() for end in (0, -1)], 1) for axis in range(labels.ndim)]
    return [(one, other) for one, other in np.unique(np.sort(np.concatenate(ends)), axis=0).tolist() if 0 < one < other]


def in_order(labels, pair):
    """The pixels of the smaller region and of the larger."""
    return sorted((labels == pair[1], labels == pair[0]), key=np.sum)


@numba.njit
def measured(state, pair, sums):
    small, large = cues.in_order(state, pair[0], pair[1])
    return cues.of_picture(state, small, large, sums)


@pytest.mark.parametrize("name", list(CASES)[:-1])
def test_each_cue_is_as_defined(name):
    case = CASES[name]
    tree, criterion = built(case)
    intensities = to_intensities(as_picture(case["image"], case.get("mask"), -1, name == "volume"), None, cpu)
    view, basins = (
        scales.view_of(intensities, case["scale"], cpu, case.get("spacing")),
        tree.basins.reshape(intensities.values.shape[:3]),
    )
    state, borders = regions.new_regions(
        tallies.for_contours(intensities, basins, tree.finest, TreeOptions(), cpu, view)
    )
    assert (borders.pairs + 1).tolist() == [list(pair) for pair in touching(tree.basins)]
    for pair, sums in zip(*borders, strict=True):
        expected = criterion.cues(*in_order(tree.basins, pair + 1))[1]
        assert dict(zip(cues.OF_PICTURE, measured(state, pair, sums), strict=True)) == pytest.approx(
            expected, abs=0.015
        )


@pytest.mark.parametrize("name", ["colour", "reduced", "volume", "guided"])
def test_each_merge_is_the_cheapest_by_cues_measured_afresh(name, monkeypatch):
    """So what merges keep up agrees with the merged picture."""
    monkeypatch.setattr(contour, "GROWTH", 1.0)
    (tree, criterion), known = built(CASES[name]), {}
    labels = tree.basins.copy()
    for (kept, gone), cost in zip(tree.merges.tolist(), tree.costs, strict=True):
        known = {pair: known.get(pair) or criterion.log_odds(*in_order(labels, pair)) for pair in touching(labels)}
        assert np.log(cost) == pytest.approx(known[kept, gone], abs=0.08)
        assert np.log(cost) < min(known.values()) + 0.1
        labels[labels == gone] = kept
        known = {pair: odds for pair, odds in known.items() if kept not in pair}


def test_a_round_joins_each_region_to_its_cheapest_neighbour_if_that_is_larger(monkeypatch):
    monkeypatch.setattr(contour, "FEW_REGIONS", 0)
    tree, criterion = built({"image": FACE, "scale": 60, "basin": 16})
    odds = {pair: criterion.log_odds(*in_order(tree.basins, pair)) for pair in touching(tree.basins)}
    sizes, checked = np.bincount(tree.basins.ravel()), 0
    for basin in range(1, tree.finest + 1):
        (least, pair), *others = sorted((value, pair) for pair, value in odds.items() if basin in pair)
        clear = least < contour.FIRST_LIMIT - 0.1 and all(value > least + 0.1 for value, _ in others)
        if clear and sizes[basin] < sizes[sum(pair) - basin]:
            owners = tree.owners(tree.count(1 / (1 + np.exp(-least - 0.07))))
            assert owners[pair[0]] == owners[pair[1]]
            checked += 1
    assert checked > 10


def test_rounds_also_merge_a_field_of_distinct_objects(monkeypatch):
    """Its dots merge only above even odds, so the limit must rise. The cut is that of merging one at a time."""
    y, x = np.indices((400, 400))
    dots = np.where(np.hypot(y % 20 - 10, x % 20 - 10) < 6, y // 20 * 20 + x // 20 + 1, 0)
    image = np.where(dots, 200, 20).astype(np.uint8)
    one_at_a_time = gpuseg.hierarchy(image, initial=dots)
    new_graph = Mock(wraps=contour.adjacency.new_graph)
    monkeypatch.setattr(contour.adjacency, "new_graph", new_graph)
    monkeypatch.setattr(contour, "FEW_REGIONS", 50)
    by_rounds = gpuseg.hierarchy(image, initial=dots)
    assert len(np.unique(new_graph.call_args.args[0])) <= 50 and by_rounds.coarsest == 1
    assert by_rounds.automatic == one_at_a_time.automatic == dots.max() + 1


def test_joining_borders_a_few_at_a_time_changes_no_merge(monkeypatch):
    image = data.coffee()[:240, :320]
    expected = gpuseg.hierarchy(image, basin=4)
    monkeypatch.setattr("gpuseg.methods.hierarchy.graph.borders.MOST_AT_ONCE", 500)
    np.testing.assert_equal(vars(gpuseg.hierarchy(image, basin=4)), vars(expected))


def test_threads_change_no_merge(monkeypatch):
    image, trees = data.coffee()[:240, :320], []
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 1 << 10)
    for count in (1, 2, 7):
        with threads.limit(count):
            trees.append(gpuseg.hierarchy(image, basin=4))
    assert trees[0].finest > 2 * contour.FEW_REGIONS
    for tree in trees[1:]:
        np.testing.assert_equal(vars(tree), vars(trees[0]))
    for count in (2000, 300, 10):
        labels = trees[0].cut(count)
        boxes = enumerate(ndimage.find_objects(labels), 1)
        assert [ndimage.label(labels[box] == label)[1] for label, box in boxes] == [1] * count
