"""Compile and launch the kernels, on CUDA streams that calls borrow and give back."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gpuseg.backends.diagnosis import (
    INSTALL,
    INSTALL_FOR_VOLTA,
    OLDEST_CAPABILITY,
    OLDEST_FOR_CUDA_13,
    Status,
    one_line,
)
from gpuseg.data.picture import Array, device_of, is_on_device, using_device
from gpuseg.errors import BackendError
from gpuseg.runtime import stages

KERNELS = (Path(__file__).parents[2] / "kernels").resolve()
BLOCK = 256  # threads; common.cuh agrees
STREAM_SLOTS = 3  # enough to keep a device busy
C_TYPES = {"f4": "float", "f8": "double"} | {f"{kind}{n}": f"{kind}{8 * n}" for kind in "iu" for n in (1, 2, 4, 8)}

_idle_streams: dict[int, list[Any]] = {}
_slots: dict[int, "StreamSlots"] = {}
_modules: dict[tuple, "Kernels"] = {}


def c_type(dtype: np.dtype) -> str:
    return C_TYPES[f"{dtype.kind}{dtype.itemsize}"]


def compiler_options(**defines: object) -> tuple[str, ...]:
    # CuPy's disk cache does not look inside included files, so their digest goes into its key.
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(KERNELS.glob("*.cuh")))).hexdigest()
    definitions = (f"-D{name}={int(value) if isinstance(value, bool) else value}" for name, value in defines.items())
    return "--std=c++17", "--fmad=false", f"-I{KERNELS}", f"-DHEADERS_{headers[:16]}", *definitions


class Kernels:
    """The kernels of `kernels/NAME.cu`, compiled with some definitions.

    Python integers arrive as `i64` and floats as `double`, so scalar parameters have those types. None is a null
    pointer. Arrays must be contiguous, since a kernel sees only their address.
    """

    def __init__(self, name: str, **defines: object) -> None:
        source = (KERNELS / f"{name}.cu").read_text(encoding="utf-8")
        self.function = cache(cupy.RawModule(code=source, options=compiler_options(**defines)).get_function)

    def launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        """Run at least `threads` threads, in blocks of BLOCK."""
        if threads:
            self.function(kernel)((int(-(-threads // BLOCK)),), (BLOCK,), arguments)

    def launch_grid(self, kernel: str, grid: tuple[int, ...], block: tuple[int, ...], *arguments: Any) -> None:
        self.function(kernel)(grid, block, arguments)


def kernels(name: str, **defines: object) -> Kernels:
    key = cupy.cuda.runtime.getDevice(), name, *defines.items()
    if key not in _modules:
        _modules[key] = Kernels(name, **defines)
    return _modules[key]


def device_errors() -> tuple[type[Exception], ...]:
    return (
        cupy.cuda.memory.OutOfMemoryError,
        cupy.cuda.runtime.CUDARuntimeError,
        cupy.cuda.driver.CUDADriverError,
        cupy.cuda.compiler.CompileException,
    )


def current_device() -> int:
    with suppress(*device_errors()):  # `probe` meets the error again, and explains it
        return cupy.cuda.runtime.getDevice()
    return 0


def probe(number: int, present: bool) -> Status:
    """Run one kernel on one GPU: counting devices proves nothing about the driver's age or the compiler."""
    try:
        present = cupy.cuda.runtime.getDeviceCount() > 0 or present
        properties = cupy.cuda.runtime.getDeviceProperties(number)
    except Exception as error:
        if "cudaErrorNoDevice" in str(error) or not present:
            remedy = "check the driver, CUDA_VISIBLE_DEVICES, and in a container --gpus all"
            return Status(False, f"no NVIDIA GPU was found ({one_line(error)}); {remedy}")
        return Status(
            False, f"the GPU does not start ({one_line(error)}); update the driver, or {INSTALL}", present=True
        )
    device = properties["name"].decode()
    capability = properties["major"], properties["minor"]
    if capability < OLDEST_CAPABILITY:
        has, needed = ("{}.{}".format(*version) for version in (capability, OLDEST_CAPABILITY))
        return Status(False, f"{device} has compute capability {has}, and the kernels need {needed}", device, True)
    try:
        with using_device(number):
            kernels("painting").launch("look_up", 1, None, 0, None, None)
            synchronize()
    except Exception as error:
        remedy = INSTALL_FOR_VOLTA if capability < OLDEST_FOR_CUDA_13 else INSTALL
        if "out of memory" in str(error).lower():
            remedy = "free some, or choose another GPU with CUDA_VISIBLE_DEVICES"
        return Status(False, f"{device} cannot run kernels ({one_line(error)}); {remedy}", device, True)
    return Status(True, f"{device} runs the kernels", device, True)


