"""The CPU's phases of merging: tiles contract the picture, and a table paints it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuseg.backends.cpu.tiles import NodeTables, contract_tiles, is_one_tile
from gpuseg.data.intensities import Intensities
from gpuseg.runtime import threads
from gpuseg.runtime.arrays import aligned
from gpuseg.runtime.jit import inline, jit, prefetch, tight, wide
from gpuseg.runtime.jit.signatures import Fields, Steps
from gpuseg.runtime.jit.simd import fields_for, lower_to, lowest_bit, marked_bits
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import (
    BETWEEN_ATOMS,
    HOOK,
    HOOK_FROM_SECOND,
    MISSING,
    NO_HALO,
    NO_LISTS,
    SECOND_END,
    WEIGHTS,
    Contraction,
    Halo,
    Lists,
    Maps,
    Walked,
    steps_of,
)
from gpuseg.sequential.numbering import NO_PIXEL, rank_regions
from gpuseg.sequential.rule import Rule, copy_totals

BLOCK_EDGES = 1 << 12
SPAN_EDGES = 1 << 18
SPANS_A_THREAD = 8


class Canvas(NamedTuple):
    nodes: np.ndarray
    tables: NodeTables


def contract(
    intensities: Intensities, edges: np.ndarray, rule: Rule, zero_merges: bool, halo: Halo = NO_HALO
) -> Contraction:
    with stage("contraction"):
        nodes, tables = contract_tiles(intensities, edges, rule, zero_merges, halo)
    canvas = Canvas(nodes.reshape(intensities.values.shape[:3]), tables)
    marked = edges
    steps = steps_of(intensities.values.shape)
    with stage("sort"):
        alone = is_one_tile(canvas.nodes.shape, halo)
        lists = NO_LISTS if alone else _list(marked, steps, nodes, tables, rule.channels)
    maps = Maps(marked, nodes, tables.node_atoms)
    return Contraction(steps, tables.cores, lists, lambda: maps, canvas)


def paint(canvas: Canvas, walked: Walked) -> tuple[np.ndarray, int]:
    nodes, tables = canvas
    if len(walked.moves):
        tables.node_atoms[walked.moves[:, 0]] = walked.moves[:, 1]
    firsts = np.empty(len(walked.regions), np.uint32)
    flat_nodes = nodes.ravel()
    firsts.fill(NO_PIXEL)
    regions = walked.regions
    node_atoms, node_firsts, *_ = tables
    work = nodes.size // 8
    threads.split(partial(_first_pixels, regions, node_atoms, node_firsts, firsts), len(node_atoms), work)
    atom_labels, count = rank_regions(regions, firsts)
    threads.split(partial(_paint, flat_nodes, node_atoms, atom_labels), nodes.size, work)
    labels = nodes
    return labels, count


def borders(labels: np.ndarray, edges: np.ndarray, small: np.ndarray) -> np.ndarray:
    return weighed_borders(labels, edges, small, range(labels.size))[:, :2]


def weighed_borders(labels: np.ndarray, edges: np.ndarray, small: np.ndarray, own: range) -> np.ndarray:
    """As `borders`, for the edges that start at these pixels, with their weights in a third column."""
    pixels = labels.ravel()
    steps = steps_of(labels.shape)

    def part(start: int, stop: int) -> np.ndarray:
        return _borders(pixels, edges, steps, small, own.start + start, own.start + stop)

    found = np.concatenate(threads.split(part, len(own), len(own)))
    return found[np.argsort(found[:, 2].astype(np.uint8), kind="stable")]


def _list(marked: np.ndarray, steps: tuple, nodes: np.ndarray, tables: NodeTables, channels: int) -> Lists:
    """Sort the marked edges by weight. They already lie in order of id."""
    spans = threads.spans(len(marked), min(len(marked) // SPAN_EDGES, SPANS_A_THREAD * threads.available(len(nodes))))
    counts = np.zeros((len(spans), 2, WEIGHTS), np.int64)
    threads.deal(lambda span: _count(marked, counts[span], *spans[span]), len(spans), len(nodes))
    starts = np.empty((2, WEIGHTS + 1), np.int64)
    _to_places(counts, starts)
    between, pieces = starts[:, -1].tolist()
    lists = Lists(
        starts,
        edge_ids=aligned(between, np.uint32),
        edge_atoms=aligned(2 * between, np.uint32),
        piece_ids=aligned(pieces, np.uint32),
        piece_atoms=aligned(pieces, np.uint32),
        piece_totals=aligned(pieces * (channels + 1), np.uint16),
    )
    source = marked, steps, nodes, tables, lists, fields_for(channels)
    threads.deal(lambda span: _scatter(*source, counts[span], *spans[span]), len(spans), len(nodes))
    return lists


@jit
def _count(marked: np.ndarray, counts: np.ndarray, start: int, stop: int) -> None:
    found = np.empty(BLOCK_EDGES + 1, np.uint32)
    flat_counts = counts.ravel()
    for first in range(start, stop, BLOCK_EDGES):
        for i in range(_find_marks(marked, first, min(first + BLOCK_EDGES, stop), wide(BETWEEN_ATOMS | HOOK), found)):
            edge = marked[found[i]]
            flat_counts[np.uint64(edge % WEIGHTS + (edge & HOOK != 0) * WEIGHTS)] += 1


@tight
def _to_places(counts: np.ndarray, starts: np.ndarray) -> None:
    """Turn each span's counts into its places in the two lists, and note where each weight starts."""
    for kind in range(2):
        total = 0
        for weight in range(WEIGHTS):
            starts[kind, weight] = total
            for span in range(len(counts)):
                counts[span, kind, weight], total = total, total + counts[span, kind, weight]
        starts[kind, WEIGHTS] = total


