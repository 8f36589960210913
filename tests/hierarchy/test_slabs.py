"""Superpixels and trees in slabs are those of the whole picture."""

import itertools

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import InputError
from gpuseg.inputs.sources import ArraySource
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.slabs import building, passes
from gpuseg.methods.srm.slabs import layout, segmenting
from gpuseg.runtime import memory
from tests.hierarchy import pictures


@pytest.fixture
def in_random_slabs(monkeypatch, tmp_path):
    """Whatever has a budget goes in a few slabs, of which one is a single row, and half of its tables to the disk."""
    rng = np.random.default_rng(0)

    def lay_out(needs, *_):
        row, *others = rng.integers(0, needs.height, 3).tolist()
        cuts = sorted({0, row, row + 1, *others, needs.height})
        spans = [layout.Span(a, b, layout.Halo(int(a > 0), int(b < needs.height))) for a, b in itertools.pairwise(cuts)]
        return layout.Layout(spans, 2)

    def allocate(tables, length, dtype, allocate=memory.Tables.allocate):
        return (tables.on_disk if rng.random() < 0.5 else allocate.__get__(tables))(length, dtype)

    monkeypatch.setattr(segmenting, "is_one_slab", lambda _needs, _size, budget, *_: not isinstance(budget, int))
    monkeypatch.setattr(segmenting, "lay_out", lay_out)
    monkeypatch.setattr(memory.Tables, "allocate", allocate)
    yield tmp_path
    assert not list(tmp_path.iterdir())


def random_case(rng):
    volume = rng.random() < 0.3
    shape = tuple(rng.choice([1, 2, 5, 17, 20] if volume else [1, 3, 33, 40, 57, 70], 2 + volume).tolist())
    image = pictures.patches(rng, shape, rng.choice([1, 3]), rng.choice([0, 12, 120])) * np.uint8(rng.random() < 0.9)
    mask = rng.random(shape) < rng.choice([0, 0.85], p=[0.1, 0.9]) if rng.random() < 0.4 else None
    spacing = tuple(rng.choice([1.0, 1.0, 3.0], len(shape)).tolist())
    return {"image": image, "mask": mask, "channel_axis": -1, "volume": volume}, spacing


def test_random_superpixels(backend, in_random_slabs):
    rng = np.random.default_rng(0)
    for _ in range(60 if backend == "cpu" else 3):
        case, spacing = random_case(rng)
        options = {**case, "spacing": spacing, "size": rng.choice([1, 6, 40, 250, 600])}
        labels = gpuseg.superpixels(**options, backend=backend, memory="1GB", scratch=in_random_slabs)
        assert_array_equal(labels, gpuseg.superpixels(**options, backend="cpu"))


@pytest.mark.parametrize("criterion", building.CRITERIA)
def test_random_trees_their_cuts_and_their_contours(criterion, in_random_slabs):
    rng = np.random.default_rng(1)
    for _ in range(40):
        case, spacing = random_case(rng)
        chosen = {"criterion": criterion, "basin": [None, 3, 30][rng.integers(3)]}
        if criterion == "contour":
            chosen["scale"] = [None, None, 12, 250, 600][rng.integers(5)]
        expected = gpuseg.hierarchy(**case, **chosen, spacing=spacing)
        source, options = ArraySource(**case), TreeOptions(**chosen)
        needs = building.needs_of(layout.Needs.of(source, 0), options)
        with passes.passes_over(source, needs, None, "cpu", segmenting.Resources(10**9, in_random_slabs)) as over:
            tree = building.tree_in_slabs(over, options, spacing)
            np.testing.assert_equal(vars(tree), vars(expected))
            cut = [labels for _, labels, _ in building.cut_in_slabs(over, tree, tree.automatic).slabs(lambda *_: None)]
            assert_array_equal(np.concatenate(cut, over.axis).reshape(source.shape), expected.cut())
            contours = np.concatenate(list(building.contours_in_slabs(over, tree)), over.axis)
            assert_array_equal(contours.reshape(source.shape), expected.contours())


def test_from_zarr_to_zarr_with_a_measured_range(tmp_path):
    pixels = data.astronaut().transpose(2, 0, 1) * np.uint16(13)
    image = zarr.create_array(tmp_path / "in.zarr", data=pixels, chunks=(3, 64, 256))
    out = zarr.create_array(tmp_path / "out.zarr", shape=(512, 512), dtype="int32", chunks=(32, 256))
    assert gpuseg.superpixels(image, 500, channel_axis=0, out=out, memory="20MB") is out
    assert_array_equal(out[:], gpuseg.superpixels(pixels, 500, channel_axis=0))


def test_what_cannot_be_done_in_slabs_is_refused(tmp_path):
    image = data.camera()
    with pytest.raises(InputError, match="too little for even one slab"):
        gpuseg.superpixels(image, 50, memory="100kB", scratch=tmp_path)
    with pytest.raises(InputError, match="allow more"):
        gpuseg.superpixels(image, size=4, memory="10MB", scratch=tmp_path)
    with pytest.raises(InputError, match="at least 256"):
        gpuseg.superpixels(image, 5, mask=np.indices(image.shape)[1] % 2, memory="10MB", scratch=tmp_path)
    with pytest.raises(InputError, match="batch"):
        gpuseg.superpixels(image[None], 5, batch=True, memory="1GB")
    assert not list(tmp_path.iterdir())
