"""Seeded segmentation: spread the user's markers over a picture, along the merges of its dendrogram.

A basin with one marker takes it, and a basin with several is split between them by distance. The merges are then
walked in order. When an unmarked region joins a marked one, it is *captured*. If that one holds a single marker, it
takes it. Otherwise its neighbours that already have a marker vote, each by the *ease* of their border. A marker's
votes are weighed by 1 + basins captured / basins marked, since a click that has not spread so far seldom owns the
large area beside it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.grids import Grid
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.samples import plain_type
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.dendrogram.nearest_marker import nearest_markers
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.runtime.jit import jit
from gpuseg.sequential.joining import joining_level

LARGEST_MARKER = np.iinfo(np.int32).max
NEVER = -1  # the step at which a marked basin is captured, or one that no marker reaches
SEVERAL = -1  # in place of a region's one marker
LEAST_COST = 1e-4


class Contacts(NamedTuple):
    ends: np.ndarray  # (2, borders)
    eases: np.ndarray  # a border's length, over the squared cost of the merge that removes it


class TreeGraph(NamedTuple):
    """What every cut by markers needs of one tree."""

    merges: np.ndarray
    forest: tuple[np.ndarray, np.ndarray]  # each basin's parent, and the step at which it joins it
    unit_eases: np.ndarray  # of a border of length 1: by step, and then 0 for NEVER
    contacts: Contacts


def lay_out(basins: Array, count: int, merges: np.ndarray, costs: np.ndarray, backend: Backend) -> TreeGraph:
    forest = merge_lists.balanced(merges, np.arange(len(merges), dtype=np.float64), count)
    no_cues = backend.to_device(np.zeros((1, 1, 1, 3), np.uint8))
    pairs, sums = borders.between(basins, count, no_cues, max(basins.shape), backend)[:2]
    ends = pairs.T.astype(np.int64, "C")
    unit_eases = np.append(np.maximum(costs, LEAST_COST) ** -2, 0)
    eases = sums[:, borders.LENGTH] * unit_eases[_joining_steps(ends, *forest)]
    return TreeGraph(merges, forest, unit_eases, Contacts(ends, eases))


def as_markers(data: Any, grid: Grid, basins: Array) -> Array:
    """Integers on the basins' grid, in their memory."""
    return plain_type(beside(as_label_image(data, "markers", grid=grid).zeroed(), basins))


def cut(
    basins: Array, markers: Array, layout: TreeGraph, backend: Backend, spacing: tuple[float, ...] | None = None
) -> Array:
    """Each pixel's marker. `basins` and `markers` have three axes, and `spacing` is for the last of them."""
    steps = np.ones(3)
    if spacing is not None:
        steps[-len(spacing) :] = np.divide(spacing, min(spacing))
    markers = backend.to_device(markers)
    count = len(layout.forest[0]) - 1
    own, contested = _markers_by_basin(basins, count, markers, backend)
    marked = own > 0
    contacts = layout.contacts
    if contested.any():
        pixels = backend.painting.pixels_in(basins, contested)
        places = np.array(np.unravel_index(pixels, basins.shape))
        homes = _at(basins, pixels, backend)
        shares = nearest_markers(places, _at(markers, pixels, backend), homes, steps)
        rim, neighbours = _rim(basins, pixels, places, marked, backend)
        # Each pixel on a rim stands in for its basin, as one more marked region with a border of length 1.
        eases = layout.unit_eases[_joining_steps(np.stack([homes[rim], neighbours]), *layout.forest)]
        ends = np.stack([np.arange(len(rim)) + len(own), neighbours])
        contacts = Contacts(np.append(contacts.ends, ends, axis=1), np.append(contacts.eases, eases))
        own = np.append(np.where(contested, SEVERAL, own), shares[rim])

    table = _spread(own, count, layout.merges, contacts)
    labels = backend.painting.look_up(basins, table)
    if contested.any():
        _put(labels, pixels, shares, backend)
    stranded = (table == 0) & ~marked
    if stranded[1:].any():
        _reach_across(labels, basins, markers, stranded, marked, steps, backend)
    return labels


