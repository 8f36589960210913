"""Region merging on the GPU: rounds of contraction, then the shared sequential finish."""

import cupy
import numpy as np

from gpuseg.backends.cuda.edges import edge_map
from gpuseg.backends.cuda.rounds import Forest
from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.sorting import sort_edges
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.levels import Levels
from gpuseg.picture import Array
from gpuseg.sequential.contraction import Contraction, Lists, Maps, steps_of
from gpuseg.sequential.numbering import NO_PIXEL, rank_regions
from gpuseg.sequential.replay import replay
from gpuseg.sequential.rule import Rule, size_rule
from gpuseg.stages import stage

ROUNDS = 7


def merge(levels: Levels, edges: Array, rule: Rule, zero_merges: bool) -> tuple[Array, int]:
    """The labels after one sweep of `rule` over the merge order, and how many there are."""
    shape = levels.values.shape[:3]
    with stage("contraction"):
        forest = Forest(levels, edges, rule, zero_merges)
        forest.contract(ROUNDS)
    with stage("sort"):
        starts, ids, pairs = sort_edges(edges, forest.atoms, shape)
        between, (node_count, atom_count) = int(starts[0, -1]), forest.sizes.get().tolist()
        described = forest.describe(ids[between:], atom_count)
    nodes, node_atoms = forest.nodes, forest.node_atoms[:node_count]
    with stage("lists"):
        ids, pairs, cores, *pieces = fetch(ids, pairs, *described)
    del forest, described

    def fetch_maps() -> Maps:
        with stage("lists"):
            return Maps(*fetch(edges, nodes, node_atoms))

    lists = Lists(starts, ids[:between], pairs, ids[between:], *pieces)
    roots, repaired = replay(Contraction(steps_of(shape), cores, lists, fetch_maps), rule)
    with stage("labels"):
        return _paint(nodes.reshape(shape), node_atoms if repaired is None else to_device(repaired), roots)


def basins(levels: Levels, size: int) -> tuple[Array, int]:
    """Merge from single pixels, in the order of the Δ = 1 averages, wherever a region is smaller than `size`."""
    edges = edge_map(levels, 1)
    with stage("contraction"):
        size = min(size, edges.size)
        forest = Forest(levels, edges, size_rule(size), False)
        forest.contract(max(size - 1, 1).bit_length())
    with stage("labels"):
        atoms = np.arange(forest.sizes.get()[1], dtype=np.uint32)
        return _paint(forest.nodes.reshape(levels.values.shape[:3]), forest.node_atoms, atoms)


def relabel(labels: Array, table: np.ndarray) -> Array:
    """Replace each label by its entry in the host's `table`, in place."""
    kernels("labels").launch("relabel", labels.size, labels, to_device(table), labels.size)
    return labels


def borders(labels: Array, edges: Array, small: np.ndarray) -> np.ndarray:
    """On the host and in merge order, the two labels of each edge that leaves a region marked in `small`."""
    return fetch(sort_edges(edges, labels, labels.shape, to_device(small)).pairs)[0].view(np.int32).reshape(-1, 2)


def _paint(nodes: Array, node_atoms: Array, roots: np.ndarray) -> tuple[Array, int]:
    """Turn `nodes` into labels in place. It waits for the regions' first pixels."""
    launch, firsts = kernels("labels").launch, cupy.full(len(roots), NO_PIXEL, np.uint32)
    launch("first_pixels", nodes.size, nodes, node_atoms, to_device(roots), firsts, nodes.size, nodes.shape[2])
    atom_labels, count = rank_regions(roots, fetch(firsts)[0])
    launch("paint", nodes.size, nodes, node_atoms, to_device(atom_labels), nodes.size)
    return nodes, count
