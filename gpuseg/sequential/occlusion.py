"""Merge regions that need not touch.

Every pair is an edge, ordered by (weight, lower label, higher label), but the pairs are never built. An index by colour
finds a region's pairs of the current weight. That search is spared wherever `partners` shows that no *group* of merged
regions at that weight would pass the test, and so are whole weights.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.runtime.jit import inline, inner, tight, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.sequential.cleanup import find
from gpuseg.sequential.numbering import renumber
from gpuseg.sequential.partners import (
    ENDS,
    Boxes,
    Groups,
    box_tree,
    join_boxes,
    next_partner,
    weights_between,
    would_pass,
)
from gpuseg.sequential.rule import INTENSITIES, Rule, add_totals

MOST_REGIONS = 10_000_000
FEW_CHANNELS = 4
MOST_MEANS = 1_000_000  # regions × channels, with more channels: no index finds near points fast in many dimensions
MOST_CHANNELS_TO_ASK = 8  # with more, the boxes are slower than the search that they would spare
SHORTEST_ROW = 64  # cells; shorter rows of the index are scanned together, with what lies between them
REGIONS_A_GROUP = 4  # with fewer, asking each group for partners spares too few of the regions' own questions


class Index(NamedTuple):
    """The regions by colour. A *cell* is one colour, and its members are in order of label."""

    members: np.ndarray
    runs: np.ndarray  # for each place in `members`, a later one; all those between are of one group and cell
    cell_starts: np.ndarray
    colours: np.ndarray  # (channels, cells), sorted
    columns: np.ndarray  # where the cells start for each value of the first two channels


class Search(NamedTuple):
    """Scratch memory."""

    may_merge: np.ndarray  # the groups that may have a partner at this weight
    box: np.ndarray
    cells: np.ndarray
    distances: np.ndarray


def merge_occluded(totals: np.ndarray, rule: Rule) -> np.ndarray:
    """Each label's new label, given the totals of labels 1, 2, and so on."""
    count, width = totals.shape
    limit = MOST_REGIONS if width - 1 <= FEW_CHANNELS else MOST_MEANS // (width - 1)
    if count > limit:
        raise InputError(
            f"occlusion takes at most {limit:,} regions of {width - 1} channels, and there are {count:,}; "
            "lower q, or thin them out with min_size"
        )
    # The index prunes by the first two channels, so those should vary most.
    totals = totals[:, [0, *(1 + np.argsort(-(totals[:, 1:] / totals[:, :1]).std(0)))]]
    means = ((2 * totals[:, 1:] + totals[:, :1]) // (2 * totals[:, :1])).astype(np.int16, order="C")
    groups = Groups(np.arange(count), totals.flatten(), means)
    index = _index(means)
    fields = np.zeros(width, np.uint8)
    box = np.empty((width - 1) * ENDS, np.float32)
    search = Search(np.empty(count, bool), box, np.empty(count + 1, np.int64), np.empty(count, np.int16))

    boxes = box_tree(rule, groups, fields)
    live = count
    weight = 0
    while (weight := _next_weight(rule, groups, boxes, weight, fields)) < INTENSITIES:
        ask_all = count < REGIONS_A_GROUP * live
        live -= _visit_weight(rule, groups, boxes, index, search, weight, ask_all, fields)
        weight += 1
        if 4 * live < len(boxes.groups):
            boxes = box_tree(rule, groups, fields)
    return renumber(np.concatenate([[0], groups.parents + 1]))


def _index(means: np.ndarray) -> Index:
    colours = np.pad(means, ((0, 0), (0, means.shape[1] == 1))).T
    members = np.lexsort(colours[::-1])
    starts = np.flatnonzero(np.concatenate([[True], np.diff(colours[:, members]).any(0), [True]]))
    colours = np.ascontiguousarray(colours[:, members[starts[:-1]]])
    columns = np.searchsorted(colours[0].astype(np.int64) * INTENSITIES + colours[1], np.arange(INTENSITIES**2 + 1))
    return Index(members, np.arange(1, len(members) + 1), starts, colours, columns)


@tight
def _next_weight(rule: Rule, groups: Groups, boxes: Boxes, start: int, fields: Fields) -> int:
    """The least weight from `start` on at which two groups that would pass may have a pair, or INTENSITIES."""
    best = INTENSITIES
    for leaf in range(len(boxes.groups), len(boxes.ends)):
        own = boxes.groups[leaf - len(boxes.groups)]
        box = boxes.ends[leaf]
        other = leaf
        while best > start and box[0] < np.inf:
            other = next_partner(rule, groups, boxes, own, box, (start, best - 1), other, fields)
            if not other:
                break
            best = max(int(weights_between(box, boxes.ends[other], np.inf)[0]), start)
    return best


@tight
def _visit_weight(
    rule: Rule, groups: Groups, boxes: Boxes, index: Index, search: Search, weight: int, ask_all: bool, fields: Fields
) -> int:
    """Visit the pairs of one weight, and return how many merged."""
    parents = groups.parents
    merges = 0
    may_merge = search.may_merge
    for own in range(0 if ask_all else len(parents)):
        if parents[own] == own:
            box = boxes.ends[boxes.leaves[own]]
            may_merge[own] = next_partner(rule, groups, boxes, own, box, (weight, weight), wide(0), fields) != 0
    notes_left = 0 if ask_all else len(parents)  # past so many notes, asking for every region is cheaper
    for low in range(len(parents)):
        if notes_left and not may_merge[find(parents, low)]:
            continue
        merged = _visit(rule, groups, boxes, index, search, low, weight, fields)
        merges += merged
        # A group that has changed may have new partners.
        own = find(parents, low)
        leaf = wide(0)
        while merged and notes_left:
            leaf = next_partner(rule, groups, boxes, own, boxes.ends[boxes.leaves[own]], (weight, weight), leaf, fields)
            if not leaf:
                break
            may_merge[own] = may_merge[boxes.groups[leaf - len(boxes.groups)]] = True
            notes_left -= 1
    return merges


@inline
def _visit(
    rule: Rule, groups: Groups, boxes: Boxes, index: Index, search: Search, low: int, weight: int, fields: Fields
) -> int:
    """Visit the pairs of this weight whose lower label is `low`, and return how many merged."""
    parents = groups.parents
    box = search.box
    own = find(groups.parents, low)
    for channel in range(len(fields) - 1):
        at = ENDS * channel
        colour = groups.means[low, channel]
        box[at], box[at + 1] = boxes.ends[boxes.leaves[own], at], boxes.ends[boxes.leaves[own], at + 1]
        box[at + 2], box[at + 3] = colour, -colour
    worth_asking = len(fields) - 1 <= MOST_CHANNELS_TO_ASK
    if worth_asking and not next_partner(rule, groups, boxes, own, box, (weight, weight), wide(0), fields):
        return 0
    count = _cells_at(index, groups.means[low], weight, search.cells, search.distances)
    high = low
    merges = 0
    while True:
        after = high
        high = len(parents)
        for i in range(count):
            high = _first_passing(rule, groups, index, search.cells[i], own, after, high, fields)
        if high == len(parents):
            return merges
        own = _unite(rule, groups, boxes, own, find(parents, high), fields)
        merges += 1


@inline
def _unite(rule: Rule, groups: Groups, boxes: Boxes, a: int, b: int, fields: Fields) -> int:
    kept = min(a, b)
    lost = max(a, b)
    totals = groups.totals
    larger = a if totals[a * len(fields)] >= totals[b * len(fields)] else b
    groups.parents[lost] = kept
    add_totals(totals, kept * len(fields), totals, lost * len(fields), fields)
    join_boxes(rule, groups, boxes, kept, lost, larger, fields)
    return kept


@inner
def _cells_at(index: Index, colour: np.ndarray, weight: int, cells: np.ndarray, distances: np.ndarray) -> int:
    """List the cells at exactly `weight` from `colour`."""
    first = colour[0]
    second = colour[1] if len(colour) > 1 else 0
    count = 0
    top, bottom = max(first - weight, 0), min(first + weight + 1, INTENSITIES)
    left, right = max(second - weight, 0), min(second + weight + 1, INTENSITIES)
    cells_a_row = (index.columns[bottom * INTENSITIES] - index.columns[top * INTENSITIES]) // (bottom - top)
    rows = 1 if cells_a_row >= SHORTEST_ROW else bottom - top
    for row in range(top, bottom, rows):
        start, stop = index.columns[row * INTENSITIES + left], index.columns[(row + rows - 1) * INTENSITIES + right]
        distances[: stop - start] = 0
        for channel in range(len(colour)):
            values = index.colours[channel][start:stop]
            own = colour[channel]
            for i in range(len(values)):
                distances[i] = max(distances[i], np.int16(abs(values[i] - own)))
        for i in range(stop - start):
            cells[np.uint64(count)] = start + i
            count += distances[i] == weight
    return count


@inline
def _first_passing(
    rule: Rule, groups: Groups, index: Index, cell: int, own: int, after: int, best: int, fields: Fields
) -> int:
    """The cell's lowest label between `after` and `best` whose group would pass with `own`, or else `best`."""
    members = index.members
    runs = index.runs
    place = index.cell_starts[cell]
    stop = index.cell_starts[cell + 1]
    while place < stop and members[place] < best:
        group = find(groups.parents, members[place])
        while runs[place] < stop and find(groups.parents, members[runs[place]]) == group:
            runs[place] = runs[runs[place]]
        if members[runs[place] - 1] > after and would_pass(rule, groups, own, group, fields):
            while members[place] <= after:
                place += 1
            return min(members[place], best)
        place = runs[place]
    return best
