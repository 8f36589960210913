"""Compile and launch the kernels, on streams that calls take turns to use."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gpuseg import stages
from gpuseg.backends import INSTALL, Status, one_line
from gpuseg.errors import BackendError
from gpuseg.picture import Array, is_on_device

KERNELS = (Path(__file__).parents[2] / "kernels").resolve()
BLOCK = 256  # threads; common.cuh agrees
C_TYPES = {"f4": "float", "f8": "double"} | {f"{kind}{n}": f"{kind}{8 * n}" for kind in "iu" for n in (1, 2, 4, 8)}

_idle_streams: dict[int, list[Any]] = {}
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


def struct(*fields: Any) -> np.ndarray:
    """Pointers and integers as one kernel argument. It does not keep the arrays alive."""
    words = [field if isinstance(field, int) else 0 if field is None else field.data.ptr for field in fields]
    return np.array(words, np.int64).view(_struct_type(len(words)))


@cache
def _struct_type(words: int) -> np.dtype:
    return np.dtype([("words", np.int64, words)])


def probe(present: bool) -> Status:
    """Run one kernel: counting devices proves nothing about the driver's age or the compiler."""
    try:
        present = cupy.cuda.runtime.getDeviceCount() > 0 or present
        device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    except Exception as error:
        if "cudaErrorNoDevice" in str(error) or not present:
            remedy = "check the driver, CUDA_VISIBLE_DEVICES, and in a container --gpus all"
            return Status(False, f"no NVIDIA GPU was found ({one_line(error)}); {remedy}")
        return Status(
            False, f"the GPU does not start ({one_line(error)}); update the driver, or {INSTALL}", present=True
        )
    try:
        kernels("labels").launch("relabel", 1, None, None, 0)
        synchronize()
    except Exception as error:
        return Status(False, f"{device} cannot run kernels ({one_line(error)}); {INSTALL}", device, True)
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


@contextmanager
def working_on(values: Array) -> Iterator[None]:
    """Choose the device and the stream for a call, and turn the device's failures into BackendError.

    Device input stays on the caller's stream, which orders the result after whatever made the input.
    """
    token = stages.wait_for_device.set(synchronize)
    try:
        with values.device if is_on_device(values) else own_stream():
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        release_memory()
        remedy = "free some, segment a smaller picture, or use the CPU back end"
        raise BackendError(f"the GPU is out of memory ({one_line(error)}); {remedy}") from error.with_traceback(None)
    except (
        cupy.cuda.runtime.CUDARuntimeError,
        cupy.cuda.driver.CUDADriverError,
        cupy.cuda.compiler.CompileException,
    ) as error:
        raise BackendError(f"the GPU failed ({one_line(error)}); check it with nvidia-smi, or use the CPU") from error
    finally:
        stages.wait_for_device.reset(token)


def release_memory() -> None:
    """Give back the device and pinned memory that finished calls left cached."""
    for device, streams in list(_idle_streams.items()):
        with cupy.cuda.Device(device):
            for stream in list(streams):
                cupy.get_default_memory_pool().free_all_blocks(stream)
    cupy.get_default_pinned_memory_pool().free_all_blocks()
