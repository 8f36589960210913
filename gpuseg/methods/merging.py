"""The steps of region merging. A sweep of a rule over the merge order has three phases: contract, walk, paint."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.gradient_weights import GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.numbers import as_number
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import Rule, size_rule, statistical_rule
from gpuseg.sequential.walk import walk
from gpuseg.typing import RuleName

RULES = get_args(RuleName)


@dataclass(frozen=True)
class Options:
    q: float | Literal["auto"] = "auto"
    delta: int = 0
    rule: str = "psis"
    min_size: int = 0
    occlusion: bool = False

    def __post_init__(self) -> None:
        automatic = isinstance(self.q, str) and self.q == "auto"
        if not automatic and not as_number(self.q) > 0:
            raise InputError(f"q must be a positive number or 'auto', not {self.q!r}")
        for name, value in (("delta", self.delta), ("min_size", self.min_size)):
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
                raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}")
        if not isinstance(self.rule, str) or self.rule not in RULES:
            raise InputError(f"rule must be 'psis' or 'srm', not {self.rule!r}")
        if getattr(self.occlusion, "ndim", 0) or self.occlusion not in (True, False):
            raise InputError(f"occlusion must be True or False, not {self.occlusion!r}")


def rule_for(options: Options, q: float, pixels: int, channels: int) -> Rule:
    return statistical_rule(options.rule, float(q), max(pixels, 1), channels)


def edge_map(intensities: Intensities, delta: int, backend: Backend) -> Array:
    return backend.edges.edge_map(intensities, min(int(delta), sum(intensities.values.shape[:3])))


def gradient_edge_map(
    intensities: Intensities, weights: GradientWeights, backend: Backend, ridges: Array | None = None
) -> Array:
    """Every edge weighed by the gradient at its midpoint, or by `ridges` where those are stronger."""
    return backend.gradient_weights.reweighed(backend.edges.edge_map(intensities, 0), intensities, weights, ridges)


def merge(intensities: Intensities, edges: Array, rule: Rule, zero_merges: bool, backend: Backend) -> tuple[Array, int]:
    """The labels, and how many there are. `zero_merges` says that an edge of weight 0 joins equal pixels."""
    contraction = backend.phases.contract(intensities, edges, rule, zero_merges)
    walked = walk(contraction, rule)
    canvas = contraction.canvas
    del contraction  # the lists are large
    with stage("labels"):
        return backend.phases.paint(canvas, walked)


def clean_up(
    totals_of: Callable[[int], np.ndarray],
    borders_of: Callable[[np.ndarray], Iterable[np.ndarray]],
    options: Options,
    rule: Rule,
) -> np.ndarray | None:
    """Each label's label after `min_size` and `occlusion`, or None if neither is asked for.

    `totals_of(width)` gives the first totals of labels 0 to N. `borders_of(small)` gives, in parts and in merge order,
    the two labels of each edge that leaves a region marked in `small`.
    """
    if options.min_size < 2 and not options.occlusion:
        return None
    from gpuseg.sequential.cleanup import absorb_small

    with stage("min_size" if options.min_size > 1 else "occlusion"):
        totals, smallest = totals_of(1 + rule.channels * options.occlusion), min(int(options.min_size), 1 << 62)
        table, kept = absorb_small(totals, borders_of(totals[:, 0] < smallest) if smallest > 1 else (), smallest)
    if options.occlusion and table.max() > 1:
        from gpuseg.sequential.occlusion import merge_occluded

        with stage("occlusion"):
            table = merge_occluded(totals[kept][1:], rule)[table]
    return table


def basins(intensities: Intensities, size: int, backend: Backend) -> tuple[Array, int]:
    """Merge from single pixels, in the order of the Δ = 1 averages, wherever a region is smaller than `size`."""
    pixels = intensities.values.size // intensities.values.shape[-1]
    return merge(intensities, backend.edges.edge_map(intensities, 1), size_rule(min(size, pixels)), False, backend)
