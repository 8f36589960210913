from collections import Counter

import networkx
import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import label, regionprops_table

import gpuseg
from gpuseg import backends
from gpuseg.analysis import contacts, region_table
from gpuseg.analysis.encoding import encode
from gpuseg.runtime import threads
from tests import reference
from tests.pictures import patchwork


def some_labels(rng, shape):
    return (patchwork(rng, shape, 1)[..., 0] // 9 * 3).astype(np.int64)


def faces_between(labels, spacing):
    """(lower, higher) → the size of their border, with 0 for the outside too."""
    padded, sizes = np.pad(labels, 1), Counter()
    for one, other in reference.neighbours(np.ones(padded.shape, bool)):
        if padded[one] != padded[other]:
            pair = tuple(sorted((padded[one].item(), padded[other].item())))
            sizes[pair] += np.prod(spacing, where=np.equal(one, other))
    return dict(sorted(sizes.items()))


def assert_same_table(table, wanted):
    assert list(table) == list(wanted)
    for name, column in wanted.items():
        assert_array_equal(table[name], column, name, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "channels"),
    [((70, 90), "u1", 3), ((1, 300), "f4", 3), ((5, 40, 9), "u1", 7), ((400, 400), "f4", 3)],
)
def test_columns_agree_with_scikit_image(backend, shape, dtype, channels):
    rng = np.random.default_rng(len(shape))
    labels, image = some_labels(rng, shape), rng.uniform(0, 255, (*shape, channels)).astype(dtype)
    table = gpuseg.regions(labels, image, backend=backend)
    properties = ["label", "area", "intensity_mean", "intensity_std", "intensity_min", "intensity_max"]
    properties += ["centroid", "bbox"]
    wanted = regionprops_table(labels, image.astype(float), properties)
    assert len(table["label"]) > 3
    assert_array_equal([table["label"], table["area"]], [wanted["label"], wanted["area"]])
    for channel in range(channels):
        assert_allclose(table[f"mean_{channel}"], wanted[f"intensity_mean-{channel}"])
        assert_allclose(table[f"std_{channel}"], wanted[f"intensity_std-{channel}"])
        assert_array_equal(table[f"min_{channel}"], wanted[f"intensity_min-{channel}"])
        assert_array_equal(table[f"max_{channel}"], wanted[f"intensity_max-{channel}"])
    for axis, name in enumerate("zyx"[-len(shape) :]):
        assert_allclose(table[f"centroid_{name}"], wanted[f"centroid-{axis}"])
        assert_array_equal(table[f"min_{name}"], wanted[f"bbox-{axis}"])
        assert_array_equal(table[f"max_{name}"] + 1, wanted[f"bbox-{axis + len(shape)}"])
    assert_same_table(table, gpuseg.regions(labels, image, backend="cpu"))


