import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.sequential import windows
from tests import reference
from tests.pictures import patchwork


def test_wide_averages_equal_the_reference():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shape = (1, *rng.integers(1, 20, 2)) if seed % 2 else tuple(rng.integers(1, 8, 3))
        values, mask = rng.integers(0, 256, (*shape, 2), np.uint8), rng.random(shape) < rng.choice([0.5, 1])
        delta = int(rng.integers(1, sum(shape) + 1))
        means = windows.wide_averages(values, None if mask.all() else mask, delta)
        assert_array_equal(means[mask], reference.averages(values.astype(int), mask, delta)[mask], f"seed {seed}")


def test_sums_past_32_bits():
    values = np.full((1, 4200, 4200, 1), 255, np.uint8)
    assert windows.wide_averages(values, None, 8400).min() == 255


@pytest.mark.parametrize(("shape", "delta"), [((2, 1100), 1090), ((20, 2, 50), 56)])
@pytest.mark.usefixtures("whole_and_in_slabs")
@pytest.mark.slow
def test_both_back_ends_take_the_wide_way(backend, shape, delta):
    rng = np.random.default_rng(0)
    image = patchwork(rng, shape, 3)
    options = {"q": 900, "delta": delta, "mask": rng.random(shape) < 0.9, "volume": len(shape) == 3}
    assert windows.columns_in_window((1, *shape)[-3:], delta) > 2048
    assert_array_equal(gpuseg.srm(image, **options, backend=backend), reference.srm(image, **options))


@pytest.mark.usefixtures("whole_and_in_slabs")
def test_a_huge_delta_in_a_large_volume_is_refused(backend):
    with pytest.raises(gpuseg.InputError, match="delta may be at most 128"):
        gpuseg.srm(np.zeros((258, 258, 258), np.uint8), 32, delta=129, volume=True, backend=backend)
