"""The edge map: every edge's weight, from the levels or from their averages."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.levels import Levels
from gpuseg.picture import Array
from gpuseg.sequential.contraction import steps_of
from gpuseg.stages import stage

CHANNEL_GROUP = 4


def edge_map(levels: Levels, delta: int) -> Array:
    depth, height, width, channels = levels.values.shape
    pixels, dims = depth * height * width, len(steps_of(levels.values.shape))
    guide = averages(levels, delta) if delta else levels.values
    with stage("weights"):
        edges = cupy.empty(pixels * dims, np.uint16)
        kernels("edges", CHANNELS=channels).launch(
            "weigh", pixels, guide, levels.mask, edges, depth, height, width, dims
        )
    return edges


def averages(levels: Levels, delta: int) -> Array:
    """Each sample's mean over the unmasked pixels within Manhattan distance `delta`, rounded half up."""
    depth, height, width, channels = levels.values.shape
    run = 4 * delta  # rows for each thread: enough to spread the cost of its first, whole window
    grid = -(-depth * -(-height // run) * width // BLOCK), -(-channels // CHANNEL_GROUP)
    with stage("averages"):
        means = cupy.empty_like(levels.values)
        arguments = levels.values, levels.mask, means, depth, height, width, delta, run
        kernels("edges", CHANNELS=channels).launch_grid("average", grid, (BLOCK,), *arguments)
    return means
