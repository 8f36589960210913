"""No-data: a value that stands where nothing was measured."""

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import reduce

import numpy as np

from gpuseg.errors import InputError

_NEARLY_LARGEST_FLOAT32 = 3.4e38


def parse(value: object) -> Decimal:
    """A number or its text, in a type that holds 64-bit integers as exactly as floats."""
    try:
        number = Decimal(str(value).strip())
    except InvalidOperation:
        number = Decimal("sNaN")
    if number.is_snan():
        raise InputError(f"the no-data value must be a number, such as -9999, not {value!r}")
    return number


def differs(values: np.ndarray, nodata: Decimal) -> np.ndarray:
    """False where `values` hold `nodata`, compared in their own type. A type that cannot hold it has no such sample."""
    if values.dtype.kind == "f":
        number = float(nodata)
        if values.dtype == np.float32 and _NEARLY_LARGEST_FLOAT32 <= abs(number) <= 1.001 * _NEARLY_LARGEST_FLOAT32:
            # The type's extreme is a usual choice, and programs print it with too few digits.
            return values > -_NEARLY_LARGEST_FLOAT32 if number < 0 else values < _NEARLY_LARGEST_FLOAT32
        with np.errstate(over="ignore"):
            return values != values.dtype.type(number)
    if nodata.is_finite() and abs(nodata) < 1 << 64 and nodata == int(nodata):
        return values.view(np.uint8) != int(nodata) if values.dtype == bool else values != int(nodata)
    return np.ones(values.shape, bool)


def holds_data(valid: np.ndarray, channels: Sequence[int], colours: int = 0) -> np.ndarray:
    """The pixels that count, from (..., C) flags that are False at each sample of no-data.

    No-data in any of `channels` masks a pixel. But the first `colours` channels make up one 8-bit colour, and
    must all hold it: a dark shadow is often 0 in one of them.
    """
    needed = [valid[..., channel] for channel in channels if channel >= colours]
    if len(needed) < len(channels):
        needed.append(reduce(np.logical_or, (valid[..., channel] for channel in range(colours))))
    return reduce(np.logical_and, needed)
