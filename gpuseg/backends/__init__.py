"""Choose between the two back ends, `cpu` and `cuda`, which hold the stages of `interface`."""

import threading
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from gpuseg.backends.diagnosis import INSTALL, Status, one_line
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import HostLabels, LabelRuns
from gpuseg.data.picture import Array, Picture, device_number, device_of, is_on_device, on_host
from gpuseg.errors import BackendError, BackendWarning, InputError
from gpuseg.runtime.jit import precompiling
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName

Result = TypeVar("Result")

CHOICES = get_args(BackendName)
SMALLEST_GPU_PICTURE = 1 << 17  # pixels; below this the launches cost more than the CPU's whole call
NVIDIA_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux, and WSL

_thread = threading.local()
_probed: dict[int, Status] = {}


def status() -> Status:
    """Whether kernels can run on CuPy's current device, and why."""
    return _status_of(None)


def _status_for(array: Any) -> Status:
    """That of the device which holds `array`, or else of the current one."""
    return status() if (number := device_number(array)) is None else _status_of(number)


def _status_of(device: int | None) -> Status:
    if problem := _problem_with_cupy():
        return problem
    from gpuseg.backends.cuda import runtime

    device = runtime.current_device() if device is None else device
    if device not in _probed:
        _probed[device] = runtime.probe(device, _gpu_is_present())
    return _probed[device]


def forget_devices() -> None:
    """Probe them again at their next use."""
    _problem_with_cupy.cache_clear()
    _probed.clear()


def _gpu_is_present() -> bool:
    return any(Path(name).exists() for name in NVIDIA_DEVICE_FILES)


@cache
def _problem_with_cupy() -> Status | None:
    present = _gpu_is_present()
    try:
        import_module("cupy")
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            found = "" if present else "no NVIDIA GPU was found, and "
            return Status(False, f"{found}CuPy is not installed; to use a GPU, {INSTALL}", present=present)
        remedy = "set CUPY_CACHE_DIR to a writable folder" if isinstance(error, OSError) else INSTALL
        return Status(False, f"CuPy does not load ({one_line(error)}); {remedy}", present=present)
    return None


def load_cuda(array: Any = None) -> Backend:
    """The CUDA back end, if it runs on the device that holds `array`, or else on the current one."""
    if not (found := _status_for(array)).usable:
        raise BackendError(f"the CUDA back end cannot run: {found.reason}")
    from gpuseg.backends import cuda

    return cuda.BACKEND


@cache
def load_cpu() -> Backend:
    from gpuseg.backends import cpu

    return cpu.BACKEND


def holding(array: Array) -> Backend:
    """The back end in whose memory `array` lies."""
    return load_cuda(array) if is_on_device(array) else load_cpu()


def check_choice(choice: str) -> None:
    if not isinstance(choice, str) or choice not in CHOICES:
        raise InputError(f"backend must be 'auto', 'cpu' or 'cuda', not {choice!r}")


def wants_gpu(choice: str, picture: Picture) -> bool:
    """Whether `run` will try the GPU."""
    check_choice(choice)
    if choice != "auto":
        return choice == "cuda"
    if not picture.on_device and picture.pixels < SMALLEST_GPU_PICTURE:
        return False
    found = _status_for(picture.values)
    if found.present and not found.usable:
        _warn_once("unusable", found.reason)
    return found.usable


def run(choice: str, picture: Picture, work: Callable[[Backend], Result], method: str | None = None) -> Result:
    """Call `work` with the chosen back end. Only "auto" falls back to the CPU. `method` names what it will compile."""
    on_gpu = wants_gpu(choice, picture)
    if method:
        precompiling.expect(method, len(picture.shape), picture.values.shape[-1], on_gpu)
    if on_gpu:
        try:
            cuda = load_cuda(picture.values)
            with cuda.working_on(picture.values):
                note_used("cuda")
                return work(cuda)
        except BackendError as error:
            if choice == "cuda":
                raise
            _warn_once(type(error.__cause__).__name__, str(error))
    note_used("cpu")
    with device_of(picture.values):
        return work(load_cpu())


def deliver(result: Array, picture: Picture, backend: Backend) -> Array:
    """Move a back end's result to where `picture` lies."""
    with stage("download"):
        return beside(result, picture.values) if picture.on_device else backend.to_host(result)


def deliver_runs(labels: Array, shape: tuple[int, ...], backend: Backend) -> HostLabels:
    """Bring labels to the host for a file, as runs unless they are dense."""
    with stage("runs"):
        runs = backend.tracking.runs_on_host(labels.reshape(-1))
    if runs is not None:
        return LabelRuns(shape, runs)
    with stage("download"):
        return backend.to_host(labels).reshape(shape)


def empty_frame(choice: str, shape: tuple[int, ...]) -> np.ndarray:
    """Host memory for (H, W, C) bytes. If a GPU will work on them it is pinned, so that they need no other copy."""
    frame = np.empty(shape, np.uint8)
    if not (wants_gpu(choice, Picture(frame, None, shape[:-1])) and status().usable):
        return frame
    from gpuseg.backends.cuda import transfers

    return transfers.pinned(shape, frame.dtype)


def adopt(tensor: object) -> Array:
    """A CuPy view of a CUDA tensor."""
    load_cuda(tensor)
    from gpuseg.backends.cuda import transfers

    return transfers.adopt(tensor)


def beside(array: Array, other: Array) -> Array:
    """`array`, in the memory that holds `other`."""
    if not is_on_device(other):
        return on_host(array)
    if device_number(array) == device_number(other):
        return array
    cuda = load_cuda(other)
    with cuda.working_on(other):
        return cuda.to_device(on_host(array))  # a direct copy between GPUs would not wait for the source's stream


def wait_for(array: Array | None) -> None:
    """If `array` lies on a device, wait for this thread's stream there, so that any other stream may read it."""
    if is_on_device(array):
        with load_cuda(array).working_on(array):
            from gpuseg.backends.cuda.runtime import synchronize

            synchronize()


def note_used(name: str) -> None:
    _thread.used = name


def last_used() -> str:
    """The back end of this thread's last call."""
    return getattr(_thread, "used", "cpu")


_warned: dict[str, object] = {}


def _warn_once(cause: str, reason: str) -> None:
    ticket = object()
    if _warned.setdefault(cause, ticket) is ticket:
        warnings.warn(f"gpuseg is using the CPU: {reason}", BackendWarning, stacklevel=2)
