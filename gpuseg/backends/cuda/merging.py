"""Region merging on the GPU: rounds of contraction, then the shared sequential finish."""

import cupy
import numpy as np

from gpuseg.backends.cuda import runtime
from gpuseg.backends.cuda.edges import edge_map
from gpuseg.backends.cuda.rounds import Forest
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.sorting import BINS, EdgeSort
from gpuseg.backends.cuda.transfers import Parcel, fetch, to_device
from gpuseg.levels import Levels
from gpuseg.picture import Array
from gpuseg.sequential.contraction import WEIGHTS, Contraction, Lists, Maps, steps_of
from gpuseg.sequential.numbering import NO_PIXEL, rank_regions
from gpuseg.sequential.replay import replay
from gpuseg.sequential.rule import Rule, size_rule
from gpuseg.stages import stage

ROUNDS = 6


def merge(levels: Levels, edges: Array, rule: Rule, zero_merges: bool) -> tuple[Array, int]:
    """The labels after one sweep of `rule` over the merge order, and how many there are."""
    shape = levels.values.shape[:3]
    nodes, node_atoms = cupy.empty(shape, np.int32), cupy.empty(shape, np.uint32).ravel()
    with runtime.lane() as lane, stage("contraction"):
        node_count, cores, lists = _list(
            Forest(lane, levels, edges, rule, zero_merges, ROUNDS, nodes, node_atoms), edges, shape
        )

    def fetch_maps() -> Maps:
        with stage("lists"):
            return Maps(*fetch(edges, nodes.ravel(), node_atoms[:node_count]))

    roots, moves = replay(Contraction(steps_of(shape), cores, lists, fetch_maps), rule)
    with stage("labels"):
        if len(moves):
            kernels("labels").launch("reassign", len(moves), node_atoms, to_device(moves), len(moves))
        return _paint(nodes, node_atoms, roots)


def basins(levels: Levels, size: int) -> tuple[Array, int]:
    """Merge from single pixels, in the order of the Δ = 1 averages, wherever a region is smaller than `size`."""
    edges = edge_map(levels, 1)
    size, shape = min(size, edges.size), levels.values.shape[:3]
    nodes, node_atoms = cupy.empty(shape, np.int32), cupy.empty(shape, np.uint32)
    rounds = max(size - 1, 1).bit_length()  # each at least doubles every small component
    with runtime.lane() as lane, stage("contraction"):
        *_, atoms = Forest(lane, levels, edges, size_rule(size), False, rounds, nodes, node_atoms).counts()
    with stage("labels"):
        return _paint(nodes, node_atoms, np.arange(atoms, dtype=np.uint32))


def relabel(labels: Array, table: np.ndarray) -> Array:
    """Replace each label by its entry in the host's `table`, in place."""
    kernels("labels").launch("relabel", labels.size, labels, to_device(table), labels.size)
    return labels


def borders(labels: Array, edges: Array, small: np.ndarray) -> np.ndarray:
    """On the host and in merge order, the two labels of each edge that leaves a region marked in `small`."""
    sort = EdgeSort(edges, labels, labels.shape, cupy.empty(BINS + 1, np.uint32), to_device(small))
    count = int(fetch(sort.starts)[0][BINS])
    ids, pairs = cupy.empty(count, np.uint32), cupy.empty(2 * count, np.int32)
    sort.place(ids, pairs)
    return fetch(pairs)[0].reshape(count, 2)


def _list(forest: Forest, edges: Array, shape: tuple[int, ...]) -> tuple[int, np.ndarray, Lists]:
    """The number of nodes and, on the host, the cores' totals and the lists."""
    with stage("sort"):
        sort = EdgeSort(edges, forest.atoms, shape, forest.summary)
        offsets, nodes, atoms = forest.counts()
        between, pieces, width = int(offsets[WEIGHTS]), int(offsets[BINS] - offsets[WEIGHTS]), forest.channels + 1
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


def _paint(nodes: Array, node_atoms: Array, roots: np.ndarray) -> tuple[Array, int]:
    """Turn `nodes` into labels in place. It waits for the regions' first pixels."""
    launch, both = kernels("labels").launch, np.full(2 * len(roots), NO_PIXEL, np.uint32)
    both[len(roots) :] = roots
    uploaded = to_device(both)
    firsts = uploaded[: len(roots)]
    launch("first_pixels", nodes.size, nodes, node_atoms, uploaded[len(roots) :], firsts, nodes.size, nodes.shape[2])
    atom_labels, count = rank_regions(roots, fetch(firsts)[0])
    launch("paint", nodes.size, nodes, node_atoms, to_device(atom_labels), nodes.size)
    return nodes, count
