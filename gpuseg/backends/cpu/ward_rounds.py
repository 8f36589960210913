"""Merge Ward's graph by rounds, on threads, and find the regions of a cut. docs/superpixels.md defines the rounds.

Each thread has a *part*: a range of region numbers, and the borders whose lower regions lie in it. A round is a few
*passes*, between which the threads wait for one another. Once few borders are left, one thread runs all the parts.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu import ward_costs
from gpuseg.backends.cpu.ward_graph import combine_rows, table_length
from gpuseg.data.ward import (
    COST_SHIFT,
    NEVER,
    PAIR,
    ROUGHNESS,
    SIZE,
    TOLERANCE,
    TOTALS,
    BasinGraph,
    Dendrogram,
    WardCost,
)
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import Allocate, aligned, shaped
from gpuseg.runtime.jit import fetch_add, inline, inner, jit, tight, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.runtime.jit.simd import fields_for, lower_to

BUCKET_BITS = 10  # the borders of so many consecutive regions are combined together, in the cache
PIXELS_PER_BORDER = 8  # as much work, to `threads`
LOW_HALF = (1 << 32) - 1
NO_BORDER = np.uint64(2**63 - 1)
OWN, FOREIGN = range(2)  # what a region's own part found, and what other parts did, with atomic operations

# A part's columns. Its regions and its joiners are listed from the place FIRST_REGION on.
FIRST_REGION, STOP_REGION, REGIONS, JOINERS, FIRST_BORDER, STOP_BORDER = range(6)

# The steps, and the passes that they make up.
CLEAR, RENAME, DEAL, COMBINE, OUTLINE, DESCRIBE, OFFER, CHOOSE, ABSORB = range(9)
OPENING = [np.array(steps) for steps in ([CLEAR], [RENAME], [DEAL], [COMBINE, OUTLINE], [DESCRIBE], [OFFER])]
ROUND = [np.array(steps) for steps in ([CHOOSE], [ABSORB, RENAME], [DEAL], [COMBINE, OFFER])]


class State(NamedTuple):
    parts: np.ndarray
    contrasts: np.ndarray
    # By region:
    sums: np.ndarray
    traits: np.ndarray
    parents: np.ndarray
    heights: np.ndarray
    cheapest: np.ndarray  # (OWN or FOREIGN, region): the least of its borders' rank · 2³² + the neighbour
    outlines: np.ndarray  # (OWN or FOREIGN, basin, 2): the length and the ease of its borders
    regions: np.ndarray  # the lists of those that are left,
    joiners: np.ndarray  # and of those that join another in this round
    # By border:
    borders: np.ndarray
    dealt: np.ndarray  # the same, in buckets by their lower regions
    bucket_sizes: np.ndarray  # (part, bucket)


def merge(graph: BasinGraph, contrasts: np.ndarray, cost: WardCost, allocate: Allocate = aligned) -> Dendrogram:
    state = _new_state(graph, contrasts, allocate)
    parts = len(state.parts)
    run = partial(_run, state, cost, fields_for(state.traits.shape[1] - ward_costs.LOOKS - 1))

    def in_parallel(passes: list[np.ndarray]) -> None:
        for steps in passes:
            threads.each(partial(run_part, steps), range(parts))

    def run_part(steps: np.ndarray, part: int) -> None:
        run(steps, part, part + 1, False)

    if parts > 1:
        in_parallel(OPENING)
        while threads.available(PIXELS_PER_BORDER * int(np.diff(state.parts[:, FIRST_BORDER:]).sum())) > 1:
            in_parallel(ROUND)
    else:
        run(np.concatenate(OPENING), 0, parts, False)
    run(np.concatenate(ROUND), 0, parts, True)

    for first, count in state.parts[:, [FIRST_REGION, REGIONS]].tolist():
        state.heights[state.regions[first : first + count]] = NEVER
    return Dendrogram(state.parents, state.heights, state.sums, int(state.parts[:, REGIONS].sum()))


def owners(parents: np.ndarray, tops: np.ndarray) -> np.ndarray:
    numbers = np.zeros(len(parents), np.int32)
    numbers[tops] = np.arange(1, len(tops) + 1, dtype=np.int32)
    table = np.zeros_like(numbers)
    threads.split(partial(_find_owners, parents, numbers, table), len(parents), 2 * len(parents))
    return table


def region_sums(
    dendrogram: Dendrogram, tops: np.ndarray, owners: np.ndarray, allocate: Allocate = aligned
) -> np.ndarray:
    """A top's sums include those of the tops that joined it later, which are taken out again."""
    sums = allocate((len(tops) + 1) * dendrogram.sums.shape[1], np.int64).reshape(len(tops) + 1, -1)
    sums[0] = 0
    separate = partial(_separate, dendrogram.sums, dendrogram.parents, tops, owners, sums)
    threads.split(separate, len(tops), 2 * PIXELS_PER_BORDER * len(tops))
    return sums


