"""Weigh each edge by the whole gradient at its midpoint."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.data.gradient_weights import SUBSTEPS, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import steps_of


def reweighed(edges: Array, intensities: Intensities, weights: GradientWeights, ridges: Array | None) -> Array:
    depth, height, width, channels = intensities.values.shape
    pixels = depth * height * width
    steps = steps_of(intensities.values.shape)
    module = kernels("gradient_weights", CHANNELS=channels, DIMS=len(steps))
    with stage("weights"):
        blurred = intensities.values
        for direction, step in enumerate(steps):
            for _ in range(weights.blurs[direction]):
                source = blurred
                blurred = cupy.empty(blurred.shape, np.int16)
                kernel = "blur_first" if source is intensities.values else "blur_again"
                module.launch(kernel, pixels, source, edges, blurred, pixels, direction, step)
        if blurred is intensities.values:
            blurred = blurred.astype(np.int16) * SUBSTEPS
        result = cupy.empty_like(edges)
        arrays = intensities.values, blurred, ridges, edges, result
        layout = pixels, width, width * height
        module.launch("weigh", pixels, *arrays, *layout, int(weights.keeps_zeros))
    return result