def test_new_columns_come_after_the_old():
    assert " ".join(gpuseg.regions([[1]], np.uint8([[1]]), spacing=2)) == (
        "label area mean_0 centroid_y centroid_x min_y min_x max_y max_x std_0 perimeter neighbours "
        "physical_area physical_perimeter physical_centroid_y physical_centroid_x min_0 max_0 "
        "axis_major_length axis_minor_length orientation perimeter_estimate roundness physical_axis_major_length "
        "physical_axis_minor_length physical_orientation physical_perimeter_estimate physical_roundness"
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (25, 31), (1, 6, 7), (6, 1, 7), (7, 8, 9)])
@pytest.mark.parametrize("cache", [1, contacts.LARGEST_CACHE])
def test_borders_equal_a_count_of_faces(backend, monkeypatch, shape, cache):
    monkeypatch.setattr(contacts, "LARGEST_CACHE", cache)
    monkeypatch.setattr(contacts, "RUNS_AT_ONCE", 100)
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 16)
    rng, spacing = np.random.default_rng(sum(shape)), (5, 0.25, 3)[-len(shape) :]
    labels = rng.integers(0, 4, shape) * (1 + some_labels(rng, shape) // 60)
    table, graph = (call(labels, spacing=spacing, backend=backend) for call in (gpuseg.regions, gpuseg.adjacency))
    size, border = ("area", "perimeter") if len(shape) == 2 else ("volume", "surface")
    for prefix, steps in (("", np.ones(len(shape))), ("physical_", spacing)):
        sizes = faces_between(labels, steps)
        rows = zip(graph["source"], graph["target"], graph[f"{prefix}length"], strict=True)
        assert list(rows) == [(*pair, length) for pair, length in sizes.items() if pair[0]]
        totals = [sum(length for pair, length in sizes.items() if own in pair) for own in table["label"]]
        assert table[prefix + border].tolist() == totals
    assert table["neighbours"].tolist() == [sum(own in pair for pair in sizes if pair[0]) for own in table["label"]]
    assert_array_equal(table[f"physical_{size}"], table["area"] * np.prod(spacing))
    assert_array_equal(table["physical_centroid_y"], table["centroid_y"] * 0.25)


@pytest.mark.parametrize("connected", [True, False])
@pytest.mark.parametrize("shape", [(37, 30), (9, 8, 7)])
@pytest.mark.parametrize("layers", [1, 4])
def test_slabs_give_the_table_of_the_whole_to_the_last_bit(monkeypatch, connected, shape, layers):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        labels, image = some_labels(rng, shape), rng.lognormal(0, 9, (*shape, 3)).astype(np.float32)
        labels = (label(labels, connectivity=1) if connected else labels).astype(np.int32)
        spacing = tuple(rng.choice([0.3, 0.7, 2], len(shape)).tolist())
        wanted = gpuseg.regions(labels, image, spacing=spacing)
        with monkeypatch.context() as patch:
            patch.setattr(region_table, "MOMENTS_AT_ONCE", 20)
            patch.setattr(threads, "SMALLEST_SHARE", 16)
            patch.setattr(region_table, "ROWS_AT_ONCE", 7)
            table = region_table.RegionTable(shape, labels.max(), 3, spacing, connected)
            for top in range(0, len(labels), layers):
                table.add(encode(labels[top : top + layers], image[top : top + layers], backends.load_cpu()))
            parts = list(table.parts())
        assert_same_table({name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, wanted)


@pytest.mark.parametrize("channels", [1, 20])
def test_extremes_of_negative_samples(backend, channels):
    image = np.repeat([[[-3.5], [-9], [-4], [2], [-1]]], channels, axis=-1)
    table = gpuseg.regions([[1, 1, 1, 2, 1]], image, channel_axis=-1, backend=backend)
    assert [table[f"{name}_{channels - 1}"].tolist() for name in ("min", "max")] == [[-9, 2], [-1, 2]]


def test_a_small_spread_survives_a_large_mean(backend):
    image = 1e12 + np.random.default_rng(0).random((40, 50))
    table = gpuseg.regions(np.ones(image.shape, bool), image, backend=backend)
    assert_allclose(table["std_0"], (image - 1e12).std(), rtol=1e-12)


@pytest.mark.parametrize(
    "image",
    [np.ma.masked_greater(np.uint8([[10, 250, 30, 251]]), 99), np.array([[10, np.nan, 30, -np.inf]])],
    ids=["masked", "not finite"],
)
def test_masked_pixels_lie_in_no_region(backend, image):
    table = gpuseg.regions([[1, 1, 2, 3]], image, backend=backend)
    assert_same_table(table, gpuseg.regions([[1, 0, 2, 0]], np.uint8([[10, 0, 30, 0]])))


def test_masked_labels_lie_in_no_region():
    labels = np.ma.masked_less([[1, -9, 2, 3]], 0)
    assert gpuseg.regions(labels)["label"].tolist() == [1, 2, 3] and gpuseg.adjacency(labels)["source"].tolist() == [2]


def test_huge_sparse_labels(backend):
    labels = np.array([[2**62 + 1, 0, 7], [2**62 + 1, 7, 7]], np.uint64)
    table = gpuseg.regions(labels, np.uint8([[1, 2, 3], [4, 5, 7]]), backend=backend)
    assert [table[name].tolist() for name in ("label", "area", "mean_0")] == [[7, 2**62 + 1], [3, 2], [5, 2.5]]
    assert gpuseg.adjacency(labels, backend=backend)["target"].tolist() == [2**62 + 1]


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "i4", "u8"])
@pytest.mark.parametrize("other", [0, 2, 100])
def test_types_do_not_depend_on_the_data(dtype, other):
    labels = np.array([[other > 0, other]], dtype)
    table, graph = gpuseg.regions(labels), gpuseg.adjacency(labels)
    assert {column.dtype for column in (table["label"], table["area"], *graph.values())} == {np.dtype(np.int64)}


def test_no_regions_give_empty_columns(backend):
    labels = np.zeros((4, 4), np.int32)
    for call in (gpuseg.regions, gpuseg.adjacency):
        assert {len(column) for column in call(labels, spacing=2, backend=backend).values()} == {0}


def test_device_labels_give_device_columns(cupy):
    labels = cupy.asarray(np.int32([[1, 1, 2]]))
    assert gpuseg.regions(labels, np.uint8([[10, 20, 40]]))["mean_0"].get().tolist() == [15, 40]
    assert gpuseg.adjacency(labels)["target"].get().tolist() == [2]


def test_networkx_takes_the_pairs():
    graph = networkx.from_pandas_edgelist(pandas.DataFrame(gpuseg.adjacency([[1, 1, 2], [3, 3, 2]])), edge_attr=True)
    assert graph[3][1] == {"length": 2}


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.full((2, 2), -1), "negative"),
        (np.full((2, 2), 2**63, np.uint64), "above"),
        (np.full((2, 2), 0.5), "whole numbers"),
        (np.ones((2, 3), int), "shape"),
    ],
)
def test_bad_labels_are_refused(labels, cause):
    with pytest.raises(gpuseg.InputError, match=cause):
        gpuseg.regions(labels, np.ones((2, 2)))


@pytest.mark.parametrize("spacing", [0, (1, -1), (1, 2, 3), (1, np.nan), np.inf, "1", True, [1, [2]]])
def test_a_bad_spacing_is_refused(spacing):
    with pytest.raises(gpuseg.InputError, match="spacing"):
        gpuseg.regions([[1]], spacing=spacing)
