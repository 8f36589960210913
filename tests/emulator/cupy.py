"""A stand-in for the part of CuPy that the CUDA back end uses."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from tests.emulator import arrays
from tests.emulator.arrays import Device, OutOfMemoryError, finish_downloads, ndarray, on_device, scribble
from tests.emulator.modules import RawModule, capture

__all__ = ["RawModule", "ndarray"]

FUNCTIONS = """
    arange argsort array_equal ascontiguousarray bincount concatenate count_nonzero cumsum flatnonzero full maximum
    minimum ones repeat rint searchsorted sort stack unique where zeros zeros_like
"""
globals().update({name: on_device(getattr(np, name)) for name in FUNCTIONS.split()})


def empty(shape, dtype=float):
    """Full of garbage, and aligned as the device aligns."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = scribble(np.empty(size + 256, np.uint8))
    return ndarray(np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256))


def empty_like(array):
    return empty(array.shape, array.dtype)


def asarray(data, dtype=None):
    return data if isinstance(data, ndarray) and dtype is None else ndarray(np.array(data, dtype))


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def from_dlpack(tensor):
    return tensor.__dlpack__()


class PinnedMemoryPointer(bytearray):
    pass


class Event:
    def __init__(self, disable_timing=False):
        pass

    def synchronize(self):
        pass


class Stream(nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__(self)

    def synchronize(self):
        finish_downloads()

    def record(self, event=None):
        return Event()

    def wait_event(self, event):
        pass

    def begin_capture(self):
        capture.launches = []

    def end_capture(self):
        launches, capture.launches = capture.launches, None
        return SimpleNamespace(launch=lambda _stream=None: [launch() for launch in launches])


def get_default_memory_pool():
    return SimpleNamespace(
        free_all_blocks=lambda stream=None: None, total_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: 0
    )


get_default_pinned_memory_pool = get_default_memory_pool

cuda = SimpleNamespace(
    Device=Device,
    Event=Event,
    Stream=Stream,
    get_current_stream=Stream,
    PinnedMemoryPointer=PinnedMemoryPointer,
    alloc_pinned_memory=lambda size: PinnedMemoryPointer(b"\xb7" * size),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    driver=SimpleNamespace(
        ctxGetCurrent=arrays.current_context, CUDADriverError=type("CUDADriverError", (RuntimeError,), {})
    ),
    compiler=SimpleNamespace(CompileException=type("CompileException", (Exception,), {})),
    runtime=SimpleNamespace(
        CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
        getDevice=arrays.get_device,
        setDevice=arrays.set_device,
        memGetInfo=lambda: (1 << 34, 1 << 34),
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _device: {"name": b"the emulator", "multiProcessorCount": 1, "major": 9, "minor": 0},
    ),
)
