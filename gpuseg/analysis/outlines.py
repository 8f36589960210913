"""The outlines of regions, traced from one slab of labels after another.

One sweep down the picture makes a *node* wherever a region's outline bends or meets a third region, and links the
nodes so that the region lies to the right, with y pointing down. So neighbours have the same vertices. Where two
pixels of a region touch only at a corner, the sweep keeps them apart, and `_join_at_corners` decides later.
"""

import numpy as np

from gpuseg.data.rings import Rings
from gpuseg.data.runs import Runs
from gpuseg.errors import InputError
from gpuseg.runtime.jit import inline, jit, tight, wide

# A *part* is a connected component of a region.
# A node's row. If the outline leaves it downwards, ACROSS is the node where the other side of that run ends upwards.
# A link that is not set points to its own node.
X, Y, LABEL, NEXT, ACROSS, COLUMNS = range(6)
NOWHERE = 0  # the node that takes the links of label 0
ABSENT = -1  # where there is no border
MOST_NODES = 2**31 - 1


class Outlines:
    """Traces labels of this `shape`. If they are `connected`, a region has ended once a row lacks it."""

    def __init__(self, shape: tuple[int, ...], connected: bool = False) -> None:
        self._height, width = shape
        self._connected = connected
        self._last_row = Runs.blank(1, width)
        self._rows = 0
        self._nodes = np.zeros((1, COLUMNS), np.int32)
        self._count = 1
        self._kept = 0
        self._loose_ends = np.zeros((width + 1, 2), np.int32)  # at each x, the nodes that go down and come up

    def add(self, runs: Runs) -> Rings | None:
        """Take the next rows, and return some regions that have ended. The last rows return all that are left."""
        top = self._rows
        self._rows = self._rows + len(runs.lines) - 1
        finished = self._rows == self._height
        lines = self._last_row.then(runs)
        self._last_row = runs.last(1)
        if finished:
            lines = lines.then(Runs.blank(1, runs.width))
        self._reserve(8 * len(lines.labels))  # a run starts a vertex above and one below, each of up to four nodes
        self._count = _sweep(lines, top, self._nodes, self._count, self._loose_ends)
        nodes = self._nodes[: self._count]
        if finished:
            return _rings_of(nodes)
        # Waiting until the nodes have doubled keeps a large open region from being copied at every slab.
        if not self._connected or self._count < 2 * self._kept:
            return None
        return self._take_ended(nodes)

    def _take_ended(self, nodes: np.ndarray) -> Rings:
        """Keep only the nodes of the regions in the last row, and return the others' rings."""
        is_open = np.isin(nodes[:, LABEL], self._last_row.labels)
        ended, _ = _subset(nodes, ~is_open)
        self._nodes, places = _subset(nodes, is_open)
        self._count = self._kept = len(self._nodes)
        self._loose_ends = places[self._loose_ends]
        return _rings_of(ended)

    def _reserve(self, more: int) -> None:
        if self._count + more > MOST_NODES:
            raise InputError(f"the outlines may have more than {MOST_NODES:,} vertices at once; use fewer regions")
        if self._count + more > len(self._nodes):
            nodes = np.empty((2 * self._count + more, COLUMNS), np.int32)
            nodes[: self._count] = self._nodes[: self._count]
            self._nodes = nodes


def _subset(nodes: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the nodes of some regions, and each old node's new place."""
    chosen[NOWHERE] = True
    places = np.cumsum(chosen, dtype=np.int32) - 1
    nodes = nodes.compress(chosen, axis=0)
    nodes[:, NEXT:] = places[nodes[:, NEXT:]]
    return nodes, places


def _rings_of(nodes: np.ndarray) -> Rings:
    """Follow the links of regions that have ended, and sort the rings by label and then by part."""
    parts = np.zeros(len(nodes), np.int32)
    nexts = nodes[:, NEXT].copy()  # a dense array is faster to follow
    _find_parts(nodes, nexts, parts)
    _join_at_corners(nodes, nexts, parts)
    most_rings = len(nodes) // 4
    points = np.empty((len(nodes) + most_rings, 2), np.int32)
    bounds = np.zeros(most_rings + 1, np.int64)
    keys = np.empty(most_rings, np.int64)
    count = _walk_rings(nodes, nexts, parts, points, bounds, keys)
    order = np.argsort(keys[:count], kind="stable")
    keys = keys[order]
    lengths = np.diff(bounds[: count + 1])[order]
    first_points = np.append(0, np.cumsum(lengths))
    first_rings = _starts_of_equal(keys)
    labels = keys[first_rings[:-1]] >> 32
    first_parts = _starts_of_equal(labels)
    return Rings(labels[first_parts[:-1]], first_parts, first_rings, first_points, _in_order(points, bounds, order))


def _starts_of_equal(keys: np.ndarray) -> np.ndarray:
    """Where each stretch of equal keys starts, and then their number."""
    return np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))


