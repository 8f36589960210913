"""The steps of `objects`, against plain definitions."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from gpuseg.methods.objects import distances, finding, nodes, outlines, selection, shapes
from gpuseg.methods.objects.cues import Context
from gpuseg.methods.objects.signal import Levels
from tests.pictures import patchwork


def random_forest(seed, basin_scale=6):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(3, 9, 3)) if seed % 2 else (1, *rng.integers(6, 16, 2))
    spacing = (2.0, 1.0, 1.5) if seed % 2 else (1.0, 1.0, 1.0)
    signal, mask = patchwork(rng, shape, 1)[..., 0], rng.random(shape) < rng.choice([0.85, 1])
    context = Context(Levels(0, 100, 200, 1, 1, 0), basin_scale, False, 2 + seed % 2, spacing)
    forest = finding.contour_forest(signal, mask, context, "cpu")
    return forest, finding.field_of(signal, mask, context), mask


def shifted(array, way, axis):
    return np.roll(np.pad(array, 1), way, axis)[1:-1, 1:-1, 1:-1]


def pixels_of(found, forest):
    regions = [forest.leaves == leaf for leaf in range(forest.leaf_count + 1)]
    for one, other in found.children[forest.leaf_count + 1 :]:
        regions.append(regions[one] | regions[other])
    return regions


@pytest.mark.parametrize("seed", range(8))
def test_each_nodes_sums_are_those_of_its_pixels(seed):
    forest, field, mask = random_forest(seed)
    found, values = nodes.nodes_of(forest, field), field.signal.astype(float)
    for sums, region in list(zip(found.sums, pixels_of(found, forest), strict=True))[1:]:
        z, y, x = np.nonzero(region)
        over_pixels = [z**0, z, y, x, z * z, y * y, x * x, z * y, z * x, y * x, values[region], values[region] ** 2]
        assert_allclose(sums[: nodes.SURROUNDINGS], np.sum(over_pixels, axis=1))
        outline = step = frame = 0
        for axis in range(len(mask) == 1, 3):
            for way in (-1, 1):
                inside, valid, there = (shifted(array, way, axis) for array in (region, mask, values))
                face = np.prod(field.spacing) / field.spacing[axis]
                outline += face * (region & valid & ~inside).sum()
                step += face * (values - there)[region & valid & ~inside].sum()
                frame += face * (region & ~valid).sum()
        assert_allclose(sums[[nodes.OUTLINE, nodes.STEP, nodes.FRAME]], [outline, step, frame], atol=1e-6)


@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_no_disjoint_nodes_are_worth_more_than_the_chosen(seed):
    forest, field, _ = random_forest(seed, basin_scale=28)
    found = nodes.nodes_of(forest, field)
    regions, worth = pixels_of(found, forest), np.random.default_rng(seed).normal(0.3, 1, len(found.sums))
    useful = [node for node in range(1, len(worth)) if worth[node] > 0]
    choices = (choice for count in range(forest.leaf_count + 1) for choice in combinations(useful, count))
    best = max(worth[[*choice]].sum() for choice in choices if np.max(sum(regions[node] for node in choice)) < 2)
    chosen = np.unique(selection.best_disjoint(found, worth))[1:]
    assert worth[chosen].sum() == pytest.approx(best)


@pytest.mark.parametrize("seed", range(6))
def test_distances_are_euclidean_within_each_region(seed):
    rng = np.random.default_rng(seed)
    regions = np.int32(rng.integers(0, 4, (3, 5, 6)).repeat(4, 0).repeat(5, 1).repeat(3, 2)[: 1 if seed % 2 else None])
    spacing = tuple(rng.uniform(1, 3, 3))
    expected = sum(ndimage.distance_transform_edt(regions == name, spacing) for name in (1, 2, 3))
    assert_allclose(np.sqrt(distances.squared_distances(regions, spacing)), expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_holes_are_filled_where_one_object_encloses_them(seed):
    rng = np.random.default_rng(seed)
    shape = (1, 30, 40) if seed % 2 else (12, 12, 16)
    mask = rng.random(shape) < 0.98
    labels = np.int32((1 + (np.arange(shape[2]) > 7)) * (rng.random(shape) < 0.8) * mask)
    expected = labels.copy()
    gaps, count = ndimage.label(np.squeeze(labels) == 0)
    for gap in range(1, count + 1):
        around = np.pad(np.squeeze(labels), 1)[
            ndimage.binary_dilation(np.pad(gaps == gap, 1)) & np.pad(gaps != gap, 1, constant_values=True)
        ]
        if around.min() == around.max() == 2 and np.squeeze(mask)[gaps == gap].all():
            expected[(gaps == gap).reshape(shape)] = 2
    context = Context(Levels(0, 100, 200, 1, 1, 0), 6, False, 3 - seed % 2, (1.0, 1.0, 1.0))
    assert not np.array_equal(labels, expected)
    outlines.fill_holes(labels, np.array([0, 0, np.inf]), finding.field_of(np.uint8(labels), mask, context))
    assert np.array_equal(labels, expected)


@pytest.mark.parametrize("degrees", [0, 20, 45, 70])
def test_two_discs_part_along_the_line_between_them_at_any_angle(degrees):
    y, x = np.indices((90, 90)) - 44.6
    along = y * np.sin(np.radians(degrees)) + x * np.cos(np.radians(degrees))
    both = x**2 + y**2 - 2 * 15 * abs(along) + 15**2 < 20**2
    parts = shapes.parts_of(np.int32(both)[None], (1.0, 1.0, 1.0))
    assert parts.leaf_count == 2 and len(parts.merges) == 1
    assert all(len(np.unique(parts.leaves[0][both & (side * along > 2.5)])) == 1 for side in (-1, 1))
