"""What counts as a number in an option."""

import math
from numbers import Real
from typing import Any


def as_number(value: Any) -> float:
    """`value` as a finite float. Anything else gives NaN, which lies in no range."""
    try:
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:
        is_number = False
    return float(value) if is_number else math.nan
