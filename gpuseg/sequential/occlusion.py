"""Merge regions that need not touch.

Every pair is an edge, ordered by (weight, lower label, higher label), but the pairs are never built. While many
*groups* of merged regions remain, an index by colour finds the pairs of the current weight. Once few remain, a
table says which groups would pass the test, and only their members are searched.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.jit import inline, inner, jit
from gpuseg.sequential.cleanup import find, renumber
from gpuseg.sequential.rule import LEVELS, Rule, add_totals, passes

FEW_GROUPS = 2048


class Groups(NamedTuple):
    parents: np.ndarray
    rings: np.ndarray  # the next member of the same group
    totals: np.ndarray  # flat rows
    means: np.ndarray  # each region's own, rounded; they fix the order


def merge_occluded(totals: np.ndarray, rule: Rule) -> np.ndarray:
    """Each label's new label, given the totals of labels 1, 2, and so on."""
    count, width = totals.shape
    means = ((2 * totals[:, 1:] + totals[:, :1]) // (2 * totals[:, :1])).astype(np.int16)
    groups = Groups(np.arange(count), np.arange(count), totals.flatten(), means)
    lanes = np.zeros(width, np.uint8)

    # The two channels that spread most make the index; with one channel, the second is constant.
    axes = np.argsort(-means.std(0))[:2]
    coordinates = np.zeros((count, 2), np.int64)
    coordinates[:, : len(axes)] = means[:, axes]
    cells = coordinates[:, 0] * LEVELS + coordinates[:, 1]
    by_cell = np.argsort(cells, kind="stable")
    starts = np.concatenate([[0], np.bincount(cells, minlength=LEVELS**2).cumsum()])

    weight, live = 0, groups.parents.copy()
    while weight < LEVELS and len(live) > FEW_GROUPS:
        _sweep_by_colour(rule, groups, weight, coordinates, by_cell, starts, lanes)
        weight, before, live = weight + 1, len(live), np.flatnonzero(groups.parents == np.arange(count))
        if len(live) == before and not _any_pass(rule, groups, live, lanes):
            break
    else:
        _sweep_by_group(rule, groups, weight, live, lanes)
    return renumber(np.concatenate([[0], groups.parents + 1]))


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
def _sweep_by_colour(
    rule: Rule,
    groups: Groups,
    weight: int,
    coordinates: np.ndarray,
    by_cell: np.ndarray,
    starts: np.ndarray,
    lanes: Any,
) -> None:
    parents, partners = groups.parents, np.empty(len(by_cell), np.int64)
    for low in range(len(parents)):
        first, second = coordinates[low, 0], coordinates[low, 1]
        own, count = find(parents, low), 0
        for row in range(max(first - weight, 0) * LEVELS, min(first + weight + 1, LEVELS) * LEVELS, LEVELS):
            for high in by_cell[starts[row + max(second - weight, 0)] : starts[row + min(second + weight + 1, LEVELS)]]:
                if high > low and parents[high] != own and _weight(groups.means, low, high) == weight:
                    partners[count] = high
                    count += find(parents, high) != own
        partners[:count].sort()
        for high in partners[:count]:
            a, b = find(parents, low), find(parents, high)
            if _pass(rule, groups, a, b, lanes):
                _unite(groups, a, b, lanes)


@jit
def _sweep_by_group(rule: Rule, groups: Groups, start: int, live: np.ndarray, lanes: Any) -> None:
    parents, slots = groups.parents, np.empty(len(groups.parents), np.int64)
    willing, partners = np.zeros((len(live), len(live)), np.bool_), np.zeros(len(live), np.int64)
    for slot in range(len(live)):
        slots[live[slot]] = slot
        _retest(rule, groups, live, slot, willing, partners, lanes)
    for weight in range(start, LEVELS):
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
