"""Find the groups of regions that would pass the merge test with one, and that have members near some colours.

The groups are the leaves of a binary tree, in the order of a k-d tree over their means. Node n has the children 2n and
2n + 1, and a *box* that holds its groups' reaches and their members' colours. A group's *reach* is its mean give or
take its bound, and two groups can pass only if their reaches meet. Upper ends are stored negated, so that a box is the
minimum of its children, and a search compares all ends one way.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, inner, tight
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.sequential.rule import Rule, passes, rough_bound

ENDS = 4  # in each channel: the low and the high of the reach, and those of the colours
ROUNDING = 1e-3  # far more than float32 loses on an intensity
ROOT = 1


class Groups(NamedTuple):
    """Merged regions. A group goes by its lowest label."""

    parents: np.ndarray
    totals: np.ndarray  # flat rows
    means: np.ndarray  # each region's own, rounded; they fix the order


class Boxes(NamedTuple):
    ends: np.ndarray  # float32 (nodes, channels · ENDS); infinite where there is no group
    groups: np.ndarray  # at each leaf
    leaves: np.ndarray  # each group's node


def box_tree(rule: Rule, groups: Groups, fields: Fields) -> Boxes:
    """The tree of the groups as they are now."""
    live = np.flatnonzero(groups.parents == np.arange(len(groups.parents)))
    totals = groups.totals.reshape(len(groups.parents), -1)[live]
    means = (totals[:, 1:] / totals[:, :1]).T.astype(np.float32, order="C")
    size = 1 << (len(live) - 1).bit_length()
    spreads = means.std(1)
    order: np.ndarray = np.arange(size) % len(live)  # repeats fill the last level evenly
    for level in range(size.bit_length() - 1):
        channel = spreads.argmax()
        order = order.reshape(1 << level, -1)
        order = np.take_along_axis(order, np.argpartition(means[channel][order], order.shape[1] // 2), 1)
        spreads[channel] /= 2
    boxes = Boxes(
        np.full((2 * size, len(means) * ENDS), np.inf, np.float32), live[order.ravel()], groups.parents.copy()
    )
    boxes.leaves[boxes.groups] = np.arange(size, 2 * size)
    _fill(rule, groups, boxes, fields)
    return boxes


@tight
def _fill(rule: Rule, groups: Groups, boxes: Boxes, fields: Fields) -> None:
    for region in range(len(groups.parents)):
        group = groups.parents[region] = groups.parents[groups.parents[region]]  # a parent comes before its children
        box = boxes.ends[boxes.leaves[group]]
        for channel in range(len(fields) - 1):
            at = ENDS * channel + 2
            colour = groups.means[region, channel]
            box[at], box[at + 1] = min(box[at], colour), min(box[at + 1], -colour)
        if group == region:
            _set_reach(rule, groups, group, box, fields)
    for node in range(len(boxes.groups) - 1, 0, -1):
        _span(boxes.ends[node], boxes.ends[2 * node], boxes.ends[2 * node + 1])


@inner
def join_boxes(rule: Rule, groups: Groups, boxes: Boxes, kept: int, lost: int, stays: int, fields: Fields) -> None:
    """Note that group `lost` has joined `kept`. They take the leaf of `stays`, which is one of the two."""
    ends = boxes.ends
    leaf = boxes.leaves[stays]
    emptied = boxes.leaves[kept] + boxes.leaves[lost] - leaf
    boxes.leaves[kept] = leaf
    boxes.groups[leaf - len(boxes.groups)] = kept
    _span(ends[leaf], ends[leaf], ends[emptied])
    _set_reach(rule, groups, kept, ends[leaf], fields)
    ends[emptied] = np.inf
    for node in (leaf, emptied):
        while node > ROOT and _span(ends[node >> 1], ends[node], ends[node ^ 1]):
            node >>= 1


@inline
def _set_reach(rule: Rule, groups: Groups, group: int, box: np.ndarray, fields: Fields) -> None:
    totals = groups.totals[group * len(fields) :]
    bound = rough_bound(rule, np.float64(totals[0])) + ROUNDING
    for channel in range(len(fields) - 1):
        mean = totals[channel + 1] / totals[0]
        box[ENDS * channel], box[ENDS * channel + 1] = mean - bound, -mean - bound


@inline
def _span(box: np.ndarray, one: np.ndarray, other: np.ndarray) -> bool:
    """Make `box` hold the other two, and return whether that changed it."""
    changed = False
    for i in range(len(box)):
        end = min(one[i], other[i])
        changed |= end != box[i]
        box[i] = end
    return changed


@inline
def would_pass(rule: Rule, groups: Groups, a: int, b: int, fields: Fields) -> bool:
    return a != b and passes(rule, groups.totals, a * len(fields), groups.totals, b * len(fields), fields)


@inline
def weights_between(box: np.ndarray, other: np.ndarray, most: float) -> tuple[Any, Any]:
    """Bounds on the weights of two boxes' pairs. The first is infinite if it is above `most`, or if none can pass."""
    least = greatest = np.float32(0)
    for channel in range(len(box) // ENDS):
        one, two = box[ENDS * channel :], other[ENDS * channel :]
        least = max(least, one[2] + two[3], one[3] + two[2])
        if least > most or max(one[0] + two[1], one[1] + two[0]) > 0:
            return np.inf, 0.0
        greatest = max(greatest, -one[2] - two[3], -one[3] - two[2])
    return least, greatest


@inner
def next_partner(
    rule: Rule, groups: Groups, boxes: Boxes, own: int, box: np.ndarray, weights: tuple, after: int, fields: Fields
) -> int:
    """The next leaf whose group would pass with `own`, and may lie between the two `weights` from `box`; or 0.

    `after` is the previous such leaf, or 0.
    """
    node = max(after, ROOT)
    descend = after == 0
    while True:
        if descend:
            least, greatest = weights_between(box, boxes.ends[node], weights[1])
            if least <= weights[1] and greatest >= weights[0]:
                if node < len(boxes.groups):
                    node *= 2
                    continue
                if would_pass(rule, groups, own, boxes.groups[node - len(boxes.groups)], fields):
                    return node
        while node & 1:
            node >>= 1
        if node == 0:
            return 0
        node += 1
        descend = True