def _new_state(graph: BasinGraph, contrasts: np.ndarray, allocate: Allocate) -> State:
    table = partial(shaped, allocate)
    count, columns = graph.sums.shape
    buckets = (count >> BUCKET_BITS) + 1
    spans = np.array(threads.spans(buckets, threads.available(PIXELS_PER_BORDER * len(graph.borders))))
    parts = np.zeros((len(spans), STOP_BORDER + 1), np.int64)
    parts[:, FIRST_REGION : STOP_REGION + 1] = (spans << BUCKET_BITS).clip(1, count)
    parts[:, FIRST_BORDER:] = np.arange(len(spans))[:, None] + [0, 1]
    parts[:, FIRST_BORDER:] = parts[:, FIRST_BORDER:] * len(graph.borders) // len(spans)
    state = State(
        parts,
        contrasts,
        graph.sums,
        traits=table(np.float32, count, columns + 4),
        parents=table(np.int32, count),
        heights=table(np.int32, count),
        cheapest=table(np.uint64, 2, count),
        outlines=table(np.int64, 2, count, 2),
        regions=table(np.uint32, count),
        joiners=table(np.uint32, count),
        borders=graph.borders,
        dealt=table(np.int64, len(graph.borders), 2),
        bucket_sizes=np.empty((len(spans), buckets), np.int64),
    )
    state.parents[0] = state.heights[0] = 0
    return state


@jit
def _run(
    state: State, cost: WardCost, fields: Fields, steps: np.ndarray, first_part: int, stop_part: int, repeat: bool
) -> None:
    """Take each of `steps` for each of these parts, and with `repeat` go on until no border is left."""
    places = np.empty(state.bucket_sizes.shape[1] + 1, np.int64)
    table = np.empty(0, np.int32)
    while True:
        for step in steps:
            for part in range(first_part, stop_part):
                own = state.parts[part]
                if step == CLEAR:
                    _clear(state, own)
                elif step == RENAME:
                    _rename(state, own, state.bucket_sizes[part])
                elif step == DEAL:
                    _bucket_starts(state.bucket_sizes, part, places)
                    _deal(state, own, places)
                elif step == COMBINE:
                    slots = table_length(_bucket_starts(state.bucket_sizes, wide(0), places))
                    table = table if len(table) >= slots else np.empty(slots, np.int32)
                    _combine(state, own, places, table)
                elif step == OUTLINE:
                    _add_outlines(state, own)
                elif step == DESCRIBE:
                    _describe_basins(state, own, cost, fields)
                elif step == OFFER:
                    _offer(state, own, cost, fields)
                elif step == CHOOSE:
                    _choose(state, own)
                else:
                    _absorb(state, own, cost, fields)
        left = 0
        for own in state.parts:
            left += own[STOP_BORDER] - own[FIRST_BORDER]
        if not (repeat and left):
            return


@inline
def _ends(pair: int) -> tuple[np.uint32, np.uint32]:
    return np.uint32(pair >> 32), np.uint32(pair)


@inner
def _clear(state: State, own: np.ndarray) -> None:
    """Each basin is a region."""
    own[REGIONS] = own[STOP_REGION] - own[FIRST_REGION]
    for basin in range(np.uint64(own[FIRST_REGION]), np.uint64(own[STOP_REGION])):
        state.regions[basin] = state.parents[basin] = basin
        state.heights[basin] = 0
        for finder in (OWN, FOREIGN):
            state.cheapest[finder, basin] = NO_BORDER
            state.outlines[finder, basin, 0] = state.outlines[finder, basin, 1] = 0


