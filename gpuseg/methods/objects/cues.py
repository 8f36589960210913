"""What the networks of `objects` see of a node: itself, its parent and its children, and the picture as a whole.

Lengths are relative to the objects' width and values to the picture's contrast, mostly as logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.methods.objects import nodes as column
from gpuseg.methods.objects.nodes import AREA, EXPOSED, FRAME, OUTLINE, VALUE, Nodes
from gpuseg.methods.objects.signal import Levels
from gpuseg.runtime.jit import inline, jit, wide

OF_A_NODE = (
    *("width", "ellipse's fill", "elongation", "raggedness", "above the outline", "outline's strength", "brightness"),
    *("width in pixels", "on the frame", "exposed", "above the median", "above the surroundings", "deviation"),
    *("inner strength", "step", "significance", "outline's brightness"),
)
OF_A_JOINT = "exists", "firmness", "length", "strength", "valley"
RELATIVES_CUES = 7  # of the parent and of each child, the first so many `OF_A_NODE`
OF_THE_PICTURE = "noise", "ground's roughness", "median", "skew", "in a volume", "the width is a guess"
CUES = len(OF_A_NODE) + 3 * RELATIVES_CUES + 2 * len(OF_A_JOINT) + len(OF_THE_PICTURE)


class Context(NamedTuple):
    """What holds for the whole picture."""

    levels: Levels
    scale: float
    is_guess: bool  # whether the scale is only where a search for it starts
    axes: int
    spacing: tuple[float, float, float]


def ball_size(width: float, axes: int) -> float:
    return math.pi / (2 * axes) * width**axes


@inline
def _signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


@inline
def _of_shape(sums: np.ndarray, context: Context) -> tuple[float, float, float]:
    """The width of a ball of its size, how well it fills the ellipse of its second moments, and how long that is."""
    area, axes, (dz, dy, dx) = sums[AREA], context.axes, context.spacing
    z, y, x = sums[column.Z] / area, sums[column.Y] / area, sums[column.X] / area
    zz = (sums[column.ZZ] / area - z * z + 1 / 12) * dz * dz
    yy = (sums[column.YY] / area - y * y + 1 / 12) * dy * dy
    xx = (sums[column.XX] / area - x * x + 1 / 12) * dx * dx
    zy = (sums[column.ZY] / area - z * y) * dz * dy
    zx = (sums[column.ZX] / area - z * x) * dz * dx
    yx = (sums[column.YX] / area - y * x) * dy * dx
    determinant, trace = yy * xx - yx * yx, yy + xx
    if axes == 3:
        determinant = zz * determinant - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
        trace += zz
    variance = max(determinant, 1e-9) ** (1 / axes)  # a ball's is its squared radius over axes + 2
    width = (area * dz * dy * dx * 2 * axes / math.pi) ** (1 / axes)
    overfill = math.log(4 * (axes + 2) * variance / width**2)
    return width, math.log(max(overfill, 0.0) + 0.005) + 3, math.sqrt(max(math.log(trace / axes / variance), 0.0))


@inline
def _of_node(sums: np.ndarray, context: Context) -> tuple[float, ...]:
    levels, area, outline = context.levels, sums[AREA], max(sums[OUTLINE], 1e-9)
    width, fill, elongation = _of_shape(sums, context)
    balls_outline = (4 if context.axes == 2 else 1.5 * math.pi) * width ** (context.axes - 1)  # in pixels' faces
    mean, rim = sums[VALUE] / area, sums[column.OUTLINE_VALUE] / outline
    deviation = math.sqrt(max(sums[column.SQUARE] / area - mean * mean, 0.0))
    unit = levels.contrast / 20
    strength_unit = 16 * math.sqrt(unit)
    return (
        min(max(math.log(width / context.scale), -2.5), 2.5),
        fill,
        3 * elongation,
        math.log(max(math.log((outline + sums[FRAME]) / balls_outline), -0.1) + 0.15) + 1.5,
        _signed_log((mean - rim) / unit),
        2 * math.log(sums[column.OUTLINE_STRENGTH] / outline / strength_unit + 0.1),
        _signed_log(min(mean - levels.ground, 2 * levels.contrast) / unit) - 1.5,
        min(math.log(width), 5.0) - 2.5,
        math.sqrt(sums[FRAME] / (outline + sums[FRAME])) * 3,
        2 * sums[EXPOSED] / outline,
        _signed_log(min(mean - levels.median, 2 * levels.contrast) / unit) - 1,
        _signed_log((mean - sums[column.SURROUNDINGS] / area) / unit),
        math.log(deviation / unit + 0.1),
        2 * math.log(sums[column.STRENGTH] / area / strength_unit + 0.1),
        _signed_log(2 * sums[column.STEP] / outline / unit),
        min(_signed_log((mean - rim) * math.sqrt(area) / (3 * levels.noise)), 5.0) - 2,
        _signed_log((rim - levels.ground) / unit) - 1,
    )


@inline
def _of_joint(nodes: Nodes, union: int, width: float, context: Context) -> tuple[float, ...]:
    """The border between the two children of `union`, for a node of this `width`."""
    length, values, strengths = nodes.joints[union, 0], nodes.joints[union, 1], nodes.joints[union, 2]
    if union == 0 or length == 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    one, other = nodes.sums[nodes.children[union, 0]], nodes.sums[nodes.children[union, 1]]
    dimmer, unit = min(one[VALUE] / one[AREA], other[VALUE] / other[AREA]), context.levels.contrast / 20
    return (
        1.0,
        nodes.firmness[union],
        math.log(length) / (context.axes - 1) - math.log(width),
        2 * math.log(strengths / length / (16 * math.sqrt(unit)) + 0.1),
        _signed_log(2 * (dimmer - values / length) / unit),
    )


@inline
def _put(row: np.ndarray, start: int, cues: tuple) -> int:
    for index in range(len(cues)):
        row[start + index] = cues[index]
    return start + len(cues)


@jit
def cues_of(nodes: Nodes, candidates: np.ndarray, context: Context) -> np.ndarray:
    """A float32 row of CUES for each of the `candidates`. A relative that a node lacks has zeros."""
    own = np.empty((len(nodes.parents), len(OF_A_NODE)), np.float32)
    own[0] = 0
    is_known = np.zeros(len(own), np.bool_)
    is_known[0] = True
    levels, table = context.levels, np.empty((len(candidates), CUES), np.float32)
    of_the_picture = (
        math.log(levels.noise / levels.contrast) + 4,
        math.log(levels.roughness / levels.contrast + 0.002) + 3,
        3 * (levels.median - levels.ground) / levels.contrast,
        _signed_log(min(levels.skew, 10.0)),
        context.axes - 2.0,
        1.0 * context.is_guess,
    )
    for index, node in enumerate(candidates):
        larger, smaller = nodes.children[node, 0], nodes.children[node, 1]
        if nodes.sums[larger, AREA] < nodes.sums[smaller, AREA]:
            larger, smaller = smaller, larger
        family = node, nodes.parents[node], larger, smaller
        row, filled = table[index], 0
        for rank in range(len(family)):
            relative = family[rank]
            if not is_known[relative]:
                is_known[relative] = True
                _put(own[relative], 0, _of_node(nodes.sums[relative], context))
            for cue in range(RELATIVES_CUES if rank else len(OF_A_NODE)):
                row[filled] = own[relative, cue]
                filled += 1
        width = _of_shape(nodes.sums[node], context)[0]
        filled = _put(row, filled, _of_joint(nodes, wide(node), width, context))
        filled = _put(row, filled, _of_joint(nodes, wide(nodes.parents[node]), width, context))
        _put(row, filled, of_the_picture)
    return table
