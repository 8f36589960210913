"""A tile's edges: which to visit and in what order, and which to mark for the host.

After an edge's visit, its ends lie in one region or both in atoms. So the latest edge of each unit square needs no
visit, since the other three have settled its ends. That does not hold in a tile that is alone.

An *entry* is an edge: a pixel of the tile times 4, plus a direction.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.arrays import CACHE_LINE
from gpuseg.runtime.jit import inline, inner, jit, prefetch, wide
from gpuseg.sequential.contraction import BETWEEN_ATOMS, MISSING

LEAVES = 3  # the direction of an edge to another tile
ABSENT = MISSING + 1  # an edge's rank is its weight plus 1, or 0 if it joins equal pixels in a row
SORT_WAYS = 4
LINES_AHEAD = 6


class Place(NamedTuple):
    origin: int  # the tile's first pixel
    corner: tuple  # z, y, x
    size: tuple
    steps: tuple  # in the picture, by direction


class Order(NamedTuple):
    ranks: np.ndarray  # by direction and pixel
    needed: np.ndarray  # likewise
    line_visits: np.ndarray  # for each edge of one line: a visit, with the top bit set if it is not needed
    visits: np.ndarray  # rank << 16 | entry, in order of id
    cursors: np.ndarray
    entries: np.ndarray  # in merge order


@jit
def order_for(pixels: int) -> Order:
    return Order(
        ranks=np.empty((3, pixels), np.uint16),
        needed=np.empty((3, pixels), np.uint8),
        line_visits=np.empty(3 * pixels, np.uint32),
        visits=np.empty(6 * pixels + 1, np.uint32),
        cursors=np.empty(ABSENT * SORT_WAYS, np.uint32),
        entries=np.empty(6 * pixels, np.uint16),
    )


@inline
def _plane_and_row(place: Place, line: int) -> tuple[int, int]:
    return (0, line) if len(place.steps) == 2 else divmod(line, place.size[1])  # a picture needs no division


@inline
def line_start(place: Place, line: int) -> int:
    plane, row = _plane_and_row(place, line)
    return place.origin + plane * place.steps[-1] + row * place.steps[1]


@inline
def fetch_ahead(array: np.ndarray, place: Place, line: int, per_pixel: int) -> None:
    """Start loading a later line of the tile. Lines are too short and too far apart for the processor to foresee."""
    start = line_start(place, line + LINES_AHEAD) * per_pixel
    stride = CACHE_LINE // array.itemsize
    for i in range(start, start + place.size[2] * per_pixel + stride, stride):
        prefetch(array, i)


@inline
def _leaving(place: Place, line: int, direction: int) -> int:
    """The first x in this line from which edges in this direction leave the tile."""
    depth, height, length = place.size
    plane, row = _plane_and_row(place, line)
    last = row == height - 1 if direction == 1 else plane == depth - 1
    return length - 1 if direction == 0 else 0 if last else length


@inner
def arrange(order: Order, edges: np.ndarray, place: Place, zero_merges: bool, alone: bool) -> int:
    """Fill `order.entries`, and return their number. If `zero_merges`, runs of equal pixels are taken as joined."""
    depth, height, length = place.size
    dims = len(place.steps)
    pixels = depth * height * length
    offsets = 1, length, height * length
    for line in range(depth * height):
        row = edges[line_start(place, line) * dims :]
        for x in range(length):  # all directions at once, since a loop that skips edges does not vectorise
            for direction in range(dims):
                weight = row[x * dims + direction]
                is_joined = zero_merges & (direction == 0) & (weight == 0)
                order.ranks[direction][line * length :][x] = 0 if is_joined else weight + 1
        for direction in range(dims):
            ranks = order.ranks[direction][line * length :]
            for x in range(_leaving(place, line, direction), length):
                ranks[x] = ABSENT
    for direction in range(dims):
        ranks = order.ranks[direction]
        needed = order.needed[direction]
        for pixel in range(pixels):
            needed[pixel] = (ranks[pixel] != 0) & (ranks[pixel] != ABSENT)
        for other in range(0 if alone else direction):
            _spare_latest(order, other, direction, offsets[other], offsets[direction], pixels)
    return _sort(order, _list_visits(order, edges, place, zero_merges))


@inner
def _spare_latest(order: Order, across: int, down: int, right: int, below: int, pixels: int) -> None:
    """In the squares of two directions. Between equal ranks, the order is top, left, right, bottom."""
    directions = across, down, down, across
    shifts = wide(0), wide(0), right, below
    for side in range(4):
        own = order.ranks[directions[side]][shifts[side] :]
        needed = order.needed[directions[side]][shifts[side] :]
        a = order.ranks[directions[(side + 1) % 4]][shifts[(side + 1) % 4] :]
        b = order.ranks[directions[(side + 2) % 4]][shifts[(side + 2) % 4] :]
        c = order.ranks[directions[(side + 3) % 4]][shifts[(side + 3) % 4] :]
        for i in range(pixels - below - right):
            latest = max(np.uint16(a[i] + (side < 3)), np.uint16(b[i] + (side < 2)), np.uint16(c[i] + (side < 1)))
            needed[i] &= own[i] < latest


@inner
def _list_visits(order: Order, edges: np.ndarray, place: Place, zero_merges: bool) -> int:
    """List the needed edges in order of id. One to another tile may come early, which only makes an atom sooner."""
    depth, height, length = place.size
    steps = place.steps
    offered = order.line_visits
    visits = order.visits
    dims = len(place.steps)
    count = 0
    for line in range(depth * height):
        start = line_start(place, line)
        first = line * length
        from_behind = height * length if line == 0 and place.corner[0] else 0
        from_above = length if _plane_and_row(place, line)[1] == 0 and place.corner[1] else 0
        for direction, arrivals in ((dims - 1, from_behind), (1, from_above), (0, min(place.corner[2], 1))):
            for i in range(arrivals):
                outside = start + i // length * steps[1] + i % length - steps[direction]
                count = _add_crossing(visits, count, edges[outside * dims + direction], first + i)
        for direction in range(dims):
            for x in range(_leaving(place, line, direction), length):
                count = _add_crossing(visits, count, edges[(start + x) * dims + direction], first + x)
        entry = np.uint32(4 * first)  # in 32 bits, so that vectors hold twice as many
        for x in range(length):
            for direction in range(dims):
                rank = order.ranks[direction][first:][x]
                # Equal pixels join before any crossing, which would make pieces of them.
                rank = np.uint16(0) if zero_merges & (rank == 1) else rank
                spared = np.uint32(1 - order.needed[direction][first:][x])
                offered[x * dims + direction] = (
                    np.uint32(spared << 31) | np.uint32(rank << 16) | np.uint32(entry + direction)
                )
            entry = np.uint32(entry + 4)
        for i in range(length * dims):
            visit = visits[np.uint64(count)] = offered[i]
            count += 1 - (visit >> 31)
    return count


@inline
def _add_crossing(visits: np.ndarray, count: int, edge: int, pixel: int) -> int:
    visits[count] = (edge % MISSING + 1 << 16) + pixel * 4 + LEAVES
    return count + (not edge & MISSING)


@inner
def _sort(order: Order, count: int) -> int:
    """A stable counting sort. Each quarter has its own cursors, so that equal ranks do not wait for one another."""
    visits = order.visits
    cursors = order.cursors
    share = count // SORT_WAYS
    last = SORT_WAYS - 1
    for i in range(len(cursors)):
        cursors[i] = 0
    for i in range(share):
        for way in range(SORT_WAYS):
            cursors[(visits[np.uint64(i + way * share)] >> 16) * SORT_WAYS + way] += 1
    for i in range(SORT_WAYS * share, count):
        cursors[(visits[i] >> 16) * SORT_WAYS + last] += 1
    total = 0
    for i in range(len(cursors)):
        cursors[i], total = total, total + cursors[i]
    for i in range(share):
        for way in range(SORT_WAYS):
            _place(order, visits[np.uint64(i + way * share)], way)
    for i in range(SORT_WAYS * share, count):
        _place(order, visits[i], wide(last))
    return count


@inline
def _place(order: Order, visit: int, way: int) -> None:
    cursor = np.uint64((visit >> 16) * SORT_WAYS + way)
    place = order.cursors[cursor]
    order.cursors[cursor] = place + 1
    order.entries[place] = visit


@inner
def mark_between(edges: np.ndarray, place: Place, atoms: np.ndarray) -> None:
    """Mark the edges whose ends lie in different `atoms`, or different tiles. `atoms` is longer than the tile."""
    depth, height, length = place.size
    dims = len(place.steps)
    offsets = 1, length, height * length
    for line in range(depth * height):
        fetch_ahead(edges, place, line, dims)
        row = edges[line_start(place, line) * dims :]
        here = atoms[line * length :]
        right, below, behind = here[offsets[0] :], here[offsets[1] :], here[offsets[2] :]
        limits = _leaving(place, line, 0), _leaving(place, line, 1), _leaving(place, line, 2)
        for x in range(length):
            others = right[x], below[x], behind[x]
            for direction in range(dims):
                edge = row[x * dims + direction]
                apart = (others[direction] != here[x]) | (x >= limits[direction])
                row[x * dims + direction] = edge | (BETWEEN_ATOMS if apart & (edge < MISSING) else 0)
