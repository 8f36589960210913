"""The types that compiled functions are called with: their general forms, and their form in JSON."""

import inspect
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

import numba
import numpy as np

types: Any = numba.types

# The arrays that general code takes. No other `lanes` are signed, so its signatures are its own.
_GENERAL = {"lanes": np.int8, "steps": np.int64}


def general_arguments(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    """A tuple's length is part of its type, and an array's is not. A function of `lanes` must take either."""
    pairs = zip(_general_dtypes(function), arguments, strict=True)
    return [np.asarray(value, dtype) if dtype else value for dtype, value in pairs]


def general(function: Callable[..., Any], signature: Sequence[Any]) -> tuple[Any, ...]:
    """The types of `general_arguments`."""
    pairs = zip(_general_dtypes(function), signature, strict=True)
    return tuple(numba.from_dtype(dtype)[::1] if dtype else kind for dtype, kind in pairs)


def is_general(function: Callable[..., Any], signature: Sequence[Any]) -> bool:
    return any(_general_dtypes(function)) and general(function, signature) == tuple(signature)


def _general_dtypes(function: Callable[..., Any]) -> list[Any]:
    names = inspect.getargs(function.__code__).args
    return [_GENERAL.get(name) if "lanes" in names else None for name in names]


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
