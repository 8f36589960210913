import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import backends
from gpuseg.data.picture import on_host
from tests.emulator import arrays

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(backends, "_warned", {})
    monkeypatch.setattr(backends, "SMALLEST_GPU_PICTURE", IMAGE.size)
    backends.forget_devices()
    yield
    backends.forget_devices()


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


def properties(monkeypatch, emulator, name, major, minor):
    found = {"name": name.encode(), "major": major, "minor": minor, "multiProcessorCount": 1}
    monkeypatch.setattr(emulator.cuda.runtime, "getDeviceProperties", lambda _device: found)


def test_a_gpu_that_is_too_old_for_some_kernels(emulator, monkeypatch):
    properties(monkeypatch, emulator, "GTX 1080", 6, 1)
    (message,) = warnings_of_two_calls()
    assert "GTX 1080 has compute capability 6.1, and the kernels need 7.0" in message and "install" not in message


def test_a_v100_is_sent_to_cuda_12(emulator, monkeypatch):
    properties(monkeypatch, emulator, "Tesla V100", 7, 0)
    assert backends.status().usable
    backends.forget_devices()
    monkeypatch.setattr("gpuseg.backends.cuda.runtime.kernels", raising(RuntimeError("invalid --gpu-architecture")))
    assert "cuda12 extra" in backends.status().reason and "cuda13 extra" not in backends.status().reason


def on_a_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.slow
def test_work_on_gpu_1_leaves_gpu_0_alone(emulator, monkeypatch):
    with emulator.cuda.Device(1):
        image = emulator.asarray(IMAGE)
    monkeypatch.setattr(arrays, "contexts", set())

    def from_the_host():
        emulator.cuda.runtime.setDevice(1)
        return [gpuseg.srm(IMAGE, 900), *gpuseg.stream([IMAGE, IMAGE / 255], 900)]

    labels = on_a_new_thread(lambda: [gpuseg.srm(image, 900), *gpuseg.track(gpuseg.stream([image] * 2, 900))])
    assert [result.device.id for result in labels] == [1, 1, 1]
    assert_array_equal(on_a_new_thread(lambda: list(map(on_host, labels))), on_a_new_thread(from_the_host))
    assert arrays.contexts == {1}


@pytest.mark.parametrize(
    "call",
    [
        lambda here, there: gpuseg.srm(here(IMAGE), 900, mask=there(IMAGE > 30)),
        lambda _here, there: gpuseg.srm(IMAGE, 900, mask=there(IMAGE > 30)),
        lambda _here, there: gpuseg.srm(there(IMAGE.astype(np.float16)), 900, backend="cpu"),
        lambda here, there: gpuseg.hierarchy(here(IMAGE), initial=there(IMAGE // 64)).cut(2),
        lambda here, there: gpuseg.hierarchy(here(IMAGE), edges=there(IMAGE)).cut(2),
    ],
    ids=["mask", "mask of a host picture", "on the CPU", "initial", "edges"],
)
@pytest.mark.slow
def test_arrays_on_another_gpu_are_read_there(emulator, call):
    def on_gpu_1(array):
        with emulator.cuda.Device(1):
            return emulator.asarray(array)

    assert_array_equal(on_host(call(emulator.asarray, on_gpu_1)), call(np.asarray, np.asarray))


def test_a_full_gpu_0_does_not_disable_gpu_1(emulator, monkeypatch):
    with emulator.cuda.Device(1):
        image = emulator.asarray(IMAGE)
    error, compile_kernels = emulator.cuda.runtime.CUDARuntimeError("out of memory"), emulator.RawModule

    def kernels(**options):
        return (compile_kernels if emulator.cuda.runtime.getDevice() else raising(error))(**options)

    monkeypatch.setattr("gpuseg.backends.cuda.runtime._modules", {})
    monkeypatch.setattr(emulator, "RawModule", kernels)
    assert not backends.status().usable and "CUDA_VISIBLE_DEVICES" in backends.status().reason
    assert_array_equal(on_host(gpuseg.srm(image, 900, backend="cuda")), gpuseg.srm(IMAGE, 900, backend="cpu"))
    assert emulator.cuda.runtime.getDevice() == 0


@pytest.mark.parametrize("dtype", ["u1", "f4"], ids=["stacked", "alone"])
def test_a_stream_outlives_its_gpu(emulator, monkeypatch, dtype):
    frames, fail = [np.roll(IMAGE, k).astype(dtype) for k in range(6)], emulator.cuda.runtime.CUDARuntimeError("lost")

    def source():
        yield from frames[:2]
        for owner, name in [
            *((emulator, "empty"), (emulator, "get_default_memory_pool")),
            *((emulator.cuda, "alloc_pinned_memory"), (emulator.cuda.runtime, "setDevice")),
        ]:
            monkeypatch.setattr(owner, name, raising(fail))
        yield from frames[2:]

    with pytest.warns(gpuseg.BackendWarning, match="lost"):
        assert_array_equal(list(gpuseg.stream(source(), 900)), list(gpuseg.stream(frames, 900, backend="cpu")))
    with pytest.raises(gpuseg.BackendError, match="lost"):
        list(gpuseg.stream(frames, backend="cuda"))


def test_a_stream_with_no_memory_to_copy_a_device_frame(emulator, monkeypatch):
    buffer, frames = emulator.asarray(IMAGE.copy()), [np.roll(IMAGE, k) for k in range(4)]
    no_memory = raising(emulator.cuda.memory.OutOfMemoryError("allocating 600 bytes"))
    monkeypatch.setattr(emulator.ndarray, "copy", no_memory, raising=False)
    results = list(gpuseg.stream((buffer.set(frame) or buffer for frame in frames), 900))
    assert_array_equal([labels.get() for labels in results], list(gpuseg.stream(frames, 900, backend="cpu")))
