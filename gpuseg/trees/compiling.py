"""What the compiled loops of this package need beyond `gpuseg.jit`."""

import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuseg.jit import Function, jit

# Numba compiles a helper anew for each integer type, and for each constant, that it is called with.
wide: Callable[[Any], Any] = np.int64


def jit_with(*helpers: ModuleType) -> Callable[[Function], Function]:
    """Like `jit`, and the cached code is also dropped when one of `helpers` changes.

    Numba watches only a function's own file. It names the cache after the function, so the name carries the rest.
    """

    def compile_function(function: Function) -> Function:
        stamp = 0
        for helper in helpers:
            stamp = zlib.crc32(Path(inspect.getfile(helper)).read_bytes(), stamp)
        function.__qualname__ += f"_{stamp:08x}"
        return jit(function)

    return compile_function
