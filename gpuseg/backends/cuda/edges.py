"""The edge map: every edge's weight, from the tones or from their averages."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import BLOCK, kernels
from gpuseg.data.picture import Array
from gpuseg.data.tones import Tones
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import steps_of

CHANNEL_GROUP = 4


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
        means = cupy.empty_like(tones.values)
        arguments = tones.values, tones.mask, means, depth, height, width, delta, run
        kernels("edges", CHANNELS=channels).launch_grid("average", grid, (BLOCK,), *arguments)
    return means
