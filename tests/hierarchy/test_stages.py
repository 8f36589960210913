"""The stages under the hierarchy: the CPU's against plain NumPy, and the kernels against the CPU's."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg import backends
from gpuseg.backends.cpu import BACKEND as cpu
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods import merging
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.options import TreeOptions
from tests.hierarchy import pictures, reference


@pytest.fixture
def stages(backend):
    return cpu if backend == "cpu" else backends.load_cuda()


def test_ycbcr_is_rounded_half_up(stages):
    rng = np.random.default_rng(0)
    rgb = np.concatenate([rng.integers(0, 256, (1500, 3)), rng.choice([0, 1, 250, 255], (300, 3))]).astype(np.uint8)
    converted = stages.colours.to_ycbcr(stages.to_device(rgb[None, None]))
    assert np.array_equal(stages.to_host(converted)[0, 0], reference.ycbcr(rgb))


def test_shrink_averages_unmasked_pixels(stages):
    rng = np.random.default_rng(1)
    values, mask = rng.integers(0, 256, (4, 8, 11, 2), np.uint8), rng.random((4, 8, 11)) < 0.2
    planes = stages.to_host(stages.gradients.shrink(stages.to_device(values), stages.to_device(mask), (2, 3, 4)))
    assert planes.shape == (2, 2, 3, 3)
    for channel, *cell in np.ndindex(planes.shape):
        block = tuple(slice(side * at, side * at + side) for at, side in zip(cell, (2, 3, 4), strict=True))
        kept = values[block][mask[block]][:, channel]
        assert planes[channel, *cell] == (1 + np.floor(128 * kept.mean() + 0.5) if len(kept) else 0)


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_blur_lets_no_masked_cell_in(stages, axis):
    rng = np.random.default_rng(axis)
    planes = (rng.integers(1, 32642, (2, 2, 9, 40)) * (rng.random((2, 9, 40)) < 0.7)).astype(np.uint16)
    taps = np.int32([100, 0, 900, 2096, 900, 0, 100])
    sums, weights = (ndimage.correlate1d(x.astype(int), taps, axis, mode="constant") for x in (planes, planes > 0))
    expected = np.where(planes, (sums + weights // 2) // np.maximum(weights, 1), 0)
    assert np.array_equal(stages.to_host(stages.gradients.blur(stages.to_device(planes), taps, axis)), expected)


@pytest.mark.parametrize(
    ("slope", "strength", "direction"),
    [((0, 0, 4), 32, 1), ((0, 9, 0), 48, 0), ((0, 3, 3), 33, 3), ((16, 0, 0), 64, 4)],
)
def test_a_ramp_has_the_root_of_its_slope(stages, slope, strength, direction):
    ramp = stages.to_device((1 + 128 * np.tensordot(slope, np.indices((5, 5, 5)), 1)).astype(np.uint16)[None])
    cues = stages.to_host(stages.gradients.describe(ramp, ramp, np.int32([1]), np.ones((2, 3), np.int32), (1.0, 4.0)))
    assert cues[2, 2, 2].tolist() == [strength, direction, 2 * strength]


def test_variation_pairs_unmasked_cells_two_apart(stages):
    rng = np.random.default_rng(5)
    planes = (rng.integers(1, 32642, (3, 4, 9, 40)) * (rng.random((4, 9, 40)) < 0.7)).astype(np.uint16)
    for axis, found in enumerate(stages.gradients.variation(stages.to_device(planes)), 1):
        own, others = (np.delete(planes, ends, axis).astype(int) for ends in ([0, 1], [-2, -1]))
        paired = (own * others)[0] > 0
        assert found.tolist() == [((own - others) ** 2 * paired).sum(), paired.sum()]


def test_a_grid_is_interpolated_linearly(stages):
    rng = np.random.default_rng(6)
    labels, grid = rng.integers(0, 9, (3, 7, 15), np.int32).repeat(3, 2), rng.integers(0, 256, (2, 9, 4, 3), np.uint8)
    places = [np.linspace(0, 8 * (cells - 1), pixels).astype(int) for pixels, cells in ((3, 2), (7, 9), (45, 4))]
    arguments = stages.to_device(labels), 8, stages.to_device(grid), np.concatenate(places), 8
    for channel, sums in enumerate(stages.counting.interpolated(*arguments)[:, 0].T):
        values = ndimage.map_coordinates(
            grid[..., channel], np.divide(np.meshgrid(*places, indexing="ij"), 8), float, 1
        )
        assert np.array_equal(sums, 8**3 * ndimage.sum_labels(values, labels, range(1, 9)))


def test_borders_sum_both_ends_of_their_edges(stages):
    """So many regions touch that the table has to grow."""
    rng = np.random.default_rng(2)
    labels, cues = rng.integers(0, 64, (3, 30, 41), np.int32), rng.integers(0, 256, (2, 15, 21, 3), np.uint8)
    expected = np.zeros((64, 64, 3), int)
    for pixel in map(tuple, np.argwhere(labels)):
        for other in reference.neighbours(pixel, labels):
            if labels[pixel] < labels[other]:
                ends = cues[tuple(np.floor_divide([pixel, other], 2).T)].sum(0)
                expected[labels[pixel], labels[other]] += [1, int(ends[0]), int(ends[2])]
    rows = stages.adjacency.borders(stages.to_device(labels), 63, stages.to_device(cues), 2)
    found = np.zeros_like(expected)
    np.add.at(found, (rows[:, 0] >> 32, rows[:, 0] & 0xFFFFFFFF), rows[:, 1:])
    assert np.array_equal(found, expected)


def test_many_values_stay_one_region_each():
    """The table grows several times on the way."""
    names = np.arange(75 * 75, dtype=np.uint32).reshape(1, 75, 75).repeat(2, 1).repeat(2, 2)
    labels, count = cpu.adjacency.renumber(names, None)
    assert count == 75 * 75
    assert np.array_equal(labels, names + 1)


def test_moments_pass_32_bits(stages):
    values = np.full((1, 260, 260, 1), 255, np.uint8)
    moments = stages.counting.moments(stages.to_device(np.ones((1, 260, 260), np.int32)), 1, stages.to_device(values))
    assert moments.tolist() == [[[260**2 * 255, 260**2 * 255**2]]]


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "i8", "u8", "f4"])
def test_any_label_image_is_renumbered(backend, dtype, monkeypatch):
    if backend == "cuda":
        monkeypatch.setattr(backends.load_cuda().adjacency, "FIRST_NAME_SLOTS", 4)
    rng = np.random.default_rng(3)
    names = (rng.integers(-2, 3000, (90, 70)) << (40 if dtype[-1] == "8" else 0)).astype(dtype).T[:, ::2]
    names[5, 5:9], mask = np.int64([0, -1, -1, 0]).astype(dtype), rng.random(names.shape) < 0.9
    tree = gpuseg.hierarchy(np.zeros(names.shape, np.uint8), initial=names, mask=mask, backend=backend)
    assert np.array_equal(tree.basins, reference.renumbered(names, mask))


@pytest.mark.parametrize(("scale", "spacing"), [(None, None), (300, None), (250, (2.5, 1, 1.2))])
def test_kernels_tally_what_the_cpu_does(cupy, scale, spacing):
    rng = np.random.default_rng(4)
    for _ in range(5):
        case = pictures.random_case(rng)
        picture, results = as_picture(case["image"], case["mask"], -1, case["volume"]), []
        for stages in (cpu, backends.load_cuda()):
            intensities = to_intensities(picture, None, stages)
            basins, count = merging.basins(intensities, stages.edges.edge_map(intensities, 1), 3, stages)
            view = scales.view_of(intensities, scale, stages, spacing)
            results.append(tallies.for_contours(intensities, basins, int(count), TreeOptions(), stages, view))
        np.testing.assert_equal(*results)
