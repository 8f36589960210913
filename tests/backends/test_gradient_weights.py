"""The gradient's edge weights against their definition, on each back end."""

import numba
import numpy as np
import pytest

from gpuseg import backends
from gpuseg.backends.cpu import gradient_weights
from gpuseg.data.gradient_weights import LARGEST_ENERGY, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.sequential.contraction import MISSING
from tests import reference
from tests.pictures import patchwork


def edge_map(values, mask, weights, ridges, choice):
    def work(backend):
        intensities = Intensities(backend.to_device(values), backend.to_device(mask), int(mask.sum()))
        edges = backend.edges.edge_map(intensities, 0)
        on_device = None if ridges is None else backend.to_device(ridges)
        return backend.to_host(backend.gradient_weights.reweighed(edges, intensities, weights, on_device))

    return backends.run(choice, as_picture(values, channel_axis=-1, volume=True), work).reshape(*mask.shape, -1)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_weights_are_the_definitions(backend, channels, monkeypatch):
    monkeypatch.setattr(gradient_weights, "BLOCK_PIXELS", {2: 60, 3: 100})  # so that blocks meet along every axis
    monkeypatch.setattr(gradient_weights, "LONGEST_ROW", {2: 9, 3: 5})
    for seed in range(10):
        rng = np.random.default_rng([seed, channels])
        shape = tuple(rng.integers(1, 11, 3).tolist()) if seed % 2 else (1, *rng.integers(1, 30, 2).tolist())
        extreme = np.uint8(255 * rng.integers(0, 2, (*shape, channels)))
        values = extreme if seed % 5 == 0 else patchwork(rng, shape, channels)
        mask = rng.random(shape) < rng.choice([0.7, 1, 1])
        ridges = rng.integers(0, 256, shape, np.uint8) >> rng.integers(0, 8, shape, np.uint8) if seed % 3 == 0 else None
        blurs = tuple(rng.integers(0, 3, 3).tolist())
        weights = GradientWeights(blurs, keeps_zeros=ridges is None and bool(rng.random() < 0.5))

        expected = np.full((*shape, 2 + (shape[0] > 1)), MISSING)
        for (one, other), weight in reference.gradient_weights(values, mask, blurs, ridges).items():
            if weights.keeps_zeros:
                weight = 0 if (values[one] == values[other]).all() else max(weight, 1)
            expected[(*one, np.subtract(other, one)[::-1].argmax())] = weight
        np.testing.assert_array_equal(edge_map(values, mask, weights, ridges, backend), expected, f"{seed=}")


def test_the_fourth_root_is_exact_on_both_sides_of_every_step():
    weight_of = numba.njit(lambda energy: gradient_weights.weight_of(energy))
    for weight in range(1, 255):
        least = -(-(weight**4) // 16)
        assert weight_of(least - 1) < weight <= weight_of(least)
    assert weight_of(LARGEST_ENERGY) == weight_of(2**30) == 254
