"""The per-region tables that both back ends fill."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpuseg.data.picture import Array

# The columns of `Tallies.geometry`. Each but the area is the first of three, for z, y and x.
AREA = 0
COORDINATE_SUMS = 1
LEAST = 4
GREATEST = 7
COLUMNS = 10


class Tallies(NamedTuple):
    """One row for each label, 0 included."""

    geometry: Array  # int64
    sums: Array  # by channel


def blank_tallies(xp: ModuleType, count: int, values: Array) -> Tallies:
    geometry = xp.zeros((count + 1, COLUMNS), np.int64)
    geometry[:, LEAST:GREATEST] = np.iinfo(np.int64).max
    exact = values.dtype.kind != "f" and values.dtype.itemsize < 8
    return Tallies(geometry, xp.zeros((count + 1, values.shape[-1]), np.int64 if exact else np.float64))