@inner
def _rename(state: State, own: np.ndarray, bucket_sizes: np.ndarray) -> None:
    """Give the borders their regions' new numbers, drop those inside a region, and count each bucket's."""
    for bucket in range(len(bucket_sizes)):
        bucket_sizes[bucket] = 0
    borders = state.borders[own[FIRST_BORDER] : own[STOP_BORDER]]
    parents = state.parents
    kept = 0
    for border in range(len(borders)):
        first, second = _ends(borders[border, PAIR])
        one, other = wide(parents[first]), wide(parents[second])
        borders[np.uint64(kept), TOTALS] = borders[border, TOTALS]
        borders[np.uint64(kept), PAIR] = min(one, other) << 32 | max(one, other)
        kept += one != other
        bucket_sizes[np.uint64(min(one, other) >> BUCKET_BITS)] += one != other
    own[STOP_BORDER] = own[FIRST_BORDER] + kept


@inner
def _bucket_starts(bucket_sizes: np.ndarray, part: int, places: np.ndarray) -> int:
    """Find where `part` starts in each bucket, and the end of them all. Gives the size of the largest bucket."""
    total = largest = 0
    for bucket in range(bucket_sizes.shape[1]):
        start = total
        for other in range(len(bucket_sizes)):
            if other == part:
                places[bucket] = total
            total += bucket_sizes[other, bucket]
        largest = max(largest, total - start)
    places[-1] = total
    return largest


@inner
def _deal(state: State, own: np.ndarray, places: np.ndarray) -> None:
    borders = state.borders[own[FIRST_BORDER] : own[STOP_BORDER]]
    dealt = state.dealt
    for border in range(len(borders)):
        bucket = np.uint64(borders[border, PAIR] >> 32 + BUCKET_BITS)
        place = np.uint64(places[bucket])
        places[bucket] += 1
        dealt[place, PAIR] = borders[border, PAIR]
        dealt[place, TOTALS] = borders[border, TOTALS]


@inner
def _combine(state: State, own: np.ndarray, places: np.ndarray, table: np.ndarray) -> None:
    """Take the buckets of the part's regions, and leave one row for each pair of regions."""
    first_bucket = own[FIRST_REGION] >> BUCKET_BITS
    own[FIRST_BORDER] = stop = places[first_bucket]
    for bucket in range(first_bucket, (own[STOP_REGION] - 1 >> BUCKET_BITS) + 1):
        stop += combine_rows(state.dealt[places[bucket] : places[bucket + 1]], state.borders[stop:], table)
    own[STOP_BORDER] = stop


@inner
def _add_outlines(state: State, own: np.ndarray) -> None:
    borders = state.borders[own[FIRST_BORDER] : own[STOP_BORDER]]
    outlines = state.outlines
    for border in range(len(borders)):
        lower, higher = _ends(borders[border, PAIR])
        length = ward_costs.length_of(borders[border, TOTALS])
        ease = ward_costs.ease_of(borders[border, TOTALS], ward_costs.contrast_of(state.sums[lower], state.contrasts))
        outlines[OWN, lower, 0] += length
        outlines[OWN, lower, 1] += ease
        if higher < own[STOP_REGION]:
            outlines[OWN, higher, 0] += length
            outlines[OWN, higher, 1] += ease
        else:
            fetch_add(outlines[FOREIGN, higher], 0, length)
            fetch_add(outlines[FOREIGN, higher], 1, ease)


@inner
def _describe_basins(state: State, own: np.ndarray, cost: WardCost, fields: Fields) -> None:
    for basin in range(np.uint32(own[FIRST_REGION]), np.uint32(own[STOP_REGION])):
        length = state.outlines[OWN, basin, 0] + state.outlines[FOREIGN, basin, 0]
        ease = state.outlines[OWN, basin, 1] + state.outlines[FOREIGN, basin, 1]
        state.sums[basin, ROUGHNESS] = ward_costs.summed_roughness(state.sums[basin, SIZE], length, ease)
        _describe(state, np.uint32(basin), cost, fields)


@inline
def _describe(state: State, region: np.uint32, cost: WardCost, fields: Fields) -> None:
    sums = state.sums[region]
    ward_costs.derive_traits(sums, ward_costs.contrast_of(sums, state.contrasts), cost, state.traits[region], fields)


