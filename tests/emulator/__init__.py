"""Run the real kernels, and the real Python that launches them, on the CPU.

It sees wrong indices, missing barriers, unwritten memory and mismatched arguments. It cannot see memory-ordering
faults or speed.
"""

import itertools
import sys
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import pytest

from gpuseg import backends
from tests.emulator import cupy, modules


def use(library):
    """Point the CUDA back end at another CuPy."""
    for name, module in list(sys.modules.items()):
        if name.startswith("gpuseg.backends.cuda") and hasattr(module, "cupy"):
            module.cupy = library
    sys.modules["gpuseg.backends.cuda"].BACKEND.xp = library
    backends.forget_devices()


@cache
def compiled_kernels():
    return {}


@contextmanager
def emulation(seeds=None):
    with pytest.MonkeyPatch.context() as patch:
        try:
            real = import_module("cupy")
        except ImportError:
            real = cupy
        patch.setitem(sys.modules, "cupy", cupy)
        runtime = import_module("gpuseg.backends.cuda.runtime")
        patch.setattr(runtime, "_idle_streams", {})
        patch.setattr(runtime, "_slots", {})
        patch.setattr(runtime, "_modules", compiled_kernels())
        patch.setattr("gpuseg.backends.cuda.rounds.BLOCKS_PER_PROCESSOR", 3)  # so that even small pictures take strides
        patch.setattr(modules, "seeds", seeds or itertools.count(1))
        use(cupy)
        try:
            yield cupy
        finally:
            use(real)
