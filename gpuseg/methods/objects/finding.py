"""Find the objects in one tile of a picture, by choosing twice among nested regions.

The first is among the nodes of the contour criterion's tree, and takes whole objects or clumps of them. The second is
among the parts into which their shapes fall, and takes single objects.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.cpu.painting import look_up
from gpuseg.data.gradient_weights import USUAL_BLUR, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.methods import merging
from gpuseg.methods.hierarchy import hierarchy
from gpuseg.methods.objects import selection, shapes
from gpuseg.methods.objects.box_means import box_means
from gpuseg.methods.objects.cues import Context, ball_size, cues_of
from gpuseg.methods.objects.nodes import (
    AREA,
    FRAME,
    OUTLINE,
    OUTLINE_VALUE,
    SURROUNDINGS,
    VALUE,
    Field,
    Forest,
    Nodes,
    nodes_of,
)
from gpuseg.methods.objects.outlines import Outlines, fill_holes
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName

BASINS_PER_OBJECT = {2: 25, 3: 150}  # of the least size, by the number of axes
SMALLEST_BASIN = 4
SMALLEST_WIDTH = 1 / 6  # of the objects' usual one
SLIVER = 1 / 4  # of the usual size; the frame of a volume cuts many such caps off the objects outside it
FARTHEST_MOVE = 1 / 6  # of an outline, over the usual width
FEWEST_PASSES = 2
LEAST_SIGNIFICANCE = 2.0  # of a node's lead over its outline, in standard errors
ANY_SIZE = (0, math.inf)  # from `least_area`


class Choice(NamedTuple):
    """A node is worth its predicted overlap less `least_overlap`, times its area to this power."""

    least_overlap: float
    power: float


CLUMPS = Choice(0.4, 0.55)
OBJECTS = Choice(0.45, 0.4)


class Found(NamedTuple):
    labels: np.ndarray  # int32, from 1 in no order
    areas: np.ndarray  # by object, without its holes
    overlaps: np.ndarray  # by object: the IoU with a true object that the network expects
    cues: np.ndarray  # by object


def find(
    signal: np.ndarray, mask: np.ndarray | None, context: Context, sizes: tuple[float, float], backend: BackendName
) -> Found:
    """`sizes` are the least and the greatest area of an object."""
    field = field_of(signal, mask, context)
    tree = contour_forest(signal, mask, context, backend)
    clumps = choose(tree, field, context, selection.fitted("clumps"), CLUMPS, ANY_SIZE)
    parts = shape_forest(clumps, field, context, selection.fitted("heights"))
    found = choose(parts, field, context, selection.fitted("objects"), OBJECTS, sizes)
    fill_holes(found.labels, np.append(0, sizes[1] - found.areas), field)
    return found


def field_of(signal: np.ndarray, mask: np.ndarray | None, context: Context) -> Field:
    sides = tuple(
        2 * round(min(context.scale / step, length)) + 1
        for step, length in zip(context.spacing, signal.shape, strict=True)
    )
    with stage("surroundings"):
        surroundings = box_means(signal, mask, sides if len(signal) > 1 else (1, *sides[1:]), context.levels.median)
    weights = GradientWeights.with_spacing(USUAL_BLUR, context.spacing)
    edges = merging.gradient_edge_map(Intensities(signal[..., None], mask, signal.size), weights, backends.load_cpu())
    return Field(signal, np.rint(surroundings, out=surroundings).astype(np.uint8), edges, context.spacing)


def usual_area(context: Context) -> float:
    """In pixels."""
    return ball_size(context.scale, context.axes) / math.prod(context.spacing)


def least_area(context: Context) -> int:
    """Of an object, unless the user says otherwise."""
    return max(round(usual_area(context) * SMALLEST_WIDTH**context.axes), SMALLEST_BASIN)


def contour_forest(signal: np.ndarray, mask: np.ndarray | None, context: Context, backend: BackendName) -> Forest:
    basin = max(int(usual_area(context) / BASINS_PER_OBJECT[context.axes]), SMALLEST_BASIN)
    tree = hierarchy(
        signal, scale=context.scale, basin=basin, spacing=context.spacing, mask=mask, volume=True, backend=backend
    )
    return Forest(tree.basins, tree.finest, tree.merges, np.log(tree.costs.clip(1e-4, 1e4)) / 2)


def shape_forest(clumps: Found, field: Field, context: Context, heights: selection.Network) -> Forest:
    """The parts of the `clumps`, once their outlines lie at the `heights` that this network gives."""
    with stage("outlines"):
        passes = max(round(context.scale * FARTHEST_MOVE), FEWEST_PASSES)
        outlines = Outlines(clumps.labels, len(clumps.areas), field)
        outlines.settle(np.append(0, selection.predict(heights, clumps.cues)), passes)
    with stage("shapes"):
        return shapes.with_couples(shapes.parts_of(clumps.labels, field.spacing), field.spacing)


def candidates_of(nodes: Nodes, context: Context, sizes: tuple[float, float]) -> np.ndarray:
    """The nodes of a fit size that are brighter than their outlines or their surroundings."""
    area, outline = nodes.sums[:, AREA], nodes.sums[:, OUTLINE]
    least = sizes[0] or least_area(context)
    fit = np.flatnonzero((area >= least) & (area <= sizes[1]) & (outline > 0))
    is_sliver = (context.axes == 3) & (nodes.sums[fit, FRAME] > 0) & (area[fit] < SLIVER * usual_area(context))
    fit = fit[(fit > 0) & ~is_sliver]
    sums = nodes.sums[fit]
    rim = np.minimum(sums[:, OUTLINE_VALUE] / sums[:, OUTLINE], sums[:, SURROUNDINGS] / sums[:, AREA])
    lead = (sums[:, VALUE] / sums[:, AREA] - rim) * np.sqrt(sums[:, AREA])
    return fit[lead > LEAST_SIGNIFICANCE * context.levels.noise].astype(np.int32)


def choose(
    forest: Forest,
    field: Field,
    context: Context,
    network: selection.Network,
    choice: Choice,
    sizes: tuple[float, float],
) -> Found:
    with stage("nodes"):
        nodes = nodes_of(forest, field)
        candidates = candidates_of(nodes, context, sizes)
    with stage("choosing"):
        overlaps = np.zeros(len(nodes.sums))
        overlaps[candidates] = selection.predict(network, cues_of(nodes, candidates, context))
        return chosen(forest, nodes, overlaps, context, choice)


def chosen(forest: Forest, nodes: Nodes, overlaps: np.ndarray, context: Context, choice: Choice) -> Found:
    areas = nodes.sums[:, AREA]
    holders = selection.best_disjoint(nodes, (overlaps - choice.least_overlap) * areas**choice.power)
    taken, by_leaf = np.unique(holders[: forest.leaf_count + 1], return_inverse=True)
    taken = taken[1:]
    labels = look_up(forest.leaves, by_leaf.astype(np.int32))
    return Found(labels, areas[taken], overlaps[taken], cues_of(nodes, taken, context))
