"""Merge basins into even regions, by a cost in the manner of Ward's, which rises with the regions' sizes."""

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.ward import Dendrogram, WardCost
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.ward.basins import BasinGrid
from gpuseg.runtime.stages import stage

LARGEST_FACE = 16  # of an edge, in those of the smallest

# Tuned on the training images of BSDS500. All but `chroma` and `dark` are in units of the picture's contrast.
TUNED = WardCost(
    distance=0.36,
    roughness=4.5,
    least_edge=0.3,
    least_roughness=0.5,
    least_difference=0.005,
    chroma=1250.0,
    dark=57.0,
    pitch_z=0.0,
    pitch_y=1.0,
    pitch_x=1.0,
)


def agglomerate(
    labels: Array, count: int, grid: BasinGrid, options: TreeOptions, backend: Backend
) -> tuple[Dendrogram, Array]:
    """The dendrogram of the basins in `labels`, and each picture's contrast, in the back end's memory."""
    with stage("borders"):
        graph = backend.ward_graph.graph(labels, count, grid.stack.values, grid.edges, faces_of(grid.plan.pitch))
    with stage("agglomeration"):
        contrasts = contrasts_of(graph.totals, backend)
        return backend.ward_rounds.merge(graph, contrasts, cost_for(options, grid.plan.pitch)), contrasts


def faces_of(pitch: np.ndarray) -> tuple[int, ...]:
    """How much an edge along z, y or x adds to a border's length. The finer the axis, the larger the edge's face."""
    return tuple(min(round(pitch.max() / step), LARGEST_FACE) if step else 1 for step in pitch.tolist())


def contrasts_of(totals: Array, backend: Backend) -> Array:
    """The mean weight of each picture's borders. It is never 0, since other weights are measured in it."""
    lengths, weights = totals[:, 0], totals[:, 1]
    return weights / backend.xp.maximum(lengths, 1) + 0.1


def cost_for(options: TreeOptions, pitch: np.ndarray) -> WardCost:
    compactness = float(options.compactness)
    pitch_z, pitch_y, pitch_x = pitch.tolist()
    return TUNED._replace(
        distance=TUNED.distance * compactness**2,
        least_edge=TUNED.least_edge * max(compactness, 1),
        least_roughness=TUNED.least_roughness * max(compactness, 1),
        chroma=TUNED.chroma if options.color_space == "ycbcr" else 0.0,
        pitch_z=pitch_z,
        pitch_y=pitch_y,
        pitch_x=pitch_x,
    )
