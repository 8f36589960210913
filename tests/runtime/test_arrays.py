import numpy as np
import pytest

from gpuseg.runtime.arrays import CACHE_LINE, HUGE_PAGE, SHORT, aligned


@pytest.mark.parametrize(("length", "unit"), [(0, 1), (5, 4), (SHORT, CACHE_LINE), (HUGE_PAGE // 2 + 1, HUGE_PAGE)])
def test_longer_arrays_start_at_rounder_addresses(length, unit):
    array = aligned(length, np.uint32)
    assert (array.shape, array.dtype, array.ctypes.data % unit) == ((length,), np.uint32, 0)
