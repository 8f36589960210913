"""The columns of `regions` that describe shape, against scikit-image and against shapes whose measures are known."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special
from scipy.spatial.transform import Rotation
from skimage.measure import regionprops_table

import gpuseg
from gpuseg.analysis import contacts
from gpuseg.analysis.crofton import OutlineEstimator, step_weights
from gpuseg.analysis.encoding import encode
from gpuseg.backends import load_cpu
from gpuseg.runtime import threads


def points(reach, spacing, centre=0.0):
    """The coordinates of a grid's pixels, last, from a `centre` that is given in pixels."""
    lines = [np.arange(-math.ceil(reach / step) - 1, math.ceil(reach / step) + 2) for step in spacing]
    return (np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1) - centre) * spacing


def outline(labels, spacing=None):
    name = "perimeter_estimate" if np.ndim(labels) == 2 else "surface_estimate"
    return gpuseg.regions(labels, spacing=spacing)[name if spacing is None else f"physical_{name}"]


def blobs(rng, shape):
    """Labels that touch, in several parts, and with single pixels among them."""
    smooth = ndimage.gaussian_filter(rng.normal(size=(9, *shape)), (0, *[1.5] * len(shape))).argmax(0)
    return np.where(rng.random(shape) < 0.03, rng.integers(9, 40, shape), smooth)


@pytest.mark.parametrize("spacing", [(1, 1), (0.3, 2), (1, 1, 1), (3, 0.5, 0.7)])
def test_axes_agree_with_scikit_image(spacing):
    labels = blobs(np.random.default_rng(0), (40, 50) if len(spacing) == 2 else (9, 12, 14))
    table = gpuseg.regions(labels, spacing=spacing)
    for prefix, steps in (("", None), ("physical_", spacing)):
        names = ["axis_major_length", "axis_minor_length"]
        wanted = regionprops_table(labels, None, names, spacing=steps)
        for name in names:
            assert_allclose(table[prefix + name], wanted[name], atol=1e-5)
        if len(spacing) == 2:
            angles = regionprops_table(labels, None, ["orientation"], spacing=steps)["orientation"]
            is_oblong = wanted["axis_major_length"] > wanted["axis_minor_length"] + 1e-6
            assert_allclose(np.sin(table[f"{prefix}orientation"] - angles)[is_oblong], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "turns"),
    [([[1], [1]], 0), ([[1, 1]], 2), ([[1, 0], [0, 1]], 1), ([[0, 1], [1, 0]], -1), ([[1]], -1), ([[1, 1]] * 2, -1)],
)
def test_the_orientation_of_the_smallest_regions(labels, turns):
    wanted = regionprops_table(np.array(labels), None, ["orientation"])["orientation"]
    assert gpuseg.regions(labels)["orientation"] == wanted == turns * math.pi / 4


def test_a_volumes_axes_are_those_of_its_covariance():
    labels = blobs(np.random.default_rng(1), (9, 12, 14))
    spacing = 2, 0.5, 0.7
    table = gpuseg.regions(labels, spacing=spacing)
    lengths = np.transpose([table[f"physical_axis_{name}_length"] for name in ("minor", "middle", "major")])
    directions = np.transpose([table[f"physical_orientation_{axis}"] for axis in "zyx"])
    for label, own_lengths, direction in zip(table["label"], lengths, directions, strict=True):
        covariance = np.cov(np.argwhere(labels == label) * spacing, rowvar=False, bias=True)
        if (labels == label).sum() > 1:
            variances = np.linalg.eigvalsh(covariance)
            assert_allclose(own_lengths**2 / 20, variances, atol=1e-9)
            assert_allclose(covariance @ direction, variances[-1] * direction, atol=1e-9)
        assert tuple(direction) > (0, 0, 0) and np.linalg.norm(direction) == pytest.approx(1)


def test_a_shape_measures_the_same_far_from_the_origin():
    near = np.tril(np.ones((3, 5), np.uint8), 1)
    far = gpuseg.regions(np.pad(near, ((0, 0), (3_000_000, 0))))
    for name in ("axis_major_length", "axis_minor_length", "orientation", "perimeter_estimate"):
        assert far[name] == gpuseg.regions(near)[name]


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.5), (0.2, 1), (1, 1, 1), (2, 1, 1), (2, 0.5, 0.5), (0.5, 1, 2)])
def test_discs_and_balls_of_radius_ten_are_within_three_percent(spacing):
    truth = 20 * math.pi if len(spacing) == 2 else 400 * math.pi
    on_the_grid = product((0, 0.5), repeat=len(spacing))
    for centre in [*on_the_grid, *np.random.default_rng(0).random((8, len(spacing)))]:
        squares = np.square(points(10, spacing, centre)).sum(-1)
        for ball in (squares < 100, squares <= 100):
            assert outline(ball, spacing) == pytest.approx(truth, rel=0.03)
            assert 0.94 < gpuseg.regions(ball, spacing=spacing)["physical_roundness"] <= 1


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.25)])
@pytest.mark.parametrize("angle", [0, 0.3, math.pi / 4, -1.2])
def test_a_turned_ellipse(spacing, angle):
    cos, sin = math.cos(angle), math.sin(angle)
    turned = points(40, spacing, 0.3) @ [[cos, -sin], [sin, cos]]
    table = gpuseg.regions(np.square(turned / (40, 15)).sum(-1) < 1, spacing=spacing)
    perimeter = 160 * special.ellipe(1 - (15 / 40) ** 2)
    wanted = {"axis_major_length": 80, "axis_minor_length": 30, "perimeter_estimate": perimeter}
    for name, value in (wanted | {"roundness": 4 * math.pi**2 * 600 / perimeter**2}).items():
        assert table[f"physical_{name}"] == pytest.approx(value, rel=0.02)
    assert table["physical_orientation"] == pytest.approx(angle, abs=0.01)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.5, 0.5)])
