"""The options of `hierarchy` and of a cut, checked."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_args

from gpuseg.data.numbers import as_number
from gpuseg.errors import InputError
from gpuseg.typing import ColorSpace, Criterion, Model

CRITERIA = get_args(Criterion)
MODELS = get_args(Model)
COLOR_SPACES = get_args(ColorSpace)
MAX_BINS = 256
MAX_SCALE = MAX_COMPACTNESS = 10**6


@dataclass(frozen=True)
class TreeOptions:
    criterion: str = "contour"
    model: str = "iid"
    weighted: bool = True
    bins: int = 10
    alpha: float = 0.15
    basin: int | None = None
    color_space: str = "ycbcr"
    scale: float | None = None
    compactness: float = 1.0

    def __post_init__(self) -> None:
        for name, choices in (("criterion", CRITERIA), ("model", MODELS), ("color_space", COLOR_SPACES)):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
        if getattr(self.weighted, "ndim", 0) or self.weighted not in (True, False):
            raise InputError(f"weighted must be True or False, not {self.weighted!r}")
        check_whole("bins", self.bins, 2, MAX_BINS)
        if self.basin is not None:
            check_whole("basin", self.basin, 1)
        if self.scale is not None:
            if not 1 <= as_number(self.scale) <= MAX_SCALE:
                raise InputError(f"scale must be a number of pixels from 1 to {MAX_SCALE:,}, not {self.scale!r}")
            self.check_contour("scale")
        if not as_number(self.alpha) >= 0:
            raise InputError(f"alpha must be a number, 0 or more, not {self.alpha!r}")
        if not 0 <= as_number(self.compactness) <= MAX_COMPACTNESS:
            raise InputError(f"compactness must be a number from 0 to {MAX_COMPACTNESS:,}, not {self.compactness!r}")
        if self.compactness != 1 and self.criterion != "ward":
            raise InputError(f"compactness applies only to the ward criterion, not to {self.criterion!r}")
        if self.criterion in ("contour", "ward") and (self.model != "iid" or not self.weighted):
            given = "--unweighted or weighted=False" if self.model == "iid" else f"model={self.model!r}"
            raise InputError(f"{given} does not apply to {self.criterion!r}: choose 'kl' or 'bhattacharyya'")

    def counters(self, channels: int) -> int:
        """How many numbers the model of one region holds."""
        return channels * (3 if self.criterion == "ward" else int(self.bins) ** (2 if self.model == "markov" else 1))

    def check_contour(self, given: str) -> None:
        if self.criterion != "contour":
            raise InputError(f"{given} applies only to the contour criterion, not to {self.criterion!r}")


def check_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}")


def check_level(level: Any) -> None:
    if not 0 <= as_number(level) <= 1:
        raise InputError(f"level must be a number from 0 to 1, not {level!r}")
