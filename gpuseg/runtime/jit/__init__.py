"""The decorators that compile with Numba, and the machine instructions that it does not expose.

No other package imports Numba or llvmlite, so all use of their internals is here.
"""

import gc
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from gpuseg.runtime.jit import compiling, generic_code, precompiling, signatures
from gpuseg.runtime.jit.caching import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba compiles a helper anew for each integer type that it is called with.
wide = cast(Callable[[Any], int], np.int64)


class _Entry(CPUDispatcher):
    """A function that Python calls."""

    _cache: Cache

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this for types that it has no code for, and then calls what this returns."""
        if generic_code.is_preferred():
            generic = signatures.generic_arguments(self.py_func, arguments)
            signature = tuple(map(self.typeof_pyval, arguments))
            if any(map(operator.is_not, generic, arguments)) and not self._cache.has(signature, self.targetctx):
                return lambda *_: self(*generic)
        return super()._compile_for_args(*arguments)  # type: ignore[misc]

    def compile(self, signature: Any) -> Any:
        with compiling.with_shortcuts(self.targetctx, signatures.is_generic(self.py_func, signature)):
            if self._cache.has(signature, self.targetctx):
                return super().compile(signature)
            for other, its_signature in precompiling.join((self, tuple(signature))):
                if not self._cache.is_being_compiled(signature, self.targetctx):
                    break
                other.precompile(its_signature)
            with self._cache.waiting_lock(signature, self.targetctx):
                return super().compile(signature)

    def precompile(self, signature: Any) -> None:
        """Compile, unless another process has just begun to. If that fails, a call with these types will say why."""
        with (
            suppress(Exception),
            compiling.with_shortcuts(self.targetctx, signatures.is_generic(self.py_func, signature)),
            self._cache.lock(signature, self.targetctx),
        ):
            super().compile(signature)

    def needs_compiling(self, signature: Any) -> bool:
        """Whether no process has compiled this signature, or is doing so."""
        context = self.targetctx
        return not (self._cache.has(signature, context) or self._cache.is_being_compiled(signature, context))


class _BoxingEntry(_Entry):
    """Ctrl-C during a call surfaces as its arrays are handed to Python, and Numba does not expect it there."""

    def __call__(self, *arguments: Any) -> Any:
        try:
            result = super().__call__(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        # In a function's first call Numba even loses the error, and leaves a null pointer in the tuple. Reading that
        # would crash the process; the garbage collector passes over it.
        if type(result) is tuple and len(gc.get_referents(result)) < len(result):
            raise KeyboardInterrupt
        return result


class _CompiledOnly(CPUDispatcher):
    """A function with no entry for Python, which Numba would otherwise jump to all the same."""

    def __call__(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(f"only compiled code can call {self.py_func.__name__}")

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it anew for each constant that it is called with. LLVM folds those in anyway."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def _compile(function: Function, **options: bool) -> Function:
    settings: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}
    if not options.get("_nrt", True):
        settings["pipeline_class"] = compiling.WithoutArrayPasses
    compiled: Any = numba.njit(function, **settings)
    if options.get("no_cpython_wrapper"):
        compiled.__class__ = _CompiledOnly
    else:
        returns_scalar = function.__annotations__.get("return", object) in (None, bool, int, float)
        compiled.__class__ = _Entry if returns_scalar else _BoxingEntry
        compiled._cache = Cache(function)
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
    view.setflags(write=False)
    return view


_NO_MASK = flat(np.empty(0, bool))


def flat_mask(mask: np.ndarray | None) -> np.ndarray:
    """As `flat`. Compiled code takes an empty mask for none."""
    return _NO_MASK if mask is None else flat(mask)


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
