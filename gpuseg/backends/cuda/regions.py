"""Sums over labelled regions, and pictures of them."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, c_type, kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array
from gpuseg.data.runs import MOMENTS, moment_type, run_starts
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


def runs(lines: Array) -> tuple[np.ndarray, np.ndarray]:
    on_device = run_starts(lines, cupy)
    starts, labels = fetch(on_device, lines.take(on_device))
    return np.append(starts, lines.size), labels


def moments(values: Array, starts: np.ndarray) -> np.ndarray:
    count = len(starts) - 1
    channels = values.shape[-1]
    result = cupy.empty((count, MOMENTS, channels), np.float64)
    module = kernels("regions", SAMPLE=c_type(values.dtype), TOTAL=c_type(moment_type(values.dtype)))
    module.launch("sum_runs", count * channels, values, to_device(starts), result, count, channels)
    return fetch(result)[0]


def colour(labels: Array, colours: Array, by_label: bool, borders: bool) -> Array:
    """RGB from `colours`, which has a row for each label or for each pixel, with white borders on request."""
    picture = cupy.empty((*labels.shape, 3), np.uint8)
    module = kernels("regions", SAMPLE="u8", TOTAL="i64")
    module.launch("colour", labels.size, labels, colours, picture, *labels.shape, int(by_label), int(borders))
    return picture
