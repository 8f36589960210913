"""The types that compiled functions are called with: their generic forms, and their form in JSON.

A tuple's length is part of its type, so a loop over one is unrolled, but is compiled again for each length. An array's
length is not, so code that takes arrays in place of the tuples is generic: it serves every kind of picture.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

types: Any = numba.types


class GenericArray(NamedTuple):
    """Marks a parameter that generic code takes as an array of `dtype`. The function must work with either form."""

    dtype: type[np.integer[Any]]


# As long as a row of totals: see `simd.fields_for`. Its other arrays are unsigned, so generic signatures are distinct.
Fields = Annotated[Any, GenericArray(np.int8)]
# The distance in a flat array from a pixel to its next neighbour along each axis.
Steps = Annotated[Any, GenericArray(np.int64)]


def generic_arguments(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    """`arguments`, with an array for each marked parameter."""
    pairs = zip(_generic_dtypes(function), arguments, strict=True)
    return [np.asarray(value, dtype) if dtype else value for dtype, value in pairs]


def generic(function: Callable[..., Any], signature: Sequence[Any]) -> tuple[Any, ...]:
    """The types of `generic_arguments`."""
    pairs = zip(_generic_dtypes(function), signature, strict=True)
    return tuple(numba.from_dtype(dtype)[::1] if dtype else kind for dtype, kind in pairs)


def is_generic(function: Callable[..., Any], signature: Sequence[Any]) -> bool:
    return any(_generic_dtypes(function)) and generic(function, signature) == tuple(signature)


@cache
def _generic_dtypes(function: Callable[..., Any]) -> list[Any]:
    """For each parameter, the dtype that it is marked with, or None."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    marks = (getattr(parameter.annotation, "__metadata__", ()) for parameter in parameters)
    return [next((mark.dtype for mark in own if isinstance(mark, GenericArray)), None) for own in marks]


def name_of(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def to_json(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}{'' if kind.mutable else ' readonly'}"
    if isinstance(kind, types.BaseNamedTuple):
        return {name_of(kind.instance_class): [*map(to_json, kind)]}
    return [*map(to_json, kind)] if isinstance(kind, types.BaseTuple) else str(kind)


def from_json(kind: Any) -> Any:
    if isinstance(kind, dict):
        ((name, fields),) = kind.items()
        return types.BaseTuple.from_types([*map(from_json, fields)], resolve_name(name))
    if isinstance(kind, list):
        return types.BaseTuple.from_types([*map(from_json, kind)])
    dtype, *array = kind.split()
    scalar = getattr(types, dtype)
    return types.Array(scalar, int(array[0]), array[1], readonly="readonly" in array) if array else scalar