@tight
def _sweep(runs: Runs, top: int, nodes: np.ndarray, count: int, loose_ends: np.ndarray) -> int:
    """Add the nodes between each two lines of `runs`. A vertex lies among the pixels nw, ne, sw and se."""
    starts, labels, lines, width = runs
    for line in range(1, len(lines) - 1):
        above = lines[line - 1]
        below = lines[line]
        y = top + line - 1
        x = run_start = nw = sw = going_east = coming_west = 0
        while True:
            ne, se = (wide(labels[above]), wide(labels[below])) if x < width else (0, 0)
            if nw != sw or ne != se:
                # One node for each border that meets here, on the outline that arrives along it.
                south, count = _arrive(nodes, count, x, y, se, sw)
                north, count = _arrive(nodes, count, x, y, nw, ne)
                east, count = _arrive(nodes, count, x, y, ne, se)
                west, count = _arrive(nodes, count, x, y, sw, nw)
                # It leaves by the next border in the order south, east, north, west.
                if west != ABSENT:
                    nodes[going_east, NEXT] = west
                    nodes[_first_present(north, east, south), NEXT] = coming_west
                if north != ABSENT:
                    nodes[loose_ends[x, 0], NEXT] = north
                    nodes[_first_present(east, south, west), NEXT] = loose_ends[x, 1]
                if east != ABSENT:
                    going_east = _first_present(south, west, north)
                    coming_west = east
                if south != ABSENT:
                    going_south = _first_present(west, north, east)
                    nodes[going_south, ACROSS] = loose_ends[run_start, 1]
                    loose_ends[x, 0] = going_south
                    loose_ends[x, 1] = south
            if x == width:
                break
            run_start = x if sw != se else run_start
            above_end, below_end = starts[above + 1] - (line - 1) * width, starts[below + 1] - line * width
            x = min(above_end, below_end)
            nw = ne
            sw = se
            above = above + (above_end == x)
            below = below + (below_end == x)
    return count


@inline
def _arrive(nodes: np.ndarray, count: int, x: int, y: int, label: int, other: int) -> tuple[int, int]:
    """The node of `label` on its border with `other`, and the new count."""
    if label == other or label == 0:
        return (ABSENT if label == other else NOWHERE), count
    node = nodes[np.uint64(count)]
    node[X], node[Y] = x, y
    node[LABEL] = label
    node[NEXT] = node[ACROSS] = count
    return count, count + 1


@inline
def _first_present(one: int, two: int, three: int) -> int:
    return one if one != ABSENT else two if two != ABSENT else three


@tight
def _find_parts(nodes: np.ndarray, nexts: np.ndarray, parts: np.ndarray) -> None:
    """Name each node's part by that part's first node.

    Nodes lie in raster order, so a ring is met at its top left. A shell leaves there to the right. A hole leaves
    downwards, and the ring across that run, which has been met already, is of the same part.
    """
    for first in range(1, len(nodes)):
        across = nodes[first, ACROSS]
        node = first
        part = first if across == first else parts[across]
        while parts[node] == 0:
            parts[node] = part
            node = nexts[node]


@tight
def _join_at_corners(nodes: np.ndarray, nexts: np.ndarray, parts: np.ndarray) -> None:
    """A valid ring may not touch itself. Where one does, exchange its links, which makes it two rings that touch."""
    for node in range(2, len(nodes)):
        one = nodes[node - 1]
        other = nodes[node]
        if parts[node - 1] == parts[node] and one[X] == other[X] and one[Y] == other[Y]:
            nexts[node - 1], nexts[node] = nexts[node], nexts[node - 1]


@tight
def _walk_rings(
    nodes: np.ndarray, nexts: np.ndarray, parts: np.ndarray, points: np.ndarray, bounds: np.ndarray, keys: np.ndarray
) -> int:
    """List each ring's points, where they end, and its label << 32 | its part. This clears `parts`."""
    count = length = 0
    for first in range(1, len(nodes)):
        if parts[first] == 0:
            continue
        keys[count] = np.int64(nodes[first, LABEL]) << 32 | parts[first]
        node = first
        while True:
            points[length, 0] = nodes[node, X]
            points[length, 1] = nodes[node, Y]
            length = length + 1
            if parts[node] == 0:
                break
            parts[node] = 0
            node = nexts[node]
        count += 1
        bounds[count] = length
    return count


@jit
def _in_order(points: np.ndarray, bounds: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The points of the rings, taken in `order`."""
    ordered = np.empty((bounds[len(order)], 2), np.int32)
    length = 0
    for ring in order:
        for point in range(bounds[ring], bounds[ring + 1]):
            ordered[length, 0] = points[point, 0]
            ordered[length, 1] = points[point, 1]
            length = length + 1
    return ordered
