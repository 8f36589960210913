import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import backends

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(backends, "_warned", {})
    monkeypatch.setattr(backends, "SMALLEST_GPU_PICTURE", IMAGE.size)
    backends.status.cache_clear()
    yield
    backends.status.cache_clear()


def raising(error):
    def fail(*_arguments, **_options):
        raise error

    return fail


def warnings_of_two_calls():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            labels = gpuseg.srm(IMAGE, 900)
            assert backends.last_used() == "cpu"
            assert_array_equal(labels, gpuseg.srm(IMAGE, 900, backend="cpu"))
    return [str(warning.message) for warning in caught if warning.category is gpuseg.BackendWarning]


def test_auto_uses_the_gpu_only_for_a_large_enough_picture(cupy):
    gpuseg.srm(IMAGE)
    assert backends.last_used() == "cuda"
    gpuseg.srm(IMAGE[1:])
    assert backends.last_used() == "cpu"


@pytest.mark.parametrize("present", [False, True])
def test_without_cupy(monkeypatch, tmp_path, present):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(backends, "NVIDIA_DEVICE_FILES", [tmp_path if present else tmp_path / "absent"])
    assert ["CuPy is not installed" in message for message in warnings_of_two_calls()] == [True] * present
    with pytest.raises(gpuseg.BackendError, match=r"CuPy is not installed.*cuda13 extra"):
        gpuseg.srm(IMAGE, backend="cuda")


def test_a_gpu_that_cannot_compile(emulator, monkeypatch):
    monkeypatch.setattr("gpuseg.backends.cuda.runtime.kernels", raising(RuntimeError("libnvrtc is missing")))
    (message,) = warnings_of_two_calls()
    assert "libnvrtc is missing" in message
    with pytest.raises(gpuseg.BackendError, match="libnvrtc is missing"):
        gpuseg.srm(IMAGE, backend="cuda")


def test_a_gpu_out_of_memory(emulator, monkeypatch):
    monkeypatch.setattr(emulator, "empty", raising(emulator.cuda.memory.OutOfMemoryError("allocating 600 bytes")))
    (message,) = warnings_of_two_calls()
    assert "out of memory" in message
    with pytest.raises(gpuseg.BackendError, match=r"out of memory.*free some"):
        gpuseg.srm(IMAGE, backend="cuda")
