"""Count what passes between the host and the emulated device."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from tests.emulator import arrays, cupy, modules


@dataclass
class Traffic:
    """CuPy's own functions, such as its sort, launch and may wait unseen."""

    kernels: Counter = field(default_factory=Counter)  # launches by name, those inside graphs included
    waits: int = 0
    downloaded_bytes: int = 0

    @property
    def launches(self):
        return self.kernels.total()

    @property
    def rounds(self):
        """Of Ward's merging."""
        return self.kernels["choose"]


@contextmanager
def counting():
    traffic = Traffic()
    launch, get, synchronize = modules.Kernel.__call__, arrays.ndarray.get, cupy.Stream.synchronize

    def counted_launch(kernel, *arguments):
        traffic.kernels[kernel.name] += getattr(modules.capture, "launches", None) is None
        launch(kernel, *arguments)

    def counted_get(array, out=None, blocking=True):
        traffic.downloaded_bytes += array.nbytes
        traffic.waits += blocking
        return get(array, out, blocking)

    def counted_synchronize(stream):
        traffic.waits += 1
        synchronize(stream)

    def counted_scalar(convert):
        return lambda array: convert(array.get())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modules.Kernel, "__call__", counted_launch)
        patch.setattr(arrays.ndarray, "get", counted_get)
        patch.setattr(cupy.Stream, "synchronize", counted_synchronize)
        for convert in (int, float, bool):
            patch.setattr(arrays.ndarray, f"__{convert.__name__}__", counted_scalar(convert))
        yield traffic
