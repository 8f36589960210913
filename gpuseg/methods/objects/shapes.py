"""Split regions at their necks, by a watershed of the distance to their outlines.

Objects that touch with no border between them lie in one node of the contour criterion's tree. The parts that this
gives, and their unions, are the nodes among which the second choice is made.
"""

import math

import numpy as np

from gpuseg import backends
from gpuseg.backends.cpu.painting import look_up
from gpuseg.data.gradient_weights import Spacing
from gpuseg.data.tallies import AREA
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.objects.distances import squared_distances
from gpuseg.methods.objects.nodes import Forest
from gpuseg.runtime.jit import choose, flat, inline, jit, wide

DEPTH_STEPS = 16  # to a pixel, in the order of the flood
LONG_BORDER = 0.8  # of the side of a square, or the face of a cube, of the smaller region's size
FACE_UNITS = 16
PIXELS_NOTCH = 0.4  # the neck that pixels alone cut into a slanting ridge
SHALLOWEST_NECK = 0.02  # beyond that, over the lesser peak's height; a part behind a shallower one is no part


def parts_of(regions: np.ndarray, spacing: Spacing) -> Forest:
    """Each part is connected, and only parts of one region merge: those with the widest neck between them first."""
    squares = squared_distances(regions, spacing).reshape(-1)
    parts = np.zeros(regions.shape, np.int32)
    pixels, starts = _by_region(flat(regions), int(regions.max()))
    count, pairs, necks = _flood(pixels, starts, flat(squares), regions.shape, spacing, parts.reshape(-1))
    by_neck = np.argsort(necks, kind="stable")
    owners, merges = _as_merges(pairs[by_neck], count, int(np.count_nonzero(necks < SHALLOWEST_NECK)))
    return Forest(
        look_up(parts, owners, in_place=True), int(owners.max()), merges, 4 * necks[by_neck][len(necks) - len(merges) :]
    )


def with_couples(forest: Forest, spacing: Spacing) -> Forest:
    """With a further merge for each two trees that share a long border, since they may be halves of one object."""
    owners = merge_lists.owners(forest.merges, forest.leaf_count)
    trees = look_up(forest.leaves, owners)
    count, cpu = int(owners.max()), backends.load_cpu()
    no_cues = np.zeros((1, 1, 1, 3), np.uint8)
    z, y, x = (round(FACE_UNITS * math.prod(spacing) / step) for step in spacing)
    pairs, sums = borders.between(trees, count, no_cues, max(trees.shape), cpu, (z, y, x))
    axes = 2 + (len(trees) > 1)
    smaller = cpu.regions.tally(trees, count).geometry[pairs, AREA].min(axis=1) * math.prod(spacing)
    shares = sums[:, borders.LENGTH] / FACE_UNITS / smaller ** ((axes - 1) / axes)
    longest_first = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > LONG_BORDER)]
    couples = np.unique(owners, return_index=True)[1].astype(np.int32)[_disjoint(pairs[longest_first])]
    merges = np.concatenate([forest.merges, couples])
    return forest._replace(merges=merges, firmness=np.append(forest.firmness, np.full(len(couples), -1.0)))


