"""Sums over labelled regions, and pictures of them."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, c_type, kernels
from gpuseg.data.picture import Array
from gpuseg.data.tallies import Tallies, blank_tallies

RUN = 32  # rows for each thread


def tally(labels: Array, count: int, values: Array | None = None) -> Tallies:
    """The geometry of labels 0..count, and their sums of `values`."""
    depth, height, width = labels.shape
    values = cupy.empty((*labels.shape, 0), np.uint8) if values is None else values
    tallies = blank_tallies(cupy, count, values)
    module = kernels("regions", SAMPLE=c_type(values.dtype), TOTAL=c_type(tallies.sums.dtype))
    columns = depth * -(-height // RUN) * width
    module.launch("measure", columns, labels, tallies.geometry, *labels.shape, RUN)
    if values.size:
        grid = -(-columns // BLOCK), values.shape[-1]
        module.launch_grid("add_up", grid, (BLOCK,), labels, values, tallies.sums, *labels.shape, RUN)
    return tallies


def colour(labels: Array, colours: Array, by_label: bool, borders: bool) -> Array:
    """RGB from `colours`, which has a row for each label or for each pixel, with white borders on request."""
    picture = cupy.empty((*labels.shape, 3), np.uint8)
    module = kernels("regions", SAMPLE="u8", TOTAL="i64")
    module.launch("colour", labels.size, labels, colours, picture, *labels.shape, int(by_label), int(borders))
    return picture
