"""The sequential algorithm on one tile, which is small enough to stay in a core's cache.

It is exact for a region until an edge from outside the tile, or from an atom, reaches that region. The region then
becomes a piece of the atom if it is likely to merge, and else a new atom. Regions that fail a test become atoms too.

By size, the host needs neither what joins an atom that is large enough already, nor the edges between two such atoms.

A tile that is *alone* is the whole picture. It visits every edge, needs no atoms until the end, and leaves no lists.

A tile's pixels are numbered from 0 and its atoms from CAPACITY.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu.tile_edges import LEAVES, Place, fetch_ahead, line_start
from gpuseg.runtime.jit import choose, inline, inner, jit, wide
from gpuseg.runtime.jit.signatures import Fields
from gpuseg.sequential.contraction import LARGEST_PIECE
from gpuseg.sequential.rule import BY_SIZE, CELL_SLACK, INTENSITIES, Rule, add_totals, passes, rough_bound, within

CAPACITY = 1 << 14  # pixels, so that an entry fits 16 bits
NOBODY = 2 * CAPACITY  # an empty region, whose joining changes nothing
NO_HOOK = LEAVES  # in place of a core's hook
UNLISTED = 4 + LEAVES  # the hook of a piece that the host need not see
GUESS_SHARE = 0.6  # guess that a piece merges if the atom's mean lies within this share of its bound
LARGE_GUESS_SHARE = 0.8  # large pieces cost more to repair, so the share is at most this over the root of the size
FEW_ALWAYS = 8  # if only smaller regions always pass, checking every join costs less than telling which ones need it


class Scratch(NamedTuple):
    places: np.ndarray  # each pixel's index in the picture
    parents: np.ndarray  # a union-find, whose roots are first pixels and atoms
    links: np.ndarray  # by pixel: what the region that it was first of has joined, or itself
    hooks: np.ndarray  # likewise: twice the entry at which it joined, plus 1 if it lay at the second end
    totals: np.ndarray  # flat rows; an atom's are only what the tile knows of it, to guess by
    allowances: np.ndarray
    offsets: np.ndarray  # from a pixel to the other end of an entry
    run_lengths: np.ndarray  # by pixel of one line
    firsts: np.ndarray  # by node, counted from 1: its first pixel
    owners: np.ndarray  # by pixel: its node << 16 | its atom, or 0 if it is masked
    pixel_atoms: np.ndarray  # longer than the tile, for the neighbours past its last pixel


@jit
def scratch_for(pixels: int, width: int) -> Scratch:
    return Scratch(
        places=np.empty(pixels, np.uint32),
        parents=np.empty(NOBODY + 1, np.uint16),
        links=np.empty(NOBODY + 1, np.uint16),
        hooks=np.empty(NOBODY + 1, np.uint32),
        totals=np.empty((NOBODY + 1) * width, np.int32),
        allowances=np.empty(2 * (LARGEST_PIECE + 2)),
        offsets=np.empty(4, np.uint16),
        run_lengths=np.empty(pixels, np.uint16),
        firsts=np.empty(pixels + 2, np.uint16),
        owners=np.empty(pixels, np.uint32),
        pixel_atoms=np.empty(2 * pixels + 1, np.uint16),
    )


@inner
def load(
    scratch: Scratch, values: np.ndarray, edges: np.ndarray, place: Place, zero_merges: bool, fields: Fields
) -> None:
    """Start each pixel as a region or, if `zero_merges`, each run of equal pixels."""
    depth, height, length = place.size
    width = len(fields)
    channels = len(fields) - 1
    dims = len(place.steps)
    sizes = scratch.run_lengths
    offsets = scratch.offsets
    offsets[0] = 1
    offsets[1] = length
    offsets[2] = height * length
    offsets[LEAVES] = 0
    for line in range(depth * height):
        start = line_start(place, line)
        first = line * length
        fetch_ahead(edges, place, line, dims)
        fetch_ahead(values, place, line, channels)
        places = scratch.places[first:]
        links = scratch.links[first:]
        parents = scratch.parents[first:]
        row = edges[start * dims :]
        source = values[start * channels :]
        totals = scratch.totals[first * width :]
        for x in range(length):
            places[x] = start + x
            links[x] = first + x
            sizes[x] = 1
        if zero_merges:
            since = 0
            for x in range(1, length):
                since = choose(row[np.uint64((x - 1) * dims)] != 0, x, since)
                links[np.uint64(x)] = first + since
                sizes[np.uint64(since)] = x - since + 1
        for x in range(length):
            parents[x] = links[x]
        for x in range(length):
            size = totals[np.uint64(x * width)] = np.int32(sizes[x])
            for channel in range(channels):  # unsigned places, or an unknown width would need gathers and scatters
                sample = np.int32(source[np.uint64(x * channels + channel)])
                totals[np.uint64(x * width + 1 + channel)] = sample * size


@inline
def _find(parents: np.ndarray, start: int) -> int:
    root = parents[parents[parents[np.uint64(start)]]]  # nearly always far enough, so the loop is well predicted
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[np.uint64(start)] = root
    return wide(root)


@inline
def _join(scratch: Scratch, lost: int, kept: int, hook: int, fields: Fields) -> None:
    scratch.parents[np.uint64(lost)] = scratch.links[np.uint64(lost)] = kept
    scratch.hooks[np.uint64(lost)] = hook
    add_totals(scratch.totals, kept * len(fields), scratch.totals, lost * len(fields), fields)


@inline
def _new_atom(scratch: Scratch, core: int, atoms: int, fields: Fields) -> int:
    atom = CAPACITY + atoms
    scratch.parents[np.uint64(atom)] = atom
    for field in range(len(fields)):
        scratch.totals[np.uint64(atom * len(fields) + field)] = 0
    _join(scratch, core, atom, wide(2 * NO_HOOK), fields)
    return atoms + 1


@inner
def merge(scratch: Scratch, rule: Rule, entries: np.ndarray, alone: bool, fields: Fields) -> tuple[int, int]:
    """Run the merge order, and count the atoms. By size, also count the edges for the host, put first in `entries`."""
    parents = scratch.parents
    totals = scratch.totals
    width = len(fields)
    for field in range(width):
        totals[NOBODY * width + field] = 0
    unchecked = rule.always if rule.always >= FEW_ALWAYS else -1
    atoms = wide(0)
    listed = wide(0)
    lost = wide(NOBODY)
    kept = wide(NOBODY)
    hook = wide(0)
    for i in range(len(entries)):
        entry = wide(entries[i])
        # A processor holds these loads back until it knows where all earlier stores go. So each join is stored late.
        a, b = _find(parents, entry >> 2), _find(parents, (entry >> 2) + scratch.offsets[entry & 3])
        _join(scratch, lost, kept, hook, fields)
        a, b = choose(a == lost, kept, a), choose(b == lost, kept, b)
        if (entry & 3 ^ LEAVES) | (a & CAPACITY) == 0:  # it leaves the tile, and not from an atom
            atoms = _new_atom(scratch, a, atoms, fields)
            lost = wide(NOBODY)
            continue
        # An atom stays, or else the lower number. Choosing by size would make each edge wait for the last one's sums.
        second = a ^ CAPACITY < b ^ CAPACITY  # flipping that bit ranks atoms before pixels
        lost = choose(second, b, a)
        kept = choose(second, a, b)
        hook = 2 * entry + second
        # Nothing joins if both are atoms, or if they are one region already.
        lost = choose(lost & CAPACITY != 0, NOBODY, choose(a == b, NOBODY, lost))
        # The size that the test goes by. An atom's is unknown here, so adding CAPACITY keeps it from being the lesser.
        size = min(totals[np.uint64(lost * width)], totals[np.uint64(kept * width)] + (kept & CAPACITY))
        unsure = size > unchecked and not _likely(scratch, lost, kept, size, fields)
        if unsure and (kept >= CAPACITY or not passes(rule, totals, lost * width, totals, kept * width, fields)):
            if not alone:
                atoms = _new_atom(scratch, lost, atoms, fields)
                atoms = _new_atom(scratch, kept, atoms, fields) if kept < CAPACITY else atoms
            lost = wide(NOBODY)
        if width == 1:
            hook = choose(totals[np.uint64(kept)] > rule.always, 2 * UNLISTED, hook)
            if (lost == NOBODY) & (a != b) & (min(totals[np.uint64(a)], totals[np.uint64(b)]) <= rule.always):
                entries[np.uint64(listed)] = entry
                listed += 1
    _join(scratch, lost, kept, hook, fields)
    return atoms, listed


@inner
def tabulate_allowances(scratch: Scratch, rule: Rule) -> None:
    """For each size, the squared gap that lets a region join another for certain, or an atom as a guess."""
    for size in range(LARGEST_PIECE + 2):
        if size <= min(rule.always, LARGEST_PIECE):
            certain = guessed = INTENSITIES**2.0
        elif size > LARGEST_PIECE or rule.kind == BY_SIZE:
            certain = guessed = -1.0
        else:
            certain = (rough_bound(rule, size) * CELL_SLACK) ** 2
            guessed = certain * min(GUESS_SHARE**2, LARGE_GUESS_SHARE**2 / size)
        scratch.allowances[2 * size], scratch.allowances[2 * size + 1] = certain, guessed


@inline
def _likely(scratch: Scratch, lost: int, kept: int, size: int, fields: Fields) -> bool:
    allowance = scratch.allowances[np.uint64(2 * min(size, LARGEST_PIECE + 1) + (kept >= CAPACITY))]
    return within(allowance, scratch.totals, lost * len(fields), scratch.totals, kept * len(fields), fields)


@inner
def find_nodes(scratch: Scratch, keep: np.ndarray, pixels: int, atoms: int, fields: Fields) -> tuple[int, int]:
    """Fill `owners` and `firsts`, and count the nodes and the atoms. Each region that joined an atom is a node."""
    links = scratch.links
    owners = scratch.owners
    count = 1
    for pixel in range(pixels):
        if links[pixel] == pixel:  # nothing else ever reached it
            if len(keep) and not keep[scratch.places[pixel]]:
                owners[pixel] = 0
                continue
            atoms = _new_atom(scratch, pixel, atoms, fields)
        link = wide(links[pixel])
        owners[pixel] = choose(link >= CAPACITY, count << 16 | link, owners[np.uint64(link & (CAPACITY - 1))])
        scratch.firsts[np.uint64(count)] = pixel
        count += link >= CAPACITY
    return count - 1, atoms
