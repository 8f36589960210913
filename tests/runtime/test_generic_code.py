"""Generic code for jobs with little work."""

import numpy as np
import pytest

import gpuseg
from gpuseg.runtime import jit
from gpuseg.runtime.jit import caching, generic_code, signatures
from tests import reference
from tests.commands import blocks


@jit.jit
def width_times_axes(fields: signatures.Fields, steps: signatures.Steps):
    return len(fields) * len(steps)


@pytest.fixture
def generic_only(monkeypatch):
    """As after installing: no specific code is at hand."""

    def call(self, *arguments):
        return jit.CPUDispatcher.__call__(self, *signatures.generic_arguments(self.py_func, arguments))

    monkeypatch.setattr(jit._Entry, "__call__", call)


def test_little_work_compiles_one_signature_unless_the_specific_one_is_at_hand(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "folders", lambda: caching.Folders([tmp_path], tmp_path))
    assert jit.jit(width_times_axes.py_func)((0, 0), (1, 2)) == 4  # as another process would
    with generic_code.expecting(2):
        generic_code.note(generic_code.MOST_PIXELS // 2)
        assert width_times_axes((0, 0), (1, 2)) == 4
        assert [width_times_axes((0,) * n, (1, 2, 3)) for n in (1, 3, 4)] == [3, 9, 12]
        assert len(width_times_axes.signatures) == 2
        generic_code.note(generic_code.MOST_PIXELS // 2 + 1)
        assert width_times_axes((0,), (1, 2, 3)) == 3 and len(width_times_axes.signatures) == 3
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("shape", [(40, 50, 1), (150, 130, 3), (33, 21, 2), (6, 30, 20, 1), (5, 9, 11, 3)], ids=str)
@pytest.mark.parametrize("q", [32, 2000])
def test_generic_code_gives_the_reference_s_labels(generic_only, shape, q):
    image, options = blocks(q, shape), {"channel_axis": -1, "volume": len(shape) == 4, "backend": "cpu"}
    assert np.array_equal(gpuseg.srm(image, q, **options), reference.srm(image, q, volume=len(shape) == 4))
