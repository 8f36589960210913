"""The CPU's phases of merging: tiles contract the picture, and a table paints it."""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends.cpu.painting import look_up
from gpuseg.backends.cpu.tiles import Tables, contract_tiles
from gpuseg.data.tones import Tones
from gpuseg.runtime import threads
from gpuseg.runtime.jit import inline, jit, prefetch, wide
from gpuseg.runtime.simd import lanes_for, lowest_bit, marked_bits
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import (
    BETWEEN_ATOMS,
    HOOK,
    HOOK_FROM_SECOND,
    MISSING,
    NO_HALO,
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
from gpuseg.sequential.rule import Rule

BLOCK_EDGES, SPAN_EDGES = 1 << 12, 1 << 18


class Canvas(NamedTuple):
    nodes: np.ndarray
    tables: Tables


def contract(tones: Tones, edges: np.ndarray, rule: Rule, zero_merges: bool, halo: Halo = NO_HALO) -> Contraction:
    shape, steps = tones.values.shape[:3], steps_of(tones.values.shape)
    with stage("contraction"):
        nodes, tables = contract_tiles(tones, edges, rule, zero_merges, halo)
    marked = edges
    with stage("sort"):
        lists = _list(marked, steps, nodes, tables, rule.channels)
    maps = Maps(marked, nodes, tables.node_atoms)
    return Contraction(steps, tables.cores, lists, lambda: maps, Canvas(nodes.reshape(shape), tables))


def paint(canvas: Canvas, walked: Walked) -> tuple[np.ndarray, int]:
    nodes, tables = canvas
    tables.node_atoms[walked.moves[:, 0]] = walked.moves[:, 1]
    atom_labels, count = rank_regions(
        walked.regions, _first_pixels(walked.regions, tables.node_atoms, tables.node_firsts)
    )
    return look_up(nodes, _node_labels(atom_labels, tables.node_atoms), in_place=True, lowest=-1), count


def borders(labels: np.ndarray, edges: np.ndarray, small: np.ndarray) -> np.ndarray:
    return weighed_borders(labels, edges, small, range(labels.size))[:, :2]


def weighed_borders(labels: np.ndarray, edges: np.ndarray, small: np.ndarray, own: range) -> np.ndarray:
    """As `borders`, for the edges that start at these pixels, with their weights in a third column."""
    pixels, steps = labels.ravel(), steps_of(labels.shape)

    def part(start: int, stop: int) -> np.ndarray:
        return _borders(pixels, edges, steps, small, own.start + start, own.start + stop)

    found = np.concatenate(threads.split(part, len(own), len(own)))
    return found[np.argsort(found[:, 2].astype(np.uint8), kind="stable")]


def _list(marked: np.ndarray, steps: tuple, nodes: np.ndarray, tables: Tables, channels: int) -> Lists:
    """Sort the marked edges by weight. They already lie in order of id."""
    spans = threads.spans(len(marked), len(marked) // SPAN_EDGES)
    counts = np.zeros((len(spans), 2, WEIGHTS), np.int64)
    threads.deal(lambda span: _count(marked, counts[span], *spans[span]), len(spans), len(nodes))
    starts = _to_places(counts)
    between, pieces = starts[:, -1].tolist()
    lists = Lists(
        starts,
        edge_ids=np.empty(between, np.uint32),
        edge_atoms=np.empty(2 * between, np.uint32),
        piece_ids=np.empty(pieces, np.uint32),
        piece_atoms=np.empty(pieces, np.uint32),
        piece_totals=np.empty(pieces * (channels + 1), np.uint16),
    )
    source = marked, steps, nodes, tables, lists, lanes_for(channels)
    threads.deal(lambda span: _scatter(*source, counts[span], *spans[span]), len(spans), len(nodes))
    return lists


@jit
def _count(marked: np.ndarray, counts: np.ndarray, start: int, stop: int) -> None:
    found, flat_counts = np.empty(BLOCK_EDGES + 1, np.uint32), counts.ravel()
    for first in range(start, stop, BLOCK_EDGES):
        for i in range(_find_marks(marked, first, min(first + BLOCK_EDGES, stop), wide(BETWEEN_ATOMS | HOOK), found)):
            edge = marked[found[i]]
            flat_counts[np.uint64(edge % WEIGHTS + (edge & HOOK != 0) * WEIGHTS)] += 1


@jit
def _to_places(counts: np.ndarray) -> np.ndarray:
    """Turn each span's counts into its places in the two lists, and return where each weight starts."""
    starts = np.empty((2, WEIGHTS + 1), np.int64)
    for kind in range(2):
        total = 0
        for weight in range(WEIGHTS):
            starts[kind, weight] = total
            for span in range(len(counts)):
                counts[span, kind, weight], total = total, total + counts[span, kind, weight]
        starts[kind, WEIGHTS] = total
    return starts


@inline
def _find_marks(marked: np.ndarray, start: int, stop: int, mark: int, found: np.ndarray) -> int:
    count = 0
    whole = start + (stop - start) // 64 * 64
    for first in range(start, whole, 64):
        bits = marked_bits(marked, first, mark)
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
    steps: tuple,
    nodes: np.ndarray,
    tables: Tables,
    lists: Lists,
    lanes: Any,
    places: np.ndarray,
    start: int,
    stop: int,
) -> None:
    found, width, dims = np.empty(BLOCK_EDGES + 1, np.uint32), len(lanes), len(steps)
    offsets, ends = np.array(steps, np.uint32), np.empty(2 * BLOCK_EDGES, np.uint32)
    edge_places, piece_places = places[0], places[1]
    # Loads come first, in loops of their own, so that their cache misses overlap and wait for no store.
    for first in range(start, stop, BLOCK_EDGES):
        last = min(first + BLOCK_EDGES, stop)
        count = _find_marks(marked, first, last, wide(BETWEEN_ATOMS), found)
        for i in range(count):
            pixel = found[i] // dims
            ends[2 * i] = tables.node_atoms[np.uint32(nodes[pixel])]
            ends[2 * i + 1] = tables.node_atoms[np.uint32(nodes[pixel + offsets[found[i] % dims]])]
        for i in range(count):
            weight = marked[found[i]] % WEIGHTS
            place = np.uint32(edge_places[weight])
            edge_places[weight] = place + 1
            lists.edge_ids[place] = found[i]
            lists.edge_atoms[2 * place], lists.edge_atoms[2 * place + 1] = ends[2 * i], ends[2 * i + 1]

        count = _find_marks(marked, first, last, wide(HOOK), found)
        for i in range(count):
            second = (marked[found[i]] & HOOK_FROM_SECOND) != 0
            node = np.uint32(nodes[found[i] // dims + second * offsets[found[i] % dims]])
            ends[2 * i], ends[2 * i + 1] = node, tables.node_atoms[node] + second * SECOND_END
            prefetch(tables.node_totals, node * width)
        for i in range(count):
            weight = marked[found[i]] % WEIGHTS
            place = np.uint32(piece_places[weight])
            piece_places[weight] = place + 1
            lists.piece_ids[place], lists.piece_atoms[place] = found[i], ends[2 * i + 1]
            for lane in range(width):
                lists.piece_totals[place * width + lane] = tables.node_totals[ends[2 * i], lane]


@jit
def _first_pixels(regions: np.ndarray, node_atoms: np.ndarray, node_firsts: np.ndarray) -> np.ndarray:
    firsts = np.full(len(regions), NO_PIXEL, np.uint32)
    for node in range(len(node_atoms)):
        region = regions[node_atoms[node]]
        if node_firsts[node] < firsts[region]:
            firsts[region] = node_firsts[node]
    return firsts


@jit
def _node_labels(atom_labels: np.ndarray, node_atoms: np.ndarray) -> np.ndarray:
    """Each node's label, after a 0 for masked pixels."""
    table = np.zeros(len(node_atoms) + 1, np.int32)
    for node in range(len(node_atoms)):
        table[node + 1] = atom_labels[node_atoms[node]]
    return table


@jit
def _borders(
    labels: np.ndarray, edges: np.ndarray, steps: tuple, small: np.ndarray, start: int, stop: int
) -> np.ndarray:
    found, count = np.empty((BLOCK_EDGES, 3), np.int32), 0
    for first in range(start, stop, 64):
        last, mixed = min(first + 64, stop), 0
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
                        found[count, 0], found[count, 1], found[count, 2] = a, b, edge & (WEIGHTS - 1)
                        count += 1
    return found[:count]
