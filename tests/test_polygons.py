import sys

import numpy as np
import pytest
import shapely
from numpy.testing import assert_array_equal
from rasterio import Affine
from rasterio.features import rasterize
from skimage.measure import label

import gpuseg
from gpuseg import backends
from gpuseg.analysis.encoding import encode
from gpuseg.analysis.outlines import Outlines
from tests.pictures import patchwork, spiral

MAP = Affine(0.3, 0, 500_000.1, 0, -0.3, 4_000_000.7)


def tangle(seed):
    """Labels with holes, islands in holes, parts, and pixels that touch only at corners."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 28, 2))
    if seed % 3 == 0:
        return patchwork(rng, shape, 1)[..., 0].astype(np.int32) // 16
    return rng.choice(np.int32([0, 1, 2, 9]), shape, p=rng.dirichlet([1, 4, 2, 1]))


def painted(table, shape, transform=None):
    shapes = zip(table["geometry"], table["label"].tolist(), strict=True)
    return rasterize(shapes, shape, transform=transform or Affine.identity(), dtype="int32")


def assert_sound(table):
    shapes = table["geometry"]
    assert shapely.is_valid(shapes).all() and not shapely.is_empty(shapes).any()
    assert shapely.coverage_is_valid(shapes)  # no overlaps, and the same vertices on both sides of each border
    assert shapely.is_ccw(shapely.get_exterior_ring(shapely.get_parts(shapes))).all()


@pytest.mark.parametrize(
    "transform", [None, MAP, Affine(0.26, 0.15, 7e5, 0.15, -0.26, 4e6)], ids=["pixels", "map", "turned"]
)
def test_polygons_are_valid_and_rasterise_back(transform):
    for seed in range(60):
        labels = tangle(seed)
        table = gpuseg.polygons(labels, transform)
        assert_array_equal(table["label"], np.setdiff1d(labels, 0).astype(np.int64), strict=True)
        if labels.any():
            assert_sound(table)
            assert_array_equal(painted(table, labels.shape, transform), labels, f"seed {seed}")


def test_polygons_agree_with_the_table(backend):
    for labels in (tangle(1), tangle(3), spiral(21)):
        shapes, table = gpuseg.polygons(labels, backend=backend)["geometry"], gpuseg.regions(labels)
        assert_array_equal([shapely.area(shapes), shapely.length(shapes)], [table["area"], table["perimeter"]])
        parts = [label(labels == own, connectivity=1).max() for own in table["label"]]
        assert shapely.get_num_geometries(shapes).tolist() == parts


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        ([[1, 1], [2, 3]], "POLYGON ((0 0, 2 0, 2 1, 1 1, 0 1, 0 0))"),
        ([[1, 0], [0, 1]], "MULTIPOLYGON (((0 0, 1 0, 1 1, 0 1, 0 0)), ((1 1, 2 1, 2 2, 1 2, 1 1)))"),
        ([[1, 1, 1], [1, 0, 1], [1, 1, 0]], "POLYGON ((0 0, 3 0, 3 2, 2 2, 2 3, 0 3, 0 0), (1 1, 1 2, 2 2, 2 1, 1 1))"),
    ],
    ids=["a junction is a vertex", "parts that meet at a corner", "a hole that touches the shell"],
)
def test_cases_by_hand(labels, wanted):
    assert gpuseg.polygons(labels)["geometry"][0].wkt == wanted


@pytest.mark.parametrize("simplify", [0.8, 2, 50])
def test_simplifying_opens_no_gap(simplify):
    before = after = 0
    for seed in range(40):
        labels = tangle(seed) + seed % 2
        if labels.any():
            exact, table = gpuseg.polygons(labels), gpuseg.polygons(labels, MAP, simplify)
            assert_sound(table)
            assert_array_equal(table["label"], exact["label"])
            before, after = (
                total + shapely.count_coordinates(one["geometry"]) for total, one in ((before, exact), (after, table))
            )
        if labels.all():
            assert shapely.area(table["geometry"]).sum() == pytest.approx(labels.size * 0.3**2)
    assert after < 0.9 * before


def test_a_border_with_label_0_is_simplified_too():
    disc = np.hypot(*np.ogrid[-30:31, -30:31]) < 25
    (shape,) = gpuseg.polygons(disc, simplify=2)["geometry"]
    assert shapely.count_coordinates(shape) < 30 and shape.area == pytest.approx(disc.sum(), rel=0.03)


@pytest.mark.parametrize("connected", [True, False])
@pytest.mark.parametrize("rows", [1, 5])
def test_slabs_give_the_polygons_of_the_whole(connected, rows):
    early = 0
    for seed in range(30):
        labels = label(tangle(seed), connectivity=1).astype(np.int32) if connected else tangle(seed)
        outlines, found = Outlines(labels.shape, connected), []
        for top in range(0, len(labels), rows):
            early += len(found)
            if rings := outlines.add(encode(labels[top : top + rows], None, backends.load_cpu()).runs):
                found += zip(rings.labels.tolist(), shapely.to_wkt(rings.shapes(None)), strict=True)
        whole = gpuseg.polygons(labels)
        assert sorted(found) == list(zip(whole["label"], shapely.to_wkt(whole["geometry"]), strict=True))
    assert bool(early) == connected


def test_device_labels_give_host_polygons(cupy):
    table = gpuseg.polygons(cupy.asarray(np.int32([[7, 7, 0]])))
    assert table["label"].tolist() == [7] and table["geometry"][0].bounds == (0, 0, 2, 1)


@pytest.mark.parametrize("simplify", [0, 1])
def test_no_regions_give_empty_columns(simplify):
    assert [len(column) for column in gpuseg.polygons([[0, 0]], MAP, simplify).values()] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([np.ones((2, 2, 2), int)], "two axes"),
        ([[[1]], (1, 2, 3)], "transform"),
        ([[[1]], 5], "transform"),
        ([[[1]], (1, 1, 0, 1, 1, 0)], "invertible"),
        ([[[1]], (1, 0, np.nan, 0, 1, 0)], "transform"),
        ([[[1]], None, -1], "simplify"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(gpuseg.InputError, match=cause):
        gpuseg.polygons(*arguments)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(gpuseg.InputError, match="geo extra"):
        gpuseg.polygons([[1]])
