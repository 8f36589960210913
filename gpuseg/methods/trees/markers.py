"""Cut a tree by markers.

A basin with one marker takes it, and a basin with several is split between them by distance. The merges are then
walked in order. When an unmarked region joins a marked one, it is *captured*: it takes the marker with which it
shares the most border there.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.samples import plain_type
from gpuseg.methods.trees import forests
from gpuseg.methods.trees.nearest import nearest_markers
from gpuseg.runtime.jit import jit
from gpuseg.sequential.joining import joining_level

LARGEST_MARKER = np.iinfo(np.int32).max
NEVER = -1  # the step at which a marked basin is captured, or one that no marker reaches


class Borders(NamedTuple):
    """Borders between basins, perhaps several rows for one, in the order of the merges that remove them."""

    steps: np.ndarray
    ends: np.ndarray  # (2, borders)
    lengths: np.ndarray


class Layout(NamedTuple):
    """What every cut by markers needs of one tree."""

    merges: np.ndarray
    forest: tuple[np.ndarray, np.ndarray]  # each basin's parent, and the step at which it joins it
    borders: Borders


def lay_out(basins: Array, count: int, merges: np.ndarray, backend: Backend) -> Layout:
    forest = forests.balanced(merges, np.arange(len(merges), dtype=np.float64), count)
    no_cues = backend.to_device(np.zeros((1, 1, 1, 3), np.uint8))
    keys, lengths = backend.adjacency.borders(basins, count, no_cues, max(basins.shape)).T[:2]
    ends = np.stack([keys >> 32, keys & 0xFFFFFFFF])
    return Layout(merges, forest, _in_order(Borders(_joining_steps(ends, *forest), ends, lengths)))


def as_markers(data: Any, basins: Array) -> Array:
    """Integers of the basins' shape, in their memory."""
    return plain_type(beside(as_label_image(data, "markers", shape=basins.shape, names="whole").zeroed(), basins))


def cut(basins: Array, markers: Array, layout: Layout, backend: Backend) -> Array:
    """Each pixel's marker. `basins` and `markers` have three axes."""
    markers, count = backend.to_device(markers), len(layout.forest[0]) - 1
    own, contested = _survey(basins, count, markers, backend)
    marked, borders = own > 0, layout.borders
    if contested.any():
        pixels = backend.painting.pixels_in(basins, contested)
        places, homes = np.array(np.unravel_index(pixels, basins.shape)), _at(basins, pixels, backend)
        shares = nearest_markers(places, _at(markers, pixels, backend), homes)
        rim, neighbours = _rim(basins, pixels, places, marked, backend)
        # Each pixel on a rim stands in for its basin, as one more marked region with a border of length 1.
        steps = _joining_steps(np.stack([homes[rim], neighbours]), *layout.forest)
        rims = Borders(steps, np.stack([np.arange(len(rim)) + len(own), neighbours]), np.ones_like(steps))
        borders = _in_order(Borders(*(np.concatenate(both, axis=-1) for both in zip(borders, rims, strict=True))))
        own = np.append(np.where(contested, 0, own), shares[rim])

    table = spread(own, marked, layout.merges, borders)[: count + 1]
    labels = backend.painting.look_up(basins, table)
    if contested.any():
        _put(labels, pixels, shares, backend)
    stranded = (table == 0) & ~marked
    if stranded[1:].any():
        _reach_across(labels, basins, markers, stranded, marked, backend)
    return labels