def _disjoint(pairs: np.ndarray) -> np.ndarray:
    """Those that are the first of both their members."""
    members, firsts = np.unique(pairs, return_index=True)
    first_pair = (firsts // 2)[np.searchsorted(members, pairs)]
    return pairs[(first_pair == np.arange(len(pairs))[:, None]).all(axis=1)]


@inline
def _root(parents: np.ndarray, part: int) -> int:
    while parents[part] != part:
        parents[part] = parents[parents[part]]
        part = parents[part]
    return part


@jit
def _by_region(regions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of region 1, then of region 2 and so on, and where each region's start and end."""
    starts = np.zeros(count + 2, np.int64)
    for region in regions:
        if region:
            starts[region + 1] += 1
    starts = np.cumsum(starts)
    pixels = np.empty(starts[-1], np.uint32)
    for pixel, region in enumerate(regions):
        if region:
            pixels[starts[region]] = pixel
            starts[region] += 1
    return pixels, starts[:-1]


@inline
def _sort_deepest_first(
    pixels: np.ndarray, squares: np.ndarray, ranks: np.ndarray, tally: np.ndarray, order: np.ndarray
) -> None:
    highest = 0
    for index, pixel in enumerate(pixels):
        ranks[index] = min(DEPTH_STEPS * np.sqrt(squares[pixel]), len(tally) - 1)
        highest = max(highest, wide(ranks[index]))
    tally[: highest + 1] = 0
    for rank in ranks[: len(pixels)]:
        tally[rank] += 1
    place = 0
    for rank in range(highest, -1, -1):
        tally[rank], place = place, place + tally[rank]
    for index, pixel in enumerate(pixels):
        order[tally[ranks[index]]] = pixel
        tally[ranks[index]] += 1


@jit
def _flood(
    pixels: np.ndarray, starts: np.ndarray, squares: np.ndarray, shape: tuple, spacing: Spacing, parts: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Each region from its deepest pixel up. Gives the number of parts, the pairs that meet, and their necks' depths.

    A pixel joins the neighbour in whose inscribed ball it lies deepest, so two round objects part along a plane.
    """
    depth, height, width = shape
    steps, first_axis = (height * width, width, 1), 0 if depth > 1 else 1
    largest = (starts[1:] - starts[:-1]).max() if len(starts) > 1 else 0
    order, ranks, tally = np.empty(largest, np.uint32), np.empty(largest, np.uint16), np.empty(1 << 16, np.int64)
    balls, ball_of = np.zeros((largest + 1, 4), np.float32), np.zeros(len(parts), np.uint32)  # z, y, x, radius²
    parents, peaks = np.empty(len(pixels) + 1, np.int64), np.empty(len(pixels) + 1, np.float32)
    pairs, necks = np.empty((len(pixels), 2), np.int32), np.empty(len(pixels))
    around = np.zeros(6, np.int64)
    count = meetings = 0
    for region in range(len(starts) - 1):
        own_pixels, earlier = pixels[starts[region] : starts[region + 1]], count  # the parts of other regions
        _sort_deepest_first(own_pixels, squares, ranks, tally, order)
        for rank in range(len(own_pixels)):
            pixel = order[rank]
            line = np.uint32(pixel // np.uint32(width))
            z = np.uint32(line // np.uint32(height))
            place = wide(z), wide(line) - wide(z) * height, wide(pixel) - wide(line) * width
            point = (
                np.float32(place[0] * spacing[0]),
                np.float32(place[1] * spacing[1]),
                np.float32(place[2] * spacing[2]),
            )
            own = ball = highest = 0
            lowest, deepest = len(parents), np.float32(-np.inf)
            for axis in range(3):  # with no branch, as the processor could not predict them
                for side in range(2 if axis >= first_axis else 0):
                    is_inside = place[axis] + 1 < shape[axis] if side else place[axis] > 0
                    other = np.uint64(pixel + is_inside * (2 * side - 1) * steps[axis])
                    part = around[2 * axis + side] = wide(parts[other]) * (parts[other] > earlier)
                    power = _power(balls[ball_of[other]], point)
                    is_deeper = (part > 0) & (power > deepest)
                    own, ball = choose(is_deeper, part, own), choose(is_deeper, wide(ball_of[other]), ball)
                    deepest = power if is_deeper else deepest
                    lowest, highest = min(lowest, choose(part > 0, part, lowest)), max(highest, part)
            if not own:
                own = count = count + 1
                parents[own], peaks[own] = own, np.sqrt(squares[pixel])
            balls[rank, 0], balls[rank, 1], balls[rank, 2], balls[rank, 3] = *point, squares[pixel]
            parts[pixel], ball_of[pixel] = own, choose(deepest > squares[pixel], ball, rank)
            for neighbour in around[: 6 if lowest < highest else 0]:
                one, another = _root(parents, own), _root(parents, neighbour or own)
                if one != another:
                    lesser = max(one, another)  # parts are numbered from the deepest
                    parents[lesser] = min(one, another)
                    pairs[meetings, 0], pairs[meetings, 1] = own, neighbour
                    necks[meetings] = 1 - (np.sqrt(squares[pixel]) + PIXELS_NOTCH) / peaks[lesser]
                    meetings += 1
    return count, pairs[:meetings], necks[:meetings]


@inline
def _power(ball: np.ndarray, point: tuple) -> np.float32:
    """How deep a point lies in a ball: its squared radius less the squared distance from its centre."""
    z, y, x = ball[0] - point[0], ball[1] - point[1], ball[2] - point[2]
    return ball[3] - z * z - y * y - x * x


@jit
def _as_merges(pairs: np.ndarray, count: int, settled: int) -> tuple[np.ndarray, np.ndarray]:
    """Each part's leaf once the first `settled` pairs have joined, and the other pairs as merges of leaves."""
    parents = np.arange(count + 1)
    leaves, merges = np.zeros(count + 1, np.int32), np.empty((len(pairs) - settled, 2), np.int32)
    for pair in range(len(pairs) + 1):
        if pair == settled:
            number = 0
            for part in range(1, count + 1):
                number += parents[part] == part
                leaves[part] = number if parents[part] == part else leaves[_root(parents, part)]
        if pair < len(pairs):
            one, other = _root(parents, wide(pairs[pair, 0])), _root(parents, wide(pairs[pair, 1]))
            parents[max(one, other)] = min(one, other)
            if pair >= settled:
                merges[pair - settled, 0], merges[pair - settled, 1] = leaves[min(one, other)], leaves[max(one, other)]
    return leaves, merges
