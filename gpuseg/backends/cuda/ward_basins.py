"""Ward's basins, found and numbered on the device. The CPU's module of this name defines them."""

import cupy
import numpy as np

from gpuseg.backends.cuda import phases
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.stages import stage
from gpuseg.sequential.numbering import NO_PIXEL
from gpuseg.sequential.rule import size_rule


def sweep_weights(values: Array, edges: Array, cells: tuple[int, ...], origin: tuple[int, ...], slopes: bool) -> Array:
    *shape, channels = values.shape
    pixels = values.size // channels
    weights = cupy.empty_like(edges)
    arguments = values, *shape, edges, edges.size // pixels, *cells, *origin, int(slopes), weights
    kernels("ward_basins", CHANNELS=channels).launch("sweep_weights", pixels, *arguments)
    return weights


def sweep(intensities: Intensities, weights: Array, least: int) -> tuple[Array, int]:
    """Merging by size leaves the host no edge to walk, so each atom of the contraction is a basin."""
    contraction = phases.contract(intensities, weights, size_rule(least), False)
    labels, node_atoms = contraction.canvas
    count = len(contraction.cores)
    with stage("labels"):
        atom_labels = cupy.arange(1, count + 1, dtype=np.int32)
        kernels("labels").launch("paint", labels.size, labels, node_atoms, atom_labels, labels.size)
        kernels("painting").launch("look_up", labels.size, labels, labels.size, raster_ranks(labels, count), labels)
    return labels, count


def raster_ranks(labels: Array, count: int) -> Array:
    firsts = cupy.full(count, NO_PIXEL, np.uint32)
    kernels("ward_basins").launch("first_pixels", labels.size, labels, labels.size, labels.shape[2], firsts)
    table = cupy.zeros(count + 1, np.int32)
    table[1:][cupy.argsort(firsts)] = cupy.arange(1, count + 1, dtype=np.int32)
    return table
