"""What the compiled loops of this package need beyond `gpuseg.jit`."""

import inspect
import zlib
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core import cgutils

from gpuseg.jit import Function, instruction, jit


def jit_with(*helpers: ModuleType) -> Callable[[Function], Function]:
    """Like `jit`, and the cached code is also dropped when one of `helpers` changes.

    Numba watches only a function's own file. It names the cache after the function, so the name carries the rest.
    """

    def compile_function(function: Function) -> Function:
        sources = b"".join(Path(path).read_bytes() for path in (__file__, *map(inspect.getfile, helpers)))
        function.__qualname__ += f"_{zlib.crc32(sources):08x}"
        return jit(function)

    return compile_function


@instruction
def dot(_context: Any, one: Any, other: Any) -> Any:
    """Of two tuples of floats. A loop over a tuple compiles to a jump table, which no vector instruction can serve."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return reduce(builder.fadd, map(builder.fmul, *(cgutils.unpack_tuple(builder, terms) for terms in arguments)))

    return numba.float64(one, other), generate
