import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize(("size", "shift"), [(300_001, 0), (2**18, 5), (2**19 + 3, 63), (9_000_017, 31)])
def test_a_copy_on_several_threads_touches_only_its_target(size, shift):
    from gpuseg.runtime.threads import copy

    source, memory = np.random.default_rng(size).integers(1, 256, size, np.uint8), np.zeros(size + 128, np.uint8)
    copy(source, memory[shift : shift + size])
    assert_array_equal(memory, np.pad(source, (shift, 128 - shift)))


def test_results_past_the_pinned_allowance_are_pageable(cupy, monkeypatch):
    from gpuseg.backends.cuda import transfers

    array = np.arange(600_000, dtype=np.int32)
    monkeypatch.setattr(transfers, "_lent", {})
    monkeypatch.setattr(transfers, "MOST_PINNED_IN_RESULTS", 2 * array.nbytes)
    kept = [transfers.to_host(transfers.to_device(array + k)) for k in range(3)]
    assert_array_equal(kept, array + np.arange(3)[:, None])
    assert [result.flags.owndata for result in kept] == [False, False, True]
    kept.clear()
    assert not transfers.to_host(cupy.asarray(array)).flags.owndata