def _survey(basins: Array, count: int, markers: Array, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """Each basin's greatest marker, and whether it has another. Masked pixels have none."""
    # Seen as unsigned, a negative marker is larger than any other.
    least, greatest = backend.painting.marker_range(basins, count, markers.view(f"u{markers.dtype.itemsize}"))
    greatest[0] = 0
    if greatest.max() > min(np.iinfo(markers.dtype).max, LARGEST_MARKER):
        found = f"{int(markers.min())} to {int(markers.max())}"
        raise InputError(f"markers must be from 0 to {LARGEST_MARKER:,}, but they run from {found}")
    if count and not greatest.any():
        raise InputError("markers must mark at least one pixel that is not masked; 0 means unmarked")
    return greatest.astype(np.int32), least < greatest


def _at(array: Array, pixels: np.ndarray, backend: Backend) -> np.ndarray:
    return backend.to_host(array.reshape(-1)[backend.to_device(pixels)]).astype(np.int64)


def _put(labels: Array, pixels: np.ndarray, markers: np.ndarray, backend: Backend) -> None:
    labels.reshape(-1)[backend.to_device(pixels)] = backend.to_device(markers.astype(np.int32))


def _rim(
    basins: Array, pixels: np.ndarray, places: np.ndarray, marked: np.ndarray, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """For each edge from one of `pixels` to an unmarked basin: the pixel's place in the list, and that basin."""
    rims, neighbours, stride = [], [], basins.size
    for along, length in zip(places, basins.shape, strict=True):
        stride //= length
        for step, end in ((-stride, 0), (stride, length - 1)):
            inner = np.flatnonzero(along != end)
            others = _at(basins, pixels[inner] + step, backend)
            unmarked = (others > 0) & ~marked[others]
            rims.append(inner[unmarked])
            neighbours.append(others[unmarked])
    return np.concatenate(rims), np.concatenate(neighbours)


def _in_order(borders: Borders) -> Borders:
    order = np.argsort(borders.steps, kind="stable")
    return Borders(*(column.take(order, axis=-1) for column in borders))


def spread(own: np.ndarray, marked: np.ndarray, merges: np.ndarray, borders: Borders) -> np.ndarray:
    """Each label's marker after the walk, from its `own`; 0 where none reaches. No `marked` basin is captured."""
    names = np.append(0, np.unique(own[own > 0])).astype(np.int32)
    ranks, captures = np.zeros(len(own), np.int64), np.full(len(own), NEVER)
    ranks[own > 0] = np.searchsorted(names, own[own > 0])
    _find_captures(merges, marked.copy(), captures)
    _elect(borders, captures, ranks, np.zeros(len(names), np.int64), np.zeros(len(merges), np.int64))
    return names[ranks]


def _reach_across(
    labels: Array, basins: Array, markers: Array, stranded: np.ndarray, marked: np.ndarray, backend: Backend
) -> None:
    """Give the nearest marker to the pixels of the parts that a mask cuts off from every marker."""
    stranded[0] = False
    pixels, sources = (backend.painting.pixels_in(basins, chosen) for chosen in (stranded, marked))
    given = _at(markers, sources, backend)
    both, given = np.append(pixels, sources[given > 0]), np.append(np.zeros_like(pixels), given[given > 0])
    filled = nearest_markers(np.array(np.unravel_index(both, basins.shape)), given, np.zeros_like(both))
    _put(labels, pixels, filled[: len(pixels)], backend)


@jit
def _joining_steps(ends: np.ndarray, parents: np.ndarray, steps: np.ndarray) -> np.ndarray:
    joined = np.empty(ends.shape[1], np.int64)
    for border in range(len(joined)):
        step = joining_level(ends[0, border], ends[1, border], parents, steps)
        joined[border] = step if step < np.inf else NEVER
    return joined


@jit
def _find_captures(merges: np.ndarray, marked: np.ndarray, captures: np.ndarray) -> None:
    """Write the step at which each basin's region first holds a marker. Uses up `marked`."""
    joins = np.empty(len(merges), np.bool_)  # of two unmarked regions
    for step in range(len(merges)):
        kept, gone = merges[step, 0], merges[step, 1]
        joins[step] = not (marked[kept] or marked[gone])
        if marked[kept] != marked[gone]:
            captures[gone if marked[kept] else kept], marked[kept] = step, True
    for step in range(len(merges) - 1, -1, -1):
        if joins[step]:
            captures[merges[step, 1]] = captures[merges[step, 0]]


@jit
def _elect(borders: Borders, captures: np.ndarray, ranks: np.ndarray, votes: np.ndarray, winners: np.ndarray) -> None:
    """Give each captured region in `ranks` the marker with the most border, the lowest on a tie."""
    ballots, cast = np.empty(len(borders.steps), np.int64), 0
    for border in range(len(borders.steps)):
        step, one, other = borders.steps[border], borders.ends[0, border], borders.ends[1, border]
        if step != NEVER and (captures[one] == step or captures[other] == step):
            voter = other if captures[one] == step else one
            rank = ranks[voter] if captures[voter] == NEVER else winners[captures[voter]]
            votes[rank] += borders.lengths[border] if rank else 0
            if (votes[rank], -rank) > (votes[winners[step]], -winners[step]):
                winners[step] = rank
            ballots[cast] = rank
            cast += 1
        if border + 1 == len(borders.steps) or borders.steps[border + 1] != step:
            while cast:
                cast -= 1
                votes[ballots[cast]] = 0
    for region in range(len(ranks)):
        if captures[region] != NEVER:
            ranks[region] = winners[captures[region]]
