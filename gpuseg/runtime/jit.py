"""Numba's options, in one place, and the machine instructions that it does not expose."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from gpuseg.runtime import brevity, compiling
from gpuseg.runtime.caching import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a helper anew for each integer type that it is called with.
wide = cast(Callable[[Any], int], np.int64)

# The arrays that general code takes. No other `lanes` are signed, so its signatures are its own.
_GENERAL = {"lanes": np.int8, "steps": np.int64}


class _Entry(CPUDispatcher):
    """A function that Python calls."""

    _cache: Cache

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return CPUDispatcher.__call__(self, *arguments, **keywords)
        except SystemError as error:
            # Ctrl-C during the call surfaces as the result is being boxed, and Numba does not expect it there.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this for types that it has no code for, and then calls what this returns."""
        names = self.py_func.__code__.co_varnames[: len(arguments)]
        if brevity.is_brief() and "lanes" in names:
            general = [_general(name, value) for name, value in zip(names, arguments, strict=True)]
            signature = tuple(map(self.typeof_pyval, arguments))
            if any(map(operator.is_not, general, arguments)) and not self._cache.has(signature, self.targetctx):
                return lambda *_: self(*general)
        return super()._compile_for_args(*arguments)  # type: ignore[misc]

    def compile(self, signature: Any) -> Any:
        lanes = dict(zip(self.py_func.__code__.co_varnames, signature, strict=False)).get("lanes")
        is_general = lanes == numba.typeof(np.empty(0, _GENERAL["lanes"]))
        with compiling.economically(self.targetctx, is_general), self._cache.turn(signature, self.targetctx):
            return super().compile(signature)


def _general(name: str, value: Any) -> Any:
    """A tuple's length is part of its type, and an array's is not. A function of `lanes` must take either."""
    return np.asarray(value, _GENERAL[name]) if name in _GENERAL else value


class _CompiledOnly(CPUDispatcher):
    """A function with no entry for Python, which Numba would otherwise jump to all the same."""

    def __call__(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(f"only compiled code can call {self.py_func.__name__}")

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it anew for each constant that it is called with. LLVM folds those in anyway."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def _compile(function: Function, **options: bool) -> Function:
    settings: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled: Any = numba.njit(function, **settings)
    if options.get("no_cpython_wrapper"):
        compiled.__class__ = _CompiledOnly
    else:
        compiled.__class__, compiled._cache = _Entry, Cache(function)
    return cast(Function, compiled)


def jit(function: Function) -> Function:
    """Compile a serial loop. It releases the GIL, so `gpuseg.runtime.threads` can run several at once."""
    return _compile(function, nogil=True)


def tight(function: Function) -> Function:
    """As `jit`, for a loop that allocates nothing, which spares it all reference counting."""
    return _compile(function, nogil=True, _nrt=False)


def inner(function: Function) -> Function:
    """As `tight`, for a function that only compiled code calls. It compiles sooner."""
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


@instruction
def choose(_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, in int64 and without a branch, for a condition that the processor cannot predict."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return numba.int64(numba.boolean, numba.int64, numba.int64), generate
