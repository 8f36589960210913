"""The edge map: every edge's weight, from the tones or from their averages."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.backends.cuda.transfers import to_device, to_host
from gpuseg.data.picture import Array
from gpuseg.data.tones import Tones
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import steps_of
from gpuseg.sequential.windows import columns_in_window, wide_averages

CHANNEL_GROUP = 4
MOST_COLUMNS = 2048  # in a window; the kernel's time grows with them, and the host's does not


def edge_map(tones: Tones, delta: int) -> Array:
    depth, height, width, channels = tones.values.shape
    pixels, dims = depth * height * width, len(steps_of(tones.values.shape))
    guide = averages(tones, delta) if delta else tones.values
    with stage("weights"):
        edges = cupy.empty(pixels * dims, np.uint16)
        kernels("edges", CHANNELS=channels).launch(
            "weigh", pixels, guide, tones.mask, edges, depth, height, width, dims
        )
    return edges


def averages(tones: Tones, delta: int) -> Array:
    """Each sample's mean over the unmasked pixels within Manhattan distance `delta`, rounded half up."""
    depth, height, width, channels = tones.values.shape
    run = 4 * delta  # rows for each thread: enough to spread the cost of its first, whole window
    grid = -(-depth * -(-height // run) * width // BLOCK), -(-channels // CHANNEL_GROUP)
    with stage("averages"):
        if columns_in_window(tones.values.shape, delta) > MOST_COLUMNS:
            mask = None if tones.mask is None else to_host(tones.mask)
            return to_device(wide_averages(to_host(tones.values), mask, delta))
        means = cupy.empty_like(tones.values)
        arguments = tones.values, tones.mask, means, depth, height, width, delta, run
        kernels("edges", CHANNELS=channels).launch_grid("average", grid, (BLOCK,), *arguments)
    return means