@inner
def _offer(state: State, own: np.ndarray, cost: WardCost, fields: Fields) -> None:
    """Find each border's cost, and offer it to both regions as their cheapest."""
    borders = state.borders[own[FIRST_BORDER] : own[STOP_BORDER]]
    traits = state.traits
    cheapest, foreign = state.cheapest[OWN], state.cheapest[FOREIGN]
    stop_region = own[STOP_REGION]
    for border in range(len(borders)):
        lower, higher = _ends(borders[border, PAIR])
        rank = ward_costs.rank_of(traits[lower], traits[higher], borders[border, TOTALS], cost, fields) << 32
        cheapest[lower] = min(cheapest[lower], np.uint64(rank | higher))
        if higher < stop_region:
            cheapest[higher] = min(cheapest[higher], np.uint64(rank | lower))
        elif np.uint64(rank | lower) < foreign[higher]:
            lower_to(foreign, higher, np.uint64(rank | lower))


@inline
def _cheapest(state: State, region: np.uint32) -> int:
    return wide(min(state.cheapest[OWN, region], state.cheapest[FOREIGN, region]))


@inline
def _wants(state: State, region: np.uint32, key: int, neighbour_key: int) -> bool:
    """Whether the region wants to join its cheapest neighbour."""
    neighbour = np.uint32(key)
    size, its_size = state.traits[region, ward_costs.SIZE], state.traits[neighbour, ward_costs.SIZE]
    is_smaller = (size < its_size) | ((size == its_size) & (region > neighbour))
    return bool(is_smaller & (key >> 48 <= (neighbour_key >> 48) + TOLERANCE))


@inner
def _choose(state: State, own: np.ndarray) -> None:
    """List the regions that join a neighbour. Nothing that is written here for them is read for any other."""
    regions = state.regions[own[FIRST_REGION] :]
    joiners = state.joiners[own[FIRST_REGION] :]
    staying = joining = 0
    for place in range(own[REGIONS]):
        region = regions[place]
        key = _cheapest(state, region)
        joins = False
        if key != wide(NO_BORDER):
            target_key = _cheapest(state, np.uint32(key))
            target_leaves = _wants(state, np.uint32(key), target_key, _cheapest(state, np.uint32(target_key)))
            joins = _wants(state, region, key, target_key) & (not target_leaves)
        regions[np.uint64(staying)] = joiners[np.uint64(joining)] = region
        staying += not joins
        joining += joins
    own[REGIONS] = staying
    own[JOINERS] = joining
    for region in joiners[:joining]:
        key = _cheapest(state, region)
        state.parents[region] = key & LOW_HALF
        below = max(state.heights[region], state.heights[np.uint32(key)])
        state.heights[region] = max(key >> 48 << COST_SHIFT, below + 1)


@inner
def _absorb(state: State, own: np.ndarray, cost: WardCost, fields: Fields) -> None:
    """Add the joiners of all parts to their targets in this one."""
    first_region, stop_region = own[FIRST_REGION], own[STOP_REGION]
    for is_summed in (False, True):
        for part in state.parts:
            for joiner in state.joiners[part[FIRST_REGION] : part[FIRST_REGION] + part[JOINERS]]:
                target = np.uint32(state.parents[joiner])
                if not first_region <= target < stop_region:
                    continue
                if is_summed:
                    _describe(state, target, cost, fields)
                    continue
                state.heights[target] = max(state.heights[target], state.heights[joiner])
                for column in range(len(fields) + 4):
                    state.sums[target, column] += state.sums[joiner, column]
    for region in state.regions[first_region : first_region + own[REGIONS]]:
        state.cheapest[OWN, region] = state.cheapest[FOREIGN, region] = NO_BORDER


@tight
def _find_owners(parents: np.ndarray, numbers: np.ndarray, table: np.ndarray, start: int, stop: int) -> None:
    for basin in range(max(start, 1), stop):
        region = np.uint32(basin)
        while not numbers[region]:
            region = np.uint32(parents[region])
        table[basin] = numbers[region]


@tight
def _separate(
    sums: np.ndarray,
    parents: np.ndarray,
    tops: np.ndarray,
    owners: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill the rows of the regions whose tops are in this span."""
    for place in range(start, stop):
        for column in range(sums.shape[1]):
            result[place + 1, column] = sums[tops[place], column]
    for top in tops:
        joined = owners[parents[top]]
        if parents[top] != top and start < joined <= stop:
            for column in range(sums.shape[1]):
                result[joined, column] -= sums[top, column]
