"""Nested records of arrays and numbers as two plain arrays, which can be stored without pickling."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gpuseg.data.picture import is_on_device, on_host

ALIGNMENT = 8  # bytes


def to_arrays(record: Any) -> dict[str, np.ndarray]:
    """Of arrays, JSON's values, tuples and named tuples, nested in any way."""
    data = bytearray()
    layout = json.dumps(_layout_of(record, data)).encode()
    return {"layout": np.frombuffer(layout, np.uint8), "data": np.frombuffer(data, np.uint8)}


def from_arrays(arrays: Mapping[str, np.ndarray], named_tuples: Iterable[type]) -> Any:
    """The record again, on the host. It may hold only these kinds of named tuple."""
    kinds = {kind.__name__: kind for kind in named_tuples}
    return _built(json.loads(arrays["layout"].tobytes()), arrays["data"], kinds)


def _layout_of(value: Any, data: bytearray) -> Any:
    """Its arrays' bytes are added to `data`."""
    if isinstance(value, np.ndarray) or is_on_device(value):
        data.extend(bytes(-len(data) % ALIGNMENT))
        layout = {"array": [value.dtype.str, value.shape, len(data)]}
        data.extend(on_host(value).tobytes())
        return layout
    if isinstance(value, dict):
        return {"dict": {name: _layout_of(part, data) for name, part in value.items()}}
    if isinstance(value, tuple | list):
        return {type(value).__name__: [_layout_of(part, data) for part in value]}
    return value.item() if isinstance(value, np.generic) else value


def _built(layout: Any, data: np.ndarray, kinds: dict[str, type]) -> Any:
    if not isinstance(layout, dict):
        return layout
    ((kind, contents),) = layout.items()
    if kind == "array":
        dtype, shape, start = contents
        return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape).copy()
    if kind == "dict":
        return {name: _built(part, data, kinds) for name, part in contents.items()}
    parts = [_built(part, data, kinds) for part in contents]
    return parts if kind == "list" else tuple(parts) if kind == "tuple" else kinds[kind](*parts)
