"""The options of `follow`, checked."""

from dataclasses import dataclass
from typing import Any

from gpuseg.methods.hierarchy.options import TreeOptions, check_level


@dataclass(frozen=True)
class FollowOptions:
    level: float
    tree: TreeOptions
    spacing: Any
    value_range: Any
    choice: str  # of back end
    as_runs: bool  # the results are `HostLabels`


def check_options(
    level: float, scale: float | None, basin: int | None = None, color_space: str = "ycbcr"
) -> TreeOptions:
    check_level(level)
    return TreeOptions(basin=basin, scale=scale, color_space=color_space)
