"""Choose between the two back ends, `cpu` and `cuda`, which hold the same stages under the same names."""

import threading
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from gpuseg.errors import BackendError, BackendWarning, InputError
from gpuseg.stages import stage

if TYPE_CHECKING:
    from gpuseg.picture import Array, Picture

Result = TypeVar("Result")

CHOICES = ("auto", "cpu", "cuda")
SMALLEST_GPU_PICTURE = 1 << 17  # pixels; below this the launches cost more than the CPU's whole call
NVIDIA_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux, and WSL
INSTALL = "install gpuseg's cuda13 extra (NVIDIA driver 580 or later) or its cuda12 extra (driver 525 or later)"

_thread = threading.local()


class Status(NamedTuple):
    usable: bool
    reason: str
    device: str | None = None
    present: bool = False  # a GPU that is present but unusable deserves a warning


@cache
def status() -> Status:
    """Whether kernels can run here, and why."""
    present = any(Path(name).exists() for name in NVIDIA_DEVICE_FILES)
    try:
        import_module("cupy")
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            found = "" if present else "no NVIDIA GPU was found, and "
            return Status(False, f"{found}CuPy is not installed; to use a GPU, {INSTALL}", present=present)
        remedy = "set CUPY_CACHE_DIR to a writable folder" if isinstance(error, OSError) else INSTALL
        return Status(False, f"CuPy does not load ({one_line(error)}); {remedy}", present=present)
    return import_module("gpuseg.backends.cuda.runtime").probe(present)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


def load_cuda() -> ModuleType:
    if not status().usable:
        raise BackendError(f"the CUDA back end cannot run: {status().reason}")
    return import_module("gpuseg.backends.cuda")


def check_choice(choice: str) -> None:
    if not isinstance(choice, str) or choice not in CHOICES:
        raise InputError(f"backend must be 'auto', 'cpu' or 'cuda', not {choice!r}")


def wants_gpu(choice: str, picture: "Picture") -> bool:
    """Whether `run` will try the GPU."""
    check_choice(choice)
    if choice != "auto":
        return choice == "cuda"
    if not picture.on_device and picture.pixels < SMALLEST_GPU_PICTURE:
        return False
    if status().present and not status().usable:
        _warn_once("unusable", status().reason)
    return status().usable


def run(choice: str, picture: "Picture", work: Callable[[ModuleType], Result]) -> Result:
    """Call `work` with the chosen back end. Only "auto" falls back to the CPU."""
    if wants_gpu(choice, picture):
        try:
            cuda = load_cuda()
            with cuda.runtime.working_on(picture.values):
                note_used("cuda")
                return work(cuda)
        except BackendError as error:
            if choice == "cuda":
                raise
            _warn_once(type(error.__cause__).__name__, str(error))
    note_used("cpu")
    return work(import_module("gpuseg.backends.cpu"))


def deliver(result: "Array", picture: "Picture", backend: ModuleType) -> "Array":
    """Move a back end's result to where `picture` lies."""
    from gpuseg.picture import beside

    with stage("download"):
        return beside(result, picture.values) if picture.on_device else backend.to_host(result)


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
