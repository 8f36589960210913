"""The Ward criterion's stages, against their definitions."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import backends
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.ward import agglomeration, basins
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.runtime import threads
from gpuseg.sequential.contraction import MISSING
from tests.hierarchy import pictures, ward_reference


def stages_of(backend):
    return backends.load_cpu() if backend == "cpu" else backends.load_cuda()


def test_the_rounds_are_those_of_the_reference(backend):
    rng = np.random.default_rng(0)
    for _ in range(30 if backend == "cpu" else 10):
        shape = (1, *rng.choice([1, 9, 16], 2)) if rng.random() < 0.6 else tuple(rng.choice([1, 4, 6], 3))
        values = pictures.patches(rng, shape, rng.choice([1, 3, 3, 5] if backend == "cpu" else [1, 3]), 40)
        values *= rng.random() < 0.85  # on a flat picture, the ties decide
        initial = rng.integers(0, 40, shape) if rng.random() < 0.3 else np.arange(np.prod(shape)).reshape(shape) // 2
        options = {"compactness": rng.choice([0, 1, 30]), "color_space": str(rng.choice(["ycbcr", "native"]))}
        spacing = tuple(rng.choice([1.0, 1.0, 3.0], 3))
        mask = rng.random(shape) < rng.choice([0.7, 1])
        axes = {"volume": True, "channel_axis": -1, "spacing": spacing, "mask": mask}
        tree = gpuseg.hierarchy(values, criterion="ward", initial=initial, backend=backend, **axes, **options)

        pitch = basins.plan_grid(shape, False, 1, spacing).pitch
        cost = agglomeration.cost_for(TreeOptions("ward", **options), pitch)
        merges, costs = ward_reference.agglomerate(tree.basins, values, cost)
        assert_array_equal(tree.merges, merges)
        assert_array_equal(tree.costs, costs)


@pytest.mark.parametrize("shape", [(1, 9, 13), (1, 1, 7), (1, 7, 1), (4, 5, 6), (2, 2, 2)])
def test_the_weights_of_the_sweep_are_those_of_the_reference(shape, backend):
    rng, stages = np.random.default_rng(sum(shape)), stages_of(backend)
    ramps = np.tensordot(np.indices(shape), rng.uniform(-14, 14, (3, 3)), (0, 0))
    values = (128 + ramps + rng.normal(0, 3, ramps.shape) + 250 * (rng.random(ramps.shape) < 0.03)).clip(0, 255)
    stack = Stack(stages.to_device(values.astype(np.uint8)), None, shape[0] > 1)
    for slopes in (True, False):
        found = stages.ward_basins.sweep_weights(stack.values, stack.differences(stages), (2, 3, 4), (0, 0, 0), slopes)
        found = stages.to_host(found).reshape(*shape, -1)
        for axis in range(3 - found.shape[-1], 3):
            inner, last = np.split(found[..., 2 - axis], [-1], axis)
            assert_array_equal(inner, ward_reference.sweep_weights(values.astype(np.uint8), axis, 2 + axis, slopes))
            assert (last == MISSING).all()


@pytest.mark.parametrize("count", [2, 3, 7])
def test_the_number_of_threads_changes_nothing(count, monkeypatch):
    image, mask = data.astronaut()[:200, 100:400], data.camera()[:200, :300] > 60
    scattered = np.random.default_rng(0).integers(0, 3000, mask.shape)

    def results():
        trees = [gpuseg.hierarchy(image, criterion="ward", **options) for options in ({}, {"initial": scattered})]
        labels = [gpuseg.superpixels(image, size=40, mask=mask), gpuseg.superpixels(image, 100)]
        return [*map(vars, trees), *labels]

    with threads.limit(1):
        expected = results()
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 256)
    monkeypatch.setattr(threads, "allowed", lambda: count)
    np.testing.assert_equal(results(), expected)


def test_a_ward_tree_of_the_first_release_opens_and_cuts():
    stored = Path(__file__).parents[1] / "io" / "5a866c2"
    tree = gpuseg.Tree.load(stored / "ward.tree.npz")
    with np.load(stored / "ward.cuts.npz") as cuts:
        assert_array_equal(tree.cut(), cuts["automatic"])
        assert_array_equal(tree.cut(12), cuts["twelve"])
        assert_array_equal(tree.cut(size=100), cuts["size_100"])
