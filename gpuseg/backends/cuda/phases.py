"""The GPU's phases of merging: Borůvka rounds contract the picture, and a kernel paints it."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuseg.backends.cuda import runtime
from gpuseg.backends.cuda.rounds import Forest
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.sorting import BINS, EdgeSort
from gpuseg.backends.cuda.transfers import Parcel, fetch, to_device
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array
from gpuseg.runtime.stages import stage
from gpuseg.sequential.contraction import NO_HALO, NO_LISTS, WEIGHTS, Contraction, Halo, Lists, Maps, Walked, steps_of
from gpuseg.sequential.numbering import NO_PIXEL, rank_regions
from gpuseg.sequential.rule import BY_SIZE, Rule

ROUNDS = 6


class Canvas(NamedTuple):
    nodes: Array
    node_atoms: Array


def contract(
    intensities: Intensities, edges: Array, rule: Rule, zero_merges: bool, halo: Halo = NO_HALO
) -> Contraction:
    shape = intensities.values.shape[:3]
    canvas = nodes, node_atoms = Canvas(cupy.empty(shape, np.int32), cupy.empty(shape, np.uint32).ravel())
    # Each round at least doubles every small component, so by size the rounds leave the host nothing.
    rounds = max(rule.always, 1).bit_length() if rule.kind == BY_SIZE else ROUNDS
    with runtime.stream_slot() as slot, stage("contraction"):
        forest = Forest(slot, intensities, edges, rule, zero_merges, halo, rounds, nodes, node_atoms)
        marked = edges
        if rule.kind == BY_SIZE:
            _, node_count, atoms = forest.counts()
            cores = np.zeros((atoms, 1), np.uint32)
            lists = NO_LISTS
        else:
            node_count, cores, lists = _list(forest, marked, shape)
        del forest  # its memory belongs to the slot

    def fetch_maps() -> Maps:
        with stage("lists"):
            return Maps(*fetch(marked, nodes.ravel(), node_atoms[:node_count]))

    return Contraction(steps_of(shape), cores, lists, fetch_maps, canvas)


def paint(canvas: Canvas, walked: Walked) -> tuple[Array, int]:
    """It waits for the regions' first pixels."""
    nodes, node_atoms = canvas
    regions, moves = walked
    launch = kernels("labels").launch
    if len(moves):
        launch("reassign", len(moves), node_atoms, to_device(moves), len(moves))
    # One upload brings the empty table of first pixels, and after it the regions.
    both = np.full(2 * len(regions), NO_PIXEL, np.uint32)
    both[len(regions) :] = regions
    uploaded = to_device(both)
    firsts = uploaded[: len(regions)]
    launch("first_pixels", nodes.size, nodes, node_atoms, uploaded[len(regions) :], firsts, nodes.size, nodes.shape[2])
    atom_labels, count = rank_regions(regions, fetch(firsts)[0])
    launch("paint", nodes.size, nodes, node_atoms, to_device(atom_labels), nodes.size)
    labels = nodes
    return labels, count


def borders(labels: Array, edges: Array, small: np.ndarray) -> np.ndarray:
    """On the host and in merge order, the two labels of each edge that leaves a region marked in `small`."""
    sort = EdgeSort(edges, labels, labels.shape, cupy.empty(BINS + 1, np.uint32), to_device(small))
    count = int(fetch(sort.starts)[0][BINS])
    ids = cupy.empty(count, np.uint32)
    pairs = cupy.empty(2 * count, np.int32)
    sort.place(ids, pairs)
    return fetch(pairs)[0].reshape(count, 2)


def _list(forest: Forest, marked: Array, shape: tuple[int, ...]) -> tuple[int, np.ndarray, Lists]:
    """The number of nodes and, on the host, the cores' totals and the lists."""
    with stage("sort"):
        sort = EdgeSort(marked, forest.atoms, shape, forest.summary)
        offsets, nodes, atoms = forest.counts()
        between = int(offsets[WEIGHTS])
        pieces = int(offsets[BINS] - offsets[WEIGHTS])
        width = forest.channels + 1
        parcel = Parcel(
            (atoms * width, forest.sum),
            (between + pieces, np.uint32),
            (2 * between, np.uint32),
            (pieces, np.uint32),
            (pieces * width, np.uint16),
        )
        cores, ids, pairs, piece_atoms, piece_totals = parcel.on_device()
        sort.place(ids, pairs)
        forest.describe(ids[between:], piece_atoms, piece_totals, cores)
    with stage("lists"):
        cores, ids, pairs, piece_atoms, piece_totals = parcel.fetch()
    starts = np.array([offsets[: WEIGHTS + 1], offsets[WEIGHTS:] - between])
    return (
        nodes,
        cores.reshape(atoms, width),
        Lists(starts, ids[:between], pairs, ids[between:], piece_atoms, piece_totals),
    )
