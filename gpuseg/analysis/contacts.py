"""Find where the runs of a label image touch: the borders between regions, and the pixel faces inside them."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuseg.data.runs import Runs
from gpuseg.runtime import threads
from gpuseg.runtime.jit import inline, jit, wide

PAIR_SHIFT = 32
HIGHER = 2**32 - 1  # the bits of a pair that hold its higher label
RUNS_AT_ONCE = 1 << 17  # few enough that their lists reuse the same memory
PIXELS_A_RUN = 16  # a run takes as long here as this many pixels do elsewhere
LARGEST_CACHE = 1 << 15
HASH_FACTOR = np.uint64(0x2545F4914F6CDD1D)  # unsigned, since the compiler assumes that signed products never wrap


class RunContacts(NamedTuple):
    """A border may be listed several times, in parts."""

    pairs: np.ndarray  # the lower label << PAIR_SHIFT | the higher; neither is 0
    faces: np.ndarray  # (pairs, axes): the pixel faces between them, across each axis
    inside: np.ndarray  # (runs, axes - 1): a run's faces with earlier runs of its label, across each axis but x


def contacts_by_batch(before: Runs, runs: Runs, layer: tuple[int, ...]) -> Iterator[tuple[Runs, RunContacts]]:
    """Batches of whole layers of `runs`, each with its runs' contacts with earlier runs.

    A *layer* is a row of a picture or a slice of a volume. `layer` is its shape, and `before` is the previous one.
    """
    height = math.prod(layer[:-1])
    layers = runs.lines[::height]
    cuts = np.searchsorted(layers, [*range(0, layers[-1], RUNS_AT_ONCE), layers[-1]])
    for first, end in pairwise(np.unique(cuts) * height):
        batch = runs.between(first, end)
        yield batch, _contacts(before.then(batch), len(layer) + 1, height)
        before = batch.last(height)


def sum_by_pair(pairs: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs in order, and their (axes, pairs) faces."""
    order = np.argsort(pairs)
    pairs = pairs.take(order)
    firsts = np.flatnonzero(np.diff(pairs, prepend=0) != 0)
    return pairs.take(firsts), np.stack([np.add.reduceat(along[order], firsts) for along in faces.T])


def _contacts(runs: Runs, axes: int, height: int) -> RunContacts:
    """The contacts of all but the first layer."""
    inside = np.zeros((len(runs.labels), axes - 1), np.int32)

    def part(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        first, last = np.searchsorted(runs.lines, [start, stop]).clip(height)
        # Two lines meet in fewer stretches than they have runs.
        most = (2 * axes - 1) * int(runs.lines[last] - runs.lines[first - height])
        pairs = np.empty(most + 1, np.int64)
        faces = np.empty((most + 1, axes), np.int64)
        count = _list_contacts(runs, first, last, height, RunContacts(pairs, faces, inside), _blank_cache(most))
        return pairs[1:count], faces[1:count]

    pairs, faces = zip(*threads.split(part, len(runs.labels), PIXELS_A_RUN * len(runs.labels)), strict=True)
    return RunContacts(np.concatenate(pairs), np.concatenate(faces), inside[runs.lines[height] :])


def _blank_cache(pairs: int) -> np.ndarray:
    return np.zeros(min(1 << pairs.bit_length(), LARGEST_CACHE), np.int64)


@jit
def _list_contacts(runs: Runs, first: int, last: int, height: int, found: RunContacts, cache: np.ndarray) -> int:
    """List the contacts of some lines from row 1 of `found` on, and return where they end."""
    _, labels, lines, _ = runs
    x_axis = found.inside.shape[1]
    count = 1
    found.pairs[0] = 0  # the row that a blank cache points to, which matches no pair
    for line in range(first, last):
        for run in range(lines[line] + 1, lines[line + 1]):
            count = _add_faces(labels[run - 1], labels[run], x_axis, 1, found, count, cache)
        for axis in range(x_axis):
            if axis == 0:  # with the layer before
                count = _compare_lines(runs, line, height, axis, found, count, cache)
            elif line % height:  # in a volume, with the row above, unless this is a slice's first
                count = _compare_lines(runs, line, wide(1), axis, found, count, cache)
    return count


@inline
def _compare_lines(
    runs: Runs, line: int, back: int, axis: int, found: RunContacts, count: int, cache: np.ndarray
) -> int:
    """Go along `line` and the one `back` lines before it, a stretch at a time in which neither changes its label."""
    starts, labels, lines, width = runs
    own = np.uint64(lines[line])
    other = np.uint64(lines[line - back])
    pixel = line * width
    while pixel < (line + 1) * width:
        own_end = starts[own + np.uint64(1)]
        other_end = starts[other + np.uint64(1)] + back * width
        end = min(own_end, other_end)
        if labels[own] == labels[other]:
            found.inside[own, axis] += end - pixel
        else:
            count = _add_faces(labels[own], labels[other], axis, end - pixel, found, count, cache)
        own += np.uint64(own_end == end)
        other += np.uint64(other_end == end)
        pixel = end
    return count


@inline
def _add_faces(one: int, other: int, axis: int, faces: int, found: RunContacts, count: int, cache: np.ndarray) -> int:
    """Add faces to the pair's row if the cache remembers it, and to a new row if not."""
    if one == 0 or other == 0:
        return count
    pair = np.int64(min(one, other)) << PAIR_SHIFT | max(one, other)
    slot = np.uint64(pair) * HASH_FACTOR >> np.uint64(40) & np.uint64(len(cache) - 1)
    row = np.uint64(cache[slot])
    if found.pairs[row] != pair:
        row = np.uint64(count)
        cache[slot] = count
        count = count + 1
        found.pairs[row] = pair
        for column in range(found.faces.shape[1]):
            found.faces[row, column] = 0
    found.faces[row, np.uint64(axis)] += faces
    return count
