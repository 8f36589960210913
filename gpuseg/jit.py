"""Numba's options, in one place, and the machine instructions that it does not expose."""

import zlib
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILED_FOLDERS = ".", "backends/cpu", "sequential", "tracking", "trees"

# Numba compiles a helper anew for each integer type, and for each constant, that it is called with.
wide = cast(Callable[[Any], int], np.int64)


@cache
def _engine_stamp() -> str:
    package = Path(__file__).parent
    paths = [path for folder in COMPILED_FOLDERS for path in sorted(package.glob(f"{folder}/*.py"))]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"


def _compile(function: Function, **options: bool) -> Function:
    if options.get("cache"):
        # Numba watches only a function's own file, so an upgrade could leave it with stale helpers and constants.
        # It names the cache after the function, so the name carries the rest.
        function.__qualname__ += f"_{_engine_stamp()}"
    settings: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast(Function, numba.njit(function, **settings))


def jit(function: Function) -> Function:
    """Compile a serial loop. It releases the GIL, so `gpuseg.threads` can run several at once."""
    return _compile(function, cache=True, nogil=True)


def tight(function: Function) -> Function:
    """As `jit`, for a loop that allocates nothing, which spares it all reference counting."""
    return _compile(function, cache=True, nogil=True, _nrt=False)


def inner(function: Function) -> Function:
    """As `tight`, for a function that only compiled code calls. It compiles sooner, but Python must not."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def inline(function: Function) -> Function:
    """As `inner`, for a helper that is compiled into its callers."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function by its LLVM code. It is called without the definition's first parameter."""
    return intrinsic(definition)


def flat(array: np.ndarray) -> np.ndarray:
    """A flat, read-only view. Numba compiles once for read-only input and once for writable, so offer only one."""
    view = array.reshape(-1)
    view.flags.writeable = False
    return view


@instruction
def fetch_add(_context: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 element that threads share, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "seq_cst")

    return numba.int64(array, numba.int64, numba.int64), generate


@instruction
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading element `index` of a contiguous array. An index out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return numba.void(array, numba.int64), generate


@instruction
def dot(_context: Any, one: Any, other: Any) -> Any:
    """Of two tuples of floats. A loop over a tuple compiles to a jump table, which no vector instruction can serve."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return reduce(builder.fadd, map(builder.fmul, *(cgutils.unpack_tuple(builder, terms) for terms in arguments)))

    return numba.float64(one, other), generate
