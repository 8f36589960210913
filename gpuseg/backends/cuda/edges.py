"""The edge map: every edge's weight, from the intensities or from their averages."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.backends.cuda.transfers import to_device, to_host
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import steps_of
from gpuseg.sequential.windows import columns_in_window, wide_averages

CHANNEL_GROUP = 4
MOST_COLUMNS = 2048  # in a window; the kernel's time grows with them, and the host's does not


def edge_map(intensities: Intensities, delta: int) -> Array:
    depth, height, width, channels = intensities.values.shape
    pixels = depth * height * width
    dims = len(steps_of(intensities.values.shape))
    compared = averages(intensities, delta) if delta else intensities.values
    with stage("weights"):
        edges = cupy.empty(pixels * dims, np.uint16)
        kernels("edges", CHANNELS=channels).launch(
            "weigh", pixels, compared, intensities.mask, edges, depth, height, width, dims
        )
    return edges


def averages(intensities: Intensities, delta: int) -> Array:
    """Each sample's mean over the unmasked pixels within Manhattan distance `delta`, rounded half up."""
    depth, height, width, channels = intensities.values.shape
    run = 4 * delta  # rows for each thread: enough to spread the cost of its first, whole window
    grid = -(-depth * -(-height // run) * width // BLOCK), -(-channels // CHANNEL_GROUP)
    with stage("averages"):
        if columns_in_window(intensities.values.shape, delta) > MOST_COLUMNS:
            mask = None if intensities.mask is None else to_host(intensities.mask)
            return to_device(wide_averages(to_host(intensities.values), mask, delta))
        means = cupy.empty_like(intensities.values)
        arguments = intensities.values, intensities.mask, means, depth, height, width, delta, run
        kernels("edges", CHANNELS=channels).launch_grid("average", grid, (BLOCK,), *arguments)
    return means
