"""A forest of nested regions, and the sums that describe each of its nodes.

Node 0 stands for the pixels in no region. Nodes 1..n are the leaves, which a label image shows, and node n + k + 1 is
the union that merge k makes. Every sum adds up the forest, so the pixels are visited once.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu.changes import differences, run_ends
from gpuseg.data.gradient_weights import Spacing
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.runtime.jit import flat, inline, jit, wide
from gpuseg.sequential.contraction import MISSING, WEIGHTS
from gpuseg.sequential.joining import joining_level

# The columns of a node's sums. Over its pixels: their count, their places, the products of those, and their values.
AREA, Z, Y, X, ZZ, YY, XX, ZY, ZX, YX, VALUE, SQUARE, SURROUNDINGS, STRENGTH = range(14)
# Over the faces of its outline, by their area: that area, the mean value of the two sides, and the edge's weight;
OUTLINE, OUTLINE_VALUE, OUTLINE_STRENGTH = range(14, 17)
# the step from outside to inside; and the area that faces no region, and that which faces the frame or the mask.
STEP, EXPOSED, FRAME = range(17, 20)
COLUMNS = 20
REMEMBERED_PAIRS = 1 << 12  # a border comes up again in the next row, and finding its union is a long climb
JOINT_COLUMNS = 3  # the border that a merge removes has the first three sums of an outline


class Forest(NamedTuple):
    leaves: np.ndarray  # int32 (depth, height, width)
    leaf_count: int
    merges: np.ndarray  # int32 (merges, 2): two labels, of which the union keeps the first, the lower
    firmness: np.ndarray  # by merge: how plain the border is that it removes


class Field(NamedTuple):
    """A picture as `objects` sees it. The arrays have three axes."""

    signal: np.ndarray  # uint8, in which objects are bright
    surroundings: np.ndarray  # uint8: the signal's mean over a box of twice the objects' width
    edges: np.ndarray  # the edge map by the gradient
    spacing: Spacing


class Nodes(NamedTuple):
    """A row for each node."""

    children: np.ndarray  # int32 (nodes, 2); 0 for a leaf
    parents: np.ndarray  # int32; 0 for a root
    sums: np.ndarray
    joints: np.ndarray  # the border between its children
    firmness: np.ndarray  # of that border


def nodes_of(forest: Forest, field: Field) -> Nodes:
    total = 1 + forest.leaf_count + len(forest.merges)
    nodes = Nodes(
        children=np.zeros((total, 2), np.int32),
        parents=np.zeros(total, np.int32),
        sums=np.zeros((total, COLUMNS)),
        joints=np.zeros((total, JOINT_COLUMNS)),
        firmness=np.concatenate([np.zeros(1 + forest.leaf_count), forest.firmness]),
    )
    unions = np.arange(1 + forest.leaf_count, total, dtype=np.float64)
    ancestry = merge_lists.balanced(forest.merges, unions, forest.leaf_count)
    faces = np.prod(field.spacing) / np.array(field.spacing[::-1])
    pictures = flat(forest.leaves), flat(field.signal), flat(field.surroundings), flat(field.edges)
    _sum_leaves(*pictures, forest.leaves.shape, faces, *ancestry, nodes.sums, nodes.joints)
    _add_up(forest.merges, forest.leaf_count, nodes)
    return nodes


@jit
def _sum_leaves(
    labels: np.ndarray,
    signal: np.ndarray,
    surroundings: np.ndarray,
    edges: np.ndarray,
    shape: tuple,
    faces: np.ndarray,
    joins: np.ndarray,
    joined_at: np.ndarray,
    sums: np.ndarray,
    joints: np.ndarray,
) -> None:
    depth, height, width = shape
    axes = len(edges) // len(labels)
    steps = 1, width, width * height
    unlike, found = np.empty(width + 64, np.uint16), np.empty(width + 1, np.uint32)
    remembered = np.zeros((REMEMBERED_PAIRS, 3), np.int32)
    for line in range(depth * height):
        z, y = divmod(line, height)
        start = line * width
        row, values, weights = labels[start : start + width], signal[start:], edges[start * axes :]
        ends = found[: run_ends(row, unlike, found)]
        _sum_runs(row, ends, values, surroundings[start:], weights, axes, z, y, sums)
        sums[row[0], FRAME] += faces[0]
        sums[row[width - 1], FRAME] += faces[0]
        for direction in range(axes):
            step, face = steps[direction], faces[direction]
            if direction:
                place, length = (y, height) if direction == 1 else (z, depth)
                on_frame = (place == 0) + (place == length - 1)
                for x in range(width if on_frame else 0):
                    sums[row[x], FRAME] += on_frame * face
                if place == length - 1:
                    continue
            beyond = labels[start + step :]
            crossings = differences(row, beyond, unlike, found) if direction else len(ends) - 1
            for x in found[:crossings]:
                one, other, edge = wide(row[x]), wide(beyond[x]), weights[x * axes + direction]
                if edge & MISSING:  # one of the two is masked, and so is in node 0
                    sums[one + other, FRAME] += face
                    continue
                union = _union_of(min(one, other), max(one, other), joins, joined_at, remembered)
                here, there, weight = float(values[x]), float(values[x + step]), float(edge)
                _add_face(sums[one], face, here, there, weight, other == 0)
                _add_face(sums[other], face, there, here, weight, one == 0)
                joints[union, 0] += face
                joints[union, 1] += face * (here + there) / 2
                joints[union, 2] += face * weight


@inline
def _union_of(lower: int, higher: int, joins: np.ndarray, joined_at: np.ndarray, remembered: np.ndarray) -> int:
    """The least node that holds both leaves, or 0. A row of `remembered` has two leaves and their union."""
    row = remembered[np.uint64(lower * 61 + higher) % np.uint64(REMEMBERED_PAIRS)]
    if row[0] != lower or row[1] != higher:
        level = joining_level(lower, higher, joins, joined_at) if lower else np.inf
        row[0], row[1], row[2] = lower, higher, int(level) if level < np.inf else 0
    return wide(row[2])


@inline
def _sum_runs(
    row: np.ndarray,
    ends: np.ndarray,
    signal: np.ndarray,
    surroundings: np.ndarray,
    edges: np.ndarray,
    axes: int,
    z: int,
    y: int,
    sums: np.ndarray,
) -> None:
    stop = 0
    for last in ends:
        first, stop = stop, wide(last) + 1
        if not row[last]:
            continue
        total = squares = around = strength = 0
        for x in range(np.uint64(first), np.uint64(stop)):
            value, edge = wide(signal[x]), x * np.uint64(axes)
            total += value
            squares += value * value
            around += wide(surroundings[x])
            strength += wide(edges[edge] % WEIGHTS) + wide(edges[edge + np.uint64(1)] % WEIGHTS)
        own, length, middle = sums[row[last]], float(stop - first), (stop - 1 + first) / 2
        own[AREA] += length
        own[Z] += length * z
        own[Y] += length * y
        own[X] += length * middle
        own[ZZ] += length * z * z
        own[YY] += length * y * y
        own[XX] += length * (middle * middle + (length * length - 1) / 12)
        own[ZY] += length * z * y
        own[ZX] += length * z * middle
        own[YX] += length * y * middle
        own[VALUE] += total
        own[SQUARE] += squares
        own[SURROUNDINGS] += around
        own[STRENGTH] += strength / 2


@inline
def _add_face(own: np.ndarray, face: float, inside: float, outside: float, weight: float, is_exposed: bool) -> None:
    own[OUTLINE] += face
    own[OUTLINE_VALUE] += face * (inside + outside) / 2
    own[OUTLINE_STRENGTH] += face * weight
    own[STEP] += face * (inside - outside)
    own[EXPOSED] += face * is_exposed


@jit
def _add_up(merges: np.ndarray, count: int, nodes: Nodes) -> None:
    latest = np.arange(count + 1, dtype=np.int32)  # by label: the node that now has it
    for merge in range(len(merges)):
        union = count + 1 + merge
        one, other = latest[merges[merge, 0]], latest[merges[merge, 1]]
        latest[merges[merge, 0]] = nodes.parents[one] = nodes.parents[other] = union
        nodes.children[union, 0], nodes.children[union, 1] = one, other
        for column in range(COLUMNS):
            nodes.sums[union, column] = nodes.sums[one, column] + nodes.sums[other, column]
        for column in range(JOINT_COLUMNS):  # both outlines had it
            nodes.sums[union, OUTLINE + column] -= 2 * nodes.joints[union, column]
