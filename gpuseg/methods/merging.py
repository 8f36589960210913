"""Statistical region merging of one picture in memory, which gives `srm` its regions and hierarchies their basins."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.gradient_weights import USUAL_BLUR, GradientWeights
from gpuseg.data.intensities import Intensities
from gpuseg.data.numbers import as_number
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.inputs.settings.noise import MOST_AUTOMATIC_BLUR
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import Rule, size_rule, statistical_rule
from gpuseg.sequential.walk import walk
from gpuseg.typing import Order, RuleName

RULES = get_args(RuleName)
ORDERS = get_args(Order)
MOST_BLUR = 16  # passes


@dataclass(frozen=True)
class Options:
    """The options of `srm`, checked. `order` is never "auto" afterwards, so it outlasts the choice of Q.

    `blur` stays "auto" only while it waits to be chosen with Q.
    """

    q: float | Literal["auto"] = "auto"
    delta: int = 0
    rule: str = "psis"
    min_size: int = 0
    occlusion: bool = False
    order: Order = "auto"
    blur: int | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        automatic = isinstance(self.q, str) and self.q == "auto"
        if not automatic and not as_number(self.q) > 0:
            raise InputError(f"q must be a positive number or 'auto', not {self.q!r}")
        for name, value in (("delta", self.delta), ("min_size", self.min_size)):
            if not _is_whole(value) or value < 0:
                raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}")
        if not isinstance(self.rule, str) or self.rule not in RULES:
            raise InputError(f"rule must be 'psis' or 'srm', not {self.rule!r}")
        if getattr(self.occlusion, "ndim", 0) or self.occlusion not in (True, False):
            raise InputError(f"occlusion must be True or False, not {self.occlusion!r}")
        if not isinstance(self.order, str) or self.order not in ORDERS:
            raise InputError(f"order must be 'auto', 'difference' or 'gradient', not {self.order!r}")
        blur_given = not (isinstance(self.blur, str) and self.blur == "auto")
        if blur_given and not (_is_whole(self.blur) and 0 <= int(self.blur) <= MOST_BLUR):
            raise InputError(f"blur must be 'auto' or a whole number from 0 to {MOST_BLUR}, not {self.blur!r}")
        if self.order == "auto":
            gradient = blur_given or (automatic and self.delta == 0)
            object.__setattr__(self, "order", "gradient" if gradient else "difference")
        if blur_given or not (automatic and self.order == "gradient"):
            object.__setattr__(self, "blur", int(self.blur) if blur_given else USUAL_BLUR)

    def with_choices(self, chosen: Mapping[str, Any]) -> "Options":
        """With the `q` that was chosen for the picture, and the `blur` too unless one was given."""
        return replace(self, q=chosen["q"], blur=chosen.get("blur", "auto") if self.blur == "auto" else self.blur)

    @property
    def reported(self) -> dict[str, Any]:
        """Those that can be automatic, for a report."""
        return {"q": self.q, "order": self.order} | ({"blur": self.blur} if self.order == "gradient" else {})

    @property
    def passes(self) -> int:
        """Of the blur, or the most that may yet be chosen."""
        return MOST_AUTOMATIC_BLUR if self.blur == "auto" else self.blur

    @property
    def reach(self) -> int:
        """How far beyond an edge's two pixels the picture can change its weight, along the axis of the edge."""
        return int(self.delta) + self.passes * (self.order == "gradient")

    @property
    def zero_merges(self) -> bool:
        """Whether an edge of weight 0 joins equal pixels. In noise that needs more blur, they are equal by chance."""
        return self.passes <= USUAL_BLUR if self.order == "gradient" else self.delta == 0


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def rule_for(options: Options, pixels: int, channels: int) -> Rule:
    return statistical_rule(options.rule, float(options.q), max(pixels, 1), channels)


def edge_map(intensities: Intensities, options: Options, backend: Backend) -> Array:
    """The weights by which `srm` orders the edges."""
    delta = min(int(options.delta), sum(intensities.values.shape[:3]))
    if options.order == "difference":
        return backend.edges.edge_map(intensities, delta)
    compared = replace(intensities, values=backend.edges.averages(intensities, delta)) if delta else intensities
    weights = GradientWeights((options.passes,) * 3, keeps_zeros=options.zero_merges)
    return backend.gradient_weights.reweighed(backend.edges.edge_map(intensities, 0), compared, weights, None)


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
        totals = totals_of(1 + rule.channels * options.occlusion)
        smallest = min(int(options.min_size), 1 << 62)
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
