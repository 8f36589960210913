"""The small networks that turn cues into log odds. Each has one hidden layer of rectified units.

networks.json holds the weights, and bench/fit_contour.py writes it.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit.reductions import perceptron

FILE = Path(__file__).with_suffix(".json")
UNITS = 32


class Networks(NamedTuple):
    """Flat float32 weights: a row of UNITS for each cue, the units' biases, their weights, and a constant.

    A network that is not in use is empty.
    """

    picture: np.ndarray
    features: np.ndarray
    edges: np.ndarray


UNUSED = np.empty(0, np.float32)


@cache
def fitted() -> Networks:
    tables = json.loads(FILE.read_text(encoding="utf-8"))
    return Networks(**{name: np.concatenate([*rows.values()], dtype=np.float32) for name, rows in tables.items()})


evaluate = perceptron(UNITS)