@inline
def _find_marks(marked: np.ndarray, start: int, stop: int, mark: int, found: np.ndarray) -> int:
    count = 0
    whole = start + (stop - start) // 64 * 64
    for first in range(start, whole, 64):
        bits = marked_bits(marked, first, mark)
        prefetch(marked, first + BLOCK_EDGES)
        prefetch(marked, first + BLOCK_EDGES + 32)
        while bits:
            for _ in range(8):  # in eights, since the end of a shorter loop is mostly mispredicted
                found[np.uint64(count)] = first + lowest_bit(bits)
                count += bits != 0
                bits &= bits - np.uint64(1)
    for edge in range(whole, stop):
        found[np.uint64(count)] = edge
        count += (marked[np.uint64(edge)] & mark) != 0
    return count


@jit
def _scatter(
    marked: np.ndarray,
    steps: Steps,
    nodes: np.ndarray,
    tables: NodeTables,
    lists: Lists,
    fields: Fields,
    places: np.ndarray,
    start: int,
    stop: int,
) -> None:
    found = np.empty(BLOCK_EDGES + 1, np.uint32)
    width = len(fields)
    dims = len(steps)
    offsets = np.empty(dims, np.uint32)
    ends = np.empty(2 * BLOCK_EDGES, np.uint32)
    for direction in range(dims):
        offsets[direction] = steps[direction]
    targets = np.empty(BLOCK_EDGES, np.uint32)
    # Loads come first, in loops of their own, so that their cache misses overlap and wait for no store.
    for first in range(start, stop, BLOCK_EDGES):
        last = min(first + BLOCK_EDGES, stop)
        count = _find_marks(marked, first, last, wide(BETWEEN_ATOMS), found)
        for i in range(count):
            pixel = np.uint32(found[i] // dims)
            other = pixel + offsets[np.uint32(found[i] % dims)]
            ends[2 * i], ends[2 * i + 1] = (
                tables.node_atoms[np.uint32(nodes[pixel])],
                tables.node_atoms[np.uint32(nodes[other])],
            )
            prefetch(nodes, other + BLOCK_EDGES // dims)
        _take_places(marked, found, count, places[0], targets)
        for i in range(count):
            place = targets[i]
            lists.edge_ids[place] = found[i]
            lists.edge_atoms[2 * place], lists.edge_atoms[2 * place + 1] = ends[2 * i], ends[2 * i + 1]
            prefetch(lists.edge_ids, place + 16)
            prefetch(lists.edge_atoms, 2 * place + 32)

        count = _find_marks(marked, first, last, wide(HOOK), found)
        for i in range(count):
            second = (marked[found[i]] & HOOK_FROM_SECOND) != 0
            node = np.uint32(nodes[found[i] // dims + second * offsets[found[i] % dims]])
            ends[2 * i], ends[2 * i + 1] = node, tables.node_atoms[node] + second * SECOND_END
            prefetch(tables.node_totals, (node + 64) * width)
            prefetch(tables.node_atoms, node + 96)
        _take_places(marked, found, count, places[1], targets)
        for i in range(count):
            place = targets[i]
            lists.piece_ids[place], lists.piece_atoms[place] = found[i], ends[2 * i + 1]
            copy_totals(lists.piece_totals, wide(place) * width, tables.node_totals, wide(ends[2 * i]) * width, fields)
            prefetch(lists.piece_ids, place + 16)
            prefetch(lists.piece_atoms, place + 16)
            prefetch(lists.piece_totals, (place + 16) * width)


@inline
def _take_places(marked: np.ndarray, found: np.ndarray, count: int, places: np.ndarray, targets: np.ndarray) -> None:
    for i in range(count):
        weight = np.uint8(marked[found[i]])
        targets[i] = places[weight]
        places[weight] += 1


@tight
def _first_pixels(
    regions: np.ndarray, node_atoms: np.ndarray, node_firsts: np.ndarray, firsts: np.ndarray, start: int, stop: int
) -> None:
    for node in range(np.uint64(start), np.uint64(stop)):
        region = regions[node_atoms[node]]
        if node_firsts[node] < firsts[region]:
            lower_to(firsts, region, node_firsts[node])


@tight
def _paint(nodes: np.ndarray, node_atoms: np.ndarray, atom_labels: np.ndarray, start: int, stop: int) -> None:
    """Replace each node by its label."""
    for pixel in range(np.uint64(start), np.uint64(stop)):
        nodes[pixel] = atom_labels[node_atoms[np.uint32(nodes[pixel])]] if nodes[pixel] >= 0 else 0


@jit
def _borders(
    labels: np.ndarray, edges: np.ndarray, steps: tuple, small: np.ndarray, start: int, stop: int
) -> np.ndarray:
    found = np.empty((BLOCK_EDGES, 3), np.int32)
    count = 0
    for first in range(start, stop, 64):
        last = min(first + 64, stop)
        mixed = 0
        for step in steps:
            here, there = labels[first:], labels[first + step : last + step]
            for i in range(len(there)):
                mixed |= here[i] ^ there[i]
        if not mixed:
            continue
        if count + 64 * len(steps) > len(found):
            found = np.concatenate((found, found))
        for pixel in range(first, last):
            for direction in range(len(steps)):
                edge = edges[pixel * len(steps) + direction]
                if not edge & MISSING:
                    a, b = labels[pixel], labels[pixel + steps[direction]]
                    if a != b and (small[a] or small[b]) and min(a, b):  # unpacked maps mark no masked edge
                        found[count, 0] = a
                        found[count, 1] = b
                        found[count, 2] = edge & (WEIGHTS - 1)
                        count += 1
    return found[:count]
