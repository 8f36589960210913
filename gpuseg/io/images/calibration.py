"""Turn stored numbers into the values that they stand for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpuseg.io.images.layout import FileLayout, StoredSamples, Window

Curve = Callable[[np.ndarray], np.ndarray]


def calibrated(layout: FileLayout, curve: Curve) -> FileLayout:
    """The layout with `curve` applied to its samples. Whole numbers stay integers, as in a CT scan."""
    stored = layout.dtype
    assert stored is not None
    apply: Curve = partial(_evaluate, curve)
    if stored.kind in "iu" and stored.itemsize <= 2:
        apply = _tabulated(curve, stored)

    def read(window: Window) -> StoredSamples:
        samples = layout.read(window)
        return samples._replace(values=apply(samples.values))

    return replace(layout, read=read, dtype=apply(np.zeros(1, stored)).dtype, bits=8)


def _evaluate(curve: Curve, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # what is not finite is masked later
        return curve(values.astype(np.float64))


def _tabulated(curve: Curve, stored: np.dtype) -> Curve:
    # A negative sample indexes the table from its end, which is where its bits put it.
    table = _evaluate(curve, np.arange(1 << 8 * stored.itemsize).astype(stored))
    for kind in (np.int16, np.int32):
        with np.errstate(invalid="ignore"):
            whole = table.astype(kind)
        if np.array_equal(whole, table):
            return whole.__getitem__
    return table.__getitem__