def synchronize() -> None:
    """Wait for the work that this call has queued."""
    cupy.cuda.get_current_stream().synchronize()


@contextmanager
def own_stream() -> Iterator[Any]:
    """Borrow a stream, so that calls from several threads overlap. CuPy caches memory by stream, so they are reused."""
    idle = _idle_streams.setdefault(cupy.cuda.runtime.getDevice(), [])
    try:
        stream = idle.pop()
    except IndexError:
        stream = cupy.cuda.Stream(non_blocking=True)
    try:
        with stream:
            yield stream
    finally:
        idle.append(stream)


class StreamSlot:
    """A stream for work that needs much scratch memory, with the graphs that were captured on it."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.handover = cupy.cuda.Event(disable_timing=True)
        self.processors = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["multiProcessorCount"]
        self.kept: dict[object, Any] = {}  # small arrays that graphs point to, and the graphs

    def run_graph(self, key: object, launches: Callable[[], None]) -> None:
        """Run `launches` as one graph, which is captured the first time that this slot sees `key`."""
        if key not in self.kept:
            self.stream.begin_capture()
            try:
                launches()
            finally:
                graph = self.stream.end_capture()
            self.kept[key] = graph
        self.kept[key].launch()


class StreamSlots:
    def __init__(self) -> None:
        self.free = threading.Semaphore(STREAM_SLOTS)
        self.idle = list[StreamSlot]()


@contextmanager
def stream_slot() -> Iterator[StreamSlot]:
    """Go on in one of a few slots, so that many threads share little scratch memory. It ends by waiting."""
    device = cupy.cuda.runtime.getDevice()
    slots = _slots.get(device) or _slots.setdefault(device, StreamSlots())
    outer = cupy.cuda.get_current_stream()
    with slots.free:
        try:
            taken = slots.idle.pop()
        except IndexError:
            taken = StreamSlot()
        try:
            with taken.stream:
                taken.stream.wait_event(outer.record(taken.handover))
                yield taken
        finally:
            taken.stream.synchronize()
            slots.idle.append(taken)


@contextmanager
def working_on(values: Array) -> Iterator[None]:
    """Choose the device and the stream for a call, and turn the device's failures into BackendError.

    Device input stays on the caller's stream, which orders the result after whatever made the input.
    """
    token = stages.wait_for_device.set(synchronize)
    try:
        with device_of(values) if is_on_device(values) else own_stream():
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        release_memory()
        remedy = "free some, segment a smaller picture, or use the CPU back end"
        raise BackendError(f"the GPU is out of memory ({one_line(error)}); {remedy}") from error.with_traceback(None)
    except device_errors() as error:
        raise BackendError(f"the GPU failed ({one_line(error)}); check it with nvidia-smi, or use the CPU") from error
    finally:
        stages.wait_for_device.reset(token)


def release_memory() -> None:
    """Give back the device and pinned memory that finished calls left cached."""
    streams = [(device, stream) for device, idle in list(_idle_streams.items()) for stream in list(idle)]
    streams += [(device, slot.stream) for device, slots in list(_slots.items()) for slot in list(slots.idle)]
    with suppress(*device_errors()):  # a device that has failed must not hide the results, or the first error
        for device, stream in streams:
            with using_device(device):
                cupy.get_default_memory_pool().free_all_blocks(stream)
        cupy.get_default_pinned_memory_pool().free_all_blocks()
