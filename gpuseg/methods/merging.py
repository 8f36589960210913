"""The steps of region merging. A sweep of a rule over the merge order has three phases: contract, walk, paint."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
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
from gpuseg.typing import Order, RuleName

RULES = get_args(RuleName)
ORDERS = get_args(Order)
BLURS = 1  # passes along each axis, which make about σ = 0.7; a second costs small objects their shape


@dataclass(frozen=True)
class Options:
    """The options of `srm`, checked. `order` is never "auto" afterwards, so it outlasts the choice of Q."""

    q: float | Literal["auto"] = "auto"
    delta: int = 0
    rule: str = "psis"
    min_size: int = 0
    occlusion: bool = False
    order: Order = "auto"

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
        if not isinstance(self.order, str) or self.order not in ORDERS:
            raise InputError(f"order must be 'auto', 'difference' or 'gradient', not {self.order!r}")
        if self.order == "auto":
            object.__setattr__(self, "order", "gradient" if automatic and self.delta == 0 else "difference")

    @property
    def reach(self) -> int:
        """How far beyond an edge's two pixels the picture can change its weight, along the axis of the edge."""
        return int(self.delta) + BLURS * (self.order == "gradient")

    @property
    def zero_merges(self) -> bool:
        """Whether an edge of weight 0 joins equal pixels."""
        return self.order == "gradient" or self.delta == 0


def rule_for(options: Options, q: float, pixels: int, channels: int) -> Rule:
    return statistical_rule(options.rule, float(q), max(pixels, 1), channels)


def edge_map(intensities: Intensities, options: Options, backend: Backend) -> Array:
    """The weights by which `srm` orders the edges."""
    delta = min(int(options.delta), sum(intensities.values.shape[:3]))
    if options.order == "difference":
        return backend.edges.edge_map(intensities, delta)
    guide = replace(intensities, values=backend.edges.averages(intensities, delta)) if delta else intensities
    weights = GradientWeights((BLURS, BLURS, BLURS), keeps_zeros=True)
    return backend.gradient_weights.reweighed(backend.edges.edge_map(intensities, 0), guide, weights, None)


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


def basins(intensities: Intensities, edges: Array, size: int, backend: Backend) -> tuple[Array, int]:
    """Merge from single pixels, in the order of the weights in `edges`, wherever a region is smaller than `size`."""
    pixels = intensities.values.size // intensities.values.shape[-1]
    labels, count = merge(intensities, edges, size_rule(min(int(size), pixels)), False, backend)
    return labels, int(count)
