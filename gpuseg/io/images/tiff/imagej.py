"""ImageJ's calibration of values, by which it also stores signed 16-bit samples."""

from collections.abc import Callable, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpuseg.errors import InputError
from gpuseg.io.images.calibration import calibrated
from gpuseg.io.images.layout import FileLayout

_NONE = 20
# By the numbers in ImageJ's Calibration class.
_FUNCTIONS: dict[int, Callable[..., np.ndarray]] = {
    **dict.fromkeys((0, 1, 2, 3), lambda x, *coefficients: polyval(x, coefficients)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: np.where(x == 0, 0, a * x**b),
    6: lambda x, a, b: a * np.log(b * np.where(x == 0, 0.5, x)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),  # Rodbard
    8: lambda x, a, b, c, d: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),  # gamma variate
    9: lambda x, a, b, c: a + b * np.log(x - c),
    10: lambda x, a, b, c, d: np.where(x > a, c * ((a - x) / (x - d)) ** (1 / b), 0),  # Rodbard's inverse
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
    13: lambda x, a, b, c: a * (1 - np.exp(-b * x)) + c,
    21: lambda x: np.log10(255 / np.clip(x, 0.5, None)),  # optical density, uncalibrated
}


def with_calibration(layout: FileLayout, metadata: Mapping[str, Any]) -> FileLayout:
    number = metadata.get("cf", _NONE)
    coefficients = [float(metadata[key]) for key in takewhile(metadata.__contains__, (f"c{n}" for n in count()))]
    applies = layout.colour == "grey" and layout.dtype in (np.uint8, np.uint16)  # as in ImageJ
    if not applies or number == _NONE or (number, coefficients) == (0, [0, 1]):
        return layout
    if number not in _FUNCTIONS:
        raise InputError(
            f"its values are calibrated by ImageJ's function {number}, which gpuseg lacks; save it as 32-bit"
        )
    return calibrated(layout, lambda values: _FUNCTIONS[number](values, *coefficients))
