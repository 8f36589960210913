"""One sweep of a rule over the merge order, in three phases: contract, walk, paint."""

from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.tones import Tones
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import Rule, size_rule
from gpuseg.sequential.walk import walk


def merge(tones: Tones, edges: Array, rule: Rule, zero_merges: bool, backend: Backend) -> tuple[Array, int]:
    """The labels, and how many there are. `zero_merges` says that an edge of weight 0 joins equal pixels."""
    contraction = backend.phases.contract(tones, edges, rule, zero_merges)
    walked = walk(contraction, rule)
    canvas = contraction.canvas
    del contraction  # the lists are large
    with stage("labels"):
        return backend.phases.paint(canvas, walked)


def basins(tones: Tones, size: int, backend: Backend) -> tuple[Array, int]:
    """Merge from single pixels, in the order of the Δ = 1 averages, wherever a region is smaller than `size`."""
    pixels = tones.values.size // tones.values.shape[-1]
    return merge(tones, backend.edges.edge_map(tones, 1), size_rule(min(size, pixels)), False, backend)
