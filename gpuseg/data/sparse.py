"""A sparse matrix on the host, in compressed rows."""

from typing import NamedTuple

import numpy as np


class SparseRows(NamedTuple):
    starts: np.ndarray  # int64: each row's first entry, and at the end the number of entries
    columns: np.ndarray  # int64
    weights: np.ndarray  # float64
