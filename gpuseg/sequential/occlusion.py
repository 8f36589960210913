"""Merge regions that need not touch.

Every pair is an edge, ordered by (weight, lower label, higher label), but the pairs are never built. While many
*groups* of merged regions remain, an index by colour finds the pairs of the current weight. Once few remain, a
table says which groups would pass the test, and only their members are searched.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, inner, jit
from gpuseg.sequential.cleanup import find
from gpuseg.sequential.numbering import renumber
from gpuseg.sequential.rule import TONES, Rule, add_totals, passes

FEW_GROUPS = 2048
TESTS_PER_SEARCH = 500  # what one search of the index costs


class Groups(NamedTuple):
    parents: np.ndarray
    rings: np.ndarray  # the next member of the same group
    totals: np.ndarray  # flat rows
    means: np.ndarray  # each region's own, rounded; they fix the order


class Index(NamedTuple):
    """The regions by colour. A *cell* is one colour, and its members are in order of label."""

    members: np.ndarray
    runs: np.ndarray  # for each place in `members`, a later one; all those between are of one group and cell
    cell_starts: np.ndarray
    colours: np.ndarray  # (channels, cells), sorted
    columns: np.ndarray  # where the cells start for each value of the first two channels


def merge_occluded(totals: np.ndarray, rule: Rule) -> np.ndarray:
    """Each label's new label, given the totals of labels 1, 2, and so on."""
    count, width = totals.shape
    means = ((2 * totals[:, 1:] + totals[:, :1]) // (2 * totals[:, :1])).astype(np.int16)
    means = np.ascontiguousarray(means[:, np.argsort(-means.std(0))])  # the index prunes by the first two channels
    groups = Groups(np.arange(count), np.arange(count), totals.flatten(), means)
    lanes = np.zeros(width, np.uint8)

    weight, live = 0, np.arange(count)
    index = _index(means) if count > FEW_GROUPS else None
    while index is not None and weight < TONES and len(live) > FEW_GROUPS:
        watched = live if len(live) ** 2 < 2 * TESTS_PER_SEARCH * count else live[:0]
        searching = _sweep_by_colour(rule, groups, index, weight, watched, lanes)
        weight, before, live = weight + 1, len(live), np.flatnonzero(groups.parents == np.arange(count))
        if len(live) == before and not (searching if len(watched) else _any_pass(rule, groups, live, lanes)):
            break
    else:
        _sweep_by_group(rule, groups, weight, live, lanes)
    return renumber(np.concatenate([[0], groups.parents + 1]))


def _index(means: np.ndarray) -> Index:
    colours = np.pad(means, ((0, 0), (0, means.shape[1] == 1))).T
    members = np.lexsort(colours[::-1])
    starts = np.flatnonzero(np.concatenate([[True], np.diff(colours[:, members]).any(0), [True]]))
    colours = np.ascontiguousarray(colours[:, members[starts[:-1]]])
    columns = np.searchsorted(colours[0].astype(np.int64) * TONES + colours[1], np.arange(TONES**2 + 1))
    return Index(members, np.arange(1, len(members) + 1), starts, colours, columns)


@inline
def _weight(means: np.ndarray, a: int, b: int) -> int:
    weight = 0
    for channel in range(means.shape[1]):
        weight = max(weight, abs(means[a, channel] - means[b, channel]))
    return weight


@inner
def _pass(rule: Rule, groups: Groups, a: int, b: int, lanes: Any) -> bool:
    return a != b and passes(rule, groups.totals, a * len(lanes), groups.totals, b * len(lanes), lanes)


@inline
def _unite(groups: Groups, a: int, b: int, lanes: Any) -> None:
    kept, lost = min(a, b), max(a, b)
    groups.parents[lost] = kept
    groups.rings[kept], groups.rings[lost] = groups.rings[lost], groups.rings[kept]
    add_totals(groups.totals, kept * len(lanes), groups.totals, lost * len(lanes), lanes)


@jit
def _any_pass(rule: Rule, groups: Groups, live: np.ndarray, lanes: Any) -> bool:
    for i in range(len(live)):
        for j in range(i):
            if _pass(rule, groups, live[i], live[j], lanes):
                return True
    return False


@jit
def _sweep_by_colour(rule: Rule, groups: Groups, index: Index, weight: int, watched: np.ndarray, lanes: Any) -> bool:
    """Visit the pairs of one weight, and return whether any region was worth a search.

    If `watched` lists the groups, those that would pass with no other are not.
    """
    parents = groups.parents
    hopeful = np.full(len(parents), len(watched) == 0)
    for slot in range(len(watched)):
        _note_hopeful(rule, groups, watched[slot], watched[:slot], hopeful, lanes)
    cells, distances = np.empty(len(index.cell_starts), np.int64), np.empty(len(index.cell_starts), np.int16)
    for low in range(len(parents)):
        if not hopeful[find(parents, low)]:
            continue
        count, high = _cells_at(index, groups.means[low], weight, cells, distances), low
        while high < len(parents):
            own, after, high = find(parents, low), high, len(parents)
            for i in range(count):
                high = _first_willing(rule, groups, index, cells[i], own, after, high, lanes)
            if high < len(parents):
                _unite(groups, own, find(parents, high), lanes)
                _note_hopeful(rule, groups, find(parents, low), watched, hopeful, lanes)
    return bool(hopeful.any())


@inner
def _note_hopeful(rule: Rule, groups: Groups, own: int, others: np.ndarray, hopeful: np.ndarray, lanes: Any) -> None:
    for other in others:
        if (
            groups.parents[other] == other
            and not (hopeful[own] and hopeful[other])
            and _pass(rule, groups, own, other, lanes)
        ):
            hopeful[own] = hopeful[other] = True


@inner
def _cells_at(index: Index, colour: np.ndarray, weight: int, cells: np.ndarray, distances: np.ndarray) -> int:
    """List the cells at exactly `weight` from `colour`."""
    first, second, count = colour[0], colour[1] if len(colour) > 1 else 0, 0
    for row in range(max(first - weight, 0) * TONES, min(first + weight + 1, TONES) * TONES, TONES):
        start, stop = (
            index.columns[row + max(second - weight, 0)],
            index.columns[row + min(second + weight + 1, TONES)],
        )
        distances[: stop - start] = 0
        for channel in range(len(colour)):
            values, own = index.colours[channel][start:stop], colour[channel]
            for i in range(len(values)):
                distances[i] = max(distances[i], np.int16(abs(values[i] - own)))
        for i in range(stop - start):
            cells[np.uint64(count)] = start + i
            count += distances[i] == weight
    return count


@inline
def _first_willing(
    rule: Rule, groups: Groups, index: Index, cell: int, own: int, after: int, best: int, lanes: Any
) -> int:
    """The cell's lowest label between `after` and `best` whose group would pass with `own`, or else `best`."""
    members, runs, place, stop = index.members, index.runs, index.cell_starts[cell], index.cell_starts[cell + 1]
    while place < stop and members[place] < best:
        group = find(groups.parents, members[place])
        while runs[place] < stop and find(groups.parents, members[runs[place]]) == group:
            runs[place] = runs[runs[place]]
        if members[runs[place] - 1] > after and _pass(rule, groups, own, group, lanes):
            while members[place] <= after:
                place += 1
            return min(members[place], best)
        place = runs[place]
    return best


@jit
def _sweep_by_group(rule: Rule, groups: Groups, start: int, live: np.ndarray, lanes: Any) -> None:
    parents, slots = groups.parents, np.empty(len(groups.parents), np.int64)
    willing, partners = np.zeros((len(live), len(live)), np.bool_), np.zeros(len(live), np.int64)
    for slot in range(len(live)):
        slots[live[slot]] = slot
        _retest(rule, groups, live, slot, willing, partners, lanes)
    for weight in range(start, TONES):
        if not partners.any():
            return
        for low in range(len(parents)):
            high = low
            while high < len(parents):
                own = find(parents, low)
                if not partners[slots[own]]:
                    break
                high = _next_partner(groups, live, willing[slots[own]], low, high, weight)
                if high < len(parents):
                    other = find(parents, high)
                    _unite(groups, own, other, lanes)
                    _retest(rule, groups, live, slots[own], willing, partners, lanes)
                    _retest(rule, groups, live, slots[other], willing, partners, lanes)


@inner
def _retest(
    rule: Rule, groups: Groups, live: np.ndarray, slot: int, willing: np.ndarray, partners: np.ndarray, lanes: Any
) -> None:
    own = live[slot]
    for other in range(len(live)):
        alive = groups.parents[own] == own and groups.parents[live[other]] == live[other]
        now = alive and _pass(rule, groups, own, live[other], lanes)
        if now != willing[slot, other]:
            willing[slot, other] = willing[other, slot] = now
            partners[slot] += 1 if now else -1
            partners[other] += 1 if now else -1


@inline
def _next_partner(groups: Groups, live: np.ndarray, willing: np.ndarray, low: int, after: int, weight: int) -> int:
    """The lowest label above `after`, at this weight from `low`, whose group is willing."""
    best = len(groups.parents)
    for slot in range(len(live)):
        member = live[slot]
        while willing[slot]:
            if after < member < best and _weight(groups.means, low, member) == weight:
                best = member
            member = groups.rings[member]
            if member == live[slot]:
                break
    return best