def _markers_by_basin(basins: Array, count: int, markers: Array, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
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
    rims = []
    neighbours = []
    stride = basins.size
    for along, length in zip(places, basins.shape, strict=True):
        stride //= length
        for step, end in ((-stride, 0), (stride, length - 1)):
            inner = np.flatnonzero(along != end)
            others = _at(basins, pixels[inner] + step, backend)
            unmarked = (others > 0) & ~marked[others]
            rims.append(inner[unmarked])
            neighbours.append(others[unmarked])
    return np.concatenate(rims), np.concatenate(neighbours)


def _spread(own: np.ndarray, count: int, merges: np.ndarray, contacts: Contacts) -> np.ndarray:
    """The marker of each of the `count` basins after the walk, from its `own`; 0 if it has none, or several."""
    names = np.append(0, np.unique(own[own > 0])).astype(np.int32)
    ranks = own.astype(np.int64)
    ranks[own > 0] = np.searchsorted(names, own[own > 0])
    captures, winners = _find_captures(merges, ranks.copy())
    captured = captures != NEVER
    ranks = np.maximum(ranks, 0)
    sizes = np.bincount(captures[captured], minlength=len(merges))
    marked = np.maximum(np.bincount(ranks[: count + 1], minlength=len(names)), 1)
    _elect(contacts, captures, ranks, sizes, marked, winners)
    ranks[captured] = winners[captures[captured]]
    return names[ranks[: count + 1]]


def _reach_across(
    labels: Array,
    basins: Array,
    markers: Array,
    stranded: np.ndarray,
    marked: np.ndarray,
    steps: np.ndarray,
    backend: Backend,
) -> None:
    """Give the nearest marker to the pixels of the parts that a mask cuts off from every marker."""
    stranded[0] = False
    pixels, sources = (backend.painting.pixels_in(basins, chosen) for chosen in (stranded, marked))
    given = _at(markers, sources, backend)
    both = np.append(pixels, sources[given > 0])
    given = np.append(np.zeros_like(pixels), given[given > 0])
    filled = nearest_markers(np.array(np.unravel_index(both, basins.shape)), given, np.zeros_like(both), steps)
    _put(labels, pixels, filled[: len(pixels)], backend)


@jit
def _joining_steps(ends: np.ndarray, parents: np.ndarray, steps: np.ndarray) -> np.ndarray:
    joined = np.empty(ends.shape[1], np.int64)
    for border in range(len(joined)):
        step = joining_level(ends[0, border], ends[1, border], parents, steps)
        joined[border] = step if step < np.inf else NEVER
    return joined


@jit
def _find_captures(merges: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step at which each basin is captured, and what the captor holds at each. Uses up `held`, the basins' own."""
    captures = np.full(len(held), NEVER)
    captors = np.zeros(len(merges), np.int64)
    unmarked = np.empty(len(merges), np.bool_)
    for step in range(len(merges)):
        kept, gone = merges[step, 0], merges[step, 1]
        unmarked[step] = held[kept] == 0 and held[gone] == 0
        if (held[kept] == 0) != (held[gone] == 0):
            captures[gone if held[kept] else kept] = step
            captors[step] = held[kept] = held[kept] + held[gone]
        elif held[kept] != held[gone]:
            held[kept] = SEVERAL
    for step in range(len(merges) - 1, -1, -1):
        if unmarked[step]:
            captures[merges[step, 1]] = captures[merges[step, 0]]
    return captures, captors


@jit
def _elect(
    contacts: Contacts,
    captures: np.ndarray,
    ranks: np.ndarray,
    sizes: np.ndarray,
    marked: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Replace each SEVERAL in `winners` by a vote. Markers are known by their `ranks`, and the lowest wins a tie.

    `sizes` counts the basins captured at each step, and `marked` those that each marker began with.
    """
    ends = contacts.ends
    first = np.full(len(winners), NEVER)
    following = np.empty(len(contacts.eases), np.int64)
    for border in range(len(following)):  # chain each border to the later of its ends' captures
        one, other = captures[ends[0, border]], captures[ends[1, border]]
        if one != other:
            following[border] = first[max(one, other)]
            first[max(one, other)] = border

    votes = np.zeros(len(marked))
    gains = np.zeros(len(marked), np.int64)
    voted = np.empty(len(following), np.int64)
    for step in range(len(winners)):
        if winners[step] == SEVERAL:
            border = first[step]
            cast = 0
            best = 0.0
            winners[step] = 0
            while border != NEVER:  # collect the votes
                voter = ends[1 if captures[ends[0, border]] == step else 0, border]
                voted[cast] = ranks[voter] if captures[voter] == NEVER else winners[captures[voter]]
                votes[voted[cast]] += contacts.eases[border]
                border = following[border]
                cast += 1
            for rank in voted[:cast]:  # weigh them, and clear them for the next step
                score = votes[rank] * (1 + gains[rank] / marked[rank])
                votes[rank] = 0
                if rank and (score > best or (score == best and rank < winners[step])):
                    best = score
                    winners[step] = rank
        gains[winners[step]] += sizes[step]
