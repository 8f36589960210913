"""The small networks that turn cues into log odds. Each has one hidden layer of rectified units.

networks.json holds the weights, and bench/fit_contour.py writes it.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gpuseg.runtime.jit import instruction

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


@instruction
def evaluate(_context: Any, weights: Any, cues: Any) -> Any:
    """A network's output for a tuple of floats, with all units in one vector.

    The order of the operations is fixed, and none is fused, so every processor rounds alike.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(weights)(context, builder, arguments[0]).data
        vector, word = ir.VectorType(ir.FloatType(), UNITS), cgutils.int32_t

        def row(number: int, kind: Any = vector) -> Any:
            return builder.load(builder.bitcast(builder.gep(data, [word(number * UNITS)]), kind.as_pointer()), align=4)

        def lanes(source: Any, numbers: Any) -> Any:
            return builder.shuffle_vector(source, source, ir.VectorType(word, len(numbers))(list(numbers)))

        units = row(len(cues))
        for number, cue in enumerate(cgutils.unpack_tuple(builder, arguments[1])):
            first = builder.insert_element(vector(None), builder.fptrunc(cue, vector.element), word(0))
            units = builder.fadd(units, builder.fmul(row(number), lanes(first, [0] * UNITS)))
        rectified = builder.select(builder.fcmp_ordered(">", units, vector(None)), units, vector(None))
        terms = builder.fmul(rectified, row(len(cues) + 1))
        while half := terms.type.count // 2:
            terms = builder.fadd(lanes(terms, range(half)), lanes(terms, range(half, 2 * half)))
        total = builder.fadd(builder.extract_element(terms, word(0)), row(len(cues) + 2, vector.element))
        return builder.fpext(total, ir.DoubleType())

    return numba.float64(weights, cues), generate