@pytest.mark.parametrize("turn", [(0, 0, 0), (0, math.pi / 2, 0), (0.3, 0.9, -0.5)])
def test_a_turned_ellipsoid(spacing, turn):
    rotation = Rotation.from_rotvec(turn).as_matrix()
    a, b, c = radii = 20, 14, 10
    table = gpuseg.regions(np.square(points(a, spacing, 0.3) @ rotation / radii).sum(-1) < 1, spacing=spacing)
    surface = 4 * math.pi * a * b * c * special.elliprg(a**-2, b**-2, c**-2)
    assert table["physical_surface_estimate"] == pytest.approx(surface, rel=0.03)
    lengths = [table[f"physical_axis_{name}_length"][0] for name in ("major", "middle", "minor")]
    assert_allclose(lengths, np.multiply(radii, 2), rtol=0.02)
    assert abs(np.dot([table[f"physical_orientation_{axis}"][0] for axis in "zyx"], rotation[:, 0])) > 0.999


@pytest.mark.parametrize(
    ("shape", "least"),
    [((100, 60), 0.97), ((10, 10), 0.93), ((1, 100), 0.99), ((30, 40, 50), 0.9), ((1, 50, 50), 0.96)],
)
def test_boxes_come_out_a_little_short(shape, least):
    exact = sum(2 * math.prod(shape) / side for side in shape)
    assert least * exact < outline(np.ones(shape, bool)) < exact


@pytest.mark.parametrize(("shape", "wanted"), [((1, 1), math.sqrt(4 * math.pi)), ((1, 1, 1), math.cbrt(36 * math.pi))])
def test_a_single_pixel_is_a_disc_or_a_ball(shape, wanted):
    labels = np.ones(shape, bool)
    assert outline(labels) == pytest.approx(wanted) and gpuseg.regions(labels)["roundness"] == 1


def test_a_hole_adds_its_outline():
    radii = np.linalg.norm(points(20, (1, 1), 0.3), axis=-1)
    assert outline((radii > 10) & (radii < 20)) == pytest.approx(60 * math.pi, rel=0.02)


@pytest.mark.parametrize("spacing", [(1, 1), (1, 3), (1, 1, 1), (4, 1, 2)])
def test_neither_neighbours_nor_the_frame_nor_mirrors_change_an_outline(spacing):
    labels = blobs(np.random.default_rng(2), (20, 25) if len(spacing) == 2 else (6, 7, 8))
    together = outline(labels, spacing)
    assert_array_equal(together, [outline(np.pad(labels == own, 3), spacing)[0] for own in np.unique(labels)[1:]])
    for axis in range(labels.ndim):
        assert_allclose(outline(np.flip(labels, axis), spacing), together, rtol=1e-6)
    assert_allclose(outline(labels.T, spacing[::-1]), together, rtol=1e-6)


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 9), (9, 1), (13, 2), (17, 19), (1, 5, 6), (5, 1, 6), (5, 6, 1), (6, 7, 8)]
)
def test_runs_share_out_the_entries_of_every_line(monkeypatch, shape):
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 16)
    rng = np.random.default_rng(sum(shape))
    for _ in range(6):
        spacing = tuple(rng.choice([0.1, 0.5, 1, 3], len(shape)).tolist())
        labels = rng.choice(3, shape, p=(0.1, 0.7, 0.2)).astype(np.int32)
        wanted = np.zeros(3)
        for step, weight in step_weights(spacing).items():
            entered = labels[ndimage.shift(labels, step, order=0) != labels]
            wanted += weight * np.bincount(entered, minlength=3)
        runs, shares = OutlineEstimator(shape, spacing).add(encode(labels, None, load_cpu()).runs)
        assert_allclose(np.bincount(runs.labels, shares[:, 1], 3)[1:], wanted[1:])


@pytest.mark.parametrize("spacing", [(0.1, 7), (1e-9, 1e-3), (5, 0.3, 0.3), (1e-6, 1, 1e6)])
def test_a_spacing_changes_no_column_in_pixels(monkeypatch, spacing):
    labels = blobs(np.random.default_rng(3), (20, 25) if len(spacing) == 2 else (6, 7, 8))
    plain = gpuseg.regions(labels)
    monkeypatch.setattr(contacts, "RUNS_AT_ONCE", 30)
    table = gpuseg.regions(labels, spacing=spacing)
    assert all(np.isfinite(column).all() for column in table.values())
    for name, column in plain.items():
        assert_array_equal(table[name], column, name)
