"""Split regions at their necks, by a watershed of the distance to their outlines.

Objects that touch with no border between them lie in one node of the contour criterion's tree. The parts that this
gives, and their unions, are the nodes among which the second choice is made.
"""

import math

import numpy as np

from gpuseg import backends
from gpuseg.data.gradient_weights import Spacing
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.objects.nodes import Forest
from gpuseg.runtime.jit import flat, inline, jit, wide

FARTHEST = 1 << 24  # a squared distance, for a region that has no outline
LONG_BORDER = 0.8  # of the side of a square, or the face of a cube, of the smaller region's size
FACE_UNITS = 16
PIXELS_NOTCH = 0.4  # the neck that pixels alone cut into a slanting ridge
SHALLOWEST_NECK = 0.02  # beyond that, over the lesser peak's height; a part behind a shallower one is no part


def parts_of(regions: np.ndarray, spacing: Spacing) -> Forest:
    """Each part is connected, and only parts of one region merge: those with the widest neck between them first."""
    squares = squared_distances(regions, spacing).reshape(-1)
    inside = np.flatnonzero(regions)
    depths = np.sqrt(squares)
    ranks = (16 * depths[inside]).clip(max=65535).astype(np.uint16)
    order = inside[np.argsort(~ranks, kind="stable")]
    parts = np.zeros(regions.shape, np.int32)
    count, pairs, necks = _flood(flat(regions), flat(depths), order, regions.shape, spacing, parts.reshape(-1))
    by_neck = np.argsort(necks, kind="stable")
    owners, merges = _as_merges(pairs[by_neck], count, int(np.count_nonzero(necks < SHALLOWEST_NECK)))
    return Forest(owners.take(parts), int(owners.max()), merges, 4 * necks[by_neck][len(necks) - len(merges) :])


def with_couples(forest: Forest, spacing: Spacing) -> Forest:
    """With a further merge for each two trees that share a long border, since they may be halves of one object."""
    owners = merge_lists.owners(forest.merges, forest.leaf_count)
    trees = owners.take(forest.leaves)
    no_cues = np.zeros((1, 1, 1, 3), np.uint8)
    z, y, x = (round(FACE_UNITS * math.prod(spacing) / step) for step in spacing)
    pairs, sums = borders.between(trees, int(owners.max()), no_cues, max(trees.shape), backends.load_cpu(), (z, y, x))
    axes = 2 + (len(trees) > 1)
    smaller = np.bincount(trees.ravel())[pairs].min(axis=1) * math.prod(spacing)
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


def squared_distances(regions: np.ndarray, spacing: Spacing) -> np.ndarray:
    """From each pixel of a region to the nearest outside it, as float32. The picture's frame is no outline."""
    squares = np.where(regions > 0, np.float32(FARTHEST), np.float32(0))
    for axis in (2, 1, 0):
        before = int(np.prod(regions.shape[:axis]))
        lines = before, regions.shape[axis], -1
        if regions.shape[axis] > 1:
            _lower_envelopes(regions.reshape(lines), squares.reshape(lines), spacing[axis] ** 2)
    return squares


@jit
def _lower_envelopes(regions: np.ndarray, squares: np.ndarray, weight: float) -> None:
    """Along the middle axis, for each run of one region (Felzenszwalb and Huttenlocher, 2012)."""
    length = regions.shape[1]
    places, heights, bounds = np.empty(length + 2), np.empty(length + 2), np.empty(length + 3)
    firsts = np.empty(regions.shape[2], np.int64)  # by line: where its current run began
    for outer in range(len(regions)):
        firsts[:] = 0
        for stop in range(1, length + 1):
            for line in range(regions.shape[2]):
                region = regions[outer, stop - 1, line]
                if stop < length and regions[outer, stop, line] == region:
                    continue
                start, firsts[line] = firsts[line], stop
                if not region:
                    continue
                last = -1
                for place in range(max(start - 1, 0), min(stop + 1, length)):
                    height = squares[outer, place, line] / weight if start <= place < stop else 0.0
                    last = _add_parabola(places, heights, bounds, last, float(place), height)
                for place in range(stop - 1, start - 1, -1):
                    while bounds[last] > place:
                        last -= 1
                    squares[outer, place, line] = weight * (heights[last] + (place - places[last]) ** 2)


@inline
def _add_parabola(
    places: np.ndarray, heights: np.ndarray, bounds: np.ndarray, last: int, place: float, height: float
) -> int:
    bound = -np.inf
    while last >= 0:
        bound = (height - heights[last] + place * place - places[last] ** 2) / (2 * (place - places[last]))
        if bound > bounds[last]:
            break
        last -= 1
    places[last + 1], heights[last + 1], bounds[last + 1] = place, height, bound
    return last + 1


@inline
def _root(parents: np.ndarray, part: int) -> int:
    while parents[part] != part:
        parents[part] = parents[parents[part]]
        part = parents[part]
    return part


@inline
def _power(ball: np.ndarray, point: np.ndarray) -> float:
    """How deep a point lies in a ball: its squared radius less the squared distance from its centre."""
    return ball[3] - (ball[0] - point[0]) ** 2 - (ball[1] - point[1]) ** 2 - (ball[2] - point[2]) ** 2


@jit
def _flood(
    regions: np.ndarray, depths: np.ndarray, order: np.ndarray, shape: tuple, spacing: Spacing, parts: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """From the deepest pixel up. Gives the number of parts, the pairs that meet, and how deep each neck is cut."""
    steps = shape[1] * shape[2], shape[2], 1
    parents, peaks = np.empty(len(order) + 1, np.int64), np.empty(len(order) + 1, np.float32)
    pairs, necks = np.empty((len(order), 2), np.int32), np.empty(len(order))
    # Each pixel belongs to the inscribed ball in which it lies deepest. Two round objects then part along a plane.
    balls, ball_of = np.empty((len(order), 4), np.float32), np.empty(len(parts), np.int32)  # a centre, a squared radius
    around = np.empty(6, np.int64)
    count = meetings = 0
    for rank, pixel in enumerate(order):
        place = pixel // steps[0], pixel // steps[1] % shape[1], pixel % shape[2]
        for axis in range(3):
            balls[rank, axis] = place[axis] * spacing[axis]
        balls[rank, 3] = depths[pixel] ** 2
        found = own = ball = 0
        deepest = -np.inf
        for side in range(6):
            axis, sign = side >> 1, 2 * (side & 1) - 1
            other = pixel + sign * steps[axis]
            if 0 <= place[axis] + sign < shape[axis] and parts[other] and regions[other] == regions[pixel]:
                around[found] = parts[other]
                found += 1
                power = _power(balls[ball_of[other]], balls[rank])
                if power > deepest:
                    deepest, own, ball = power, parts[other], ball_of[other]
        if not found:
            own = count = count + 1
            parents[own], peaks[own] = own, depths[pixel]
        parts[pixel] = own
        ball_of[pixel] = ball if deepest > balls[rank, 3] else rank
        for neighbour in around[:found]:
            if neighbour == own:
                continue
            one, other = _root(parents, own), _root(parents, neighbour)
            if one != other:
                higher, lower = min(one, other), max(one, other)  # parts are numbered from the deepest
                parents[lower] = higher
                pairs[meetings, 0], pairs[meetings, 1] = own, neighbour
                necks[meetings] = 1 - (depths[pixel] + PIXELS_NOTCH) / peaks[lower]
                meetings += 1
    return count, pairs[:meetings], necks[:meetings]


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
