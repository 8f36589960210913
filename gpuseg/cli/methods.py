"""Choose between `srm` and `follow`, by `--method` or by the options that only one of them has."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from gpuseg.errors import InputError

Name = Literal["follow", "srm"]

Level = Annotated[float, Option(metavar="X", help="For follow, from 0 to 1: higher gives fewer regions.")]
Scale = Annotated[
    float | None, Option(metavar="PIXELS", help="For follow: the objects' size, in place of the measured one.")
]
Markers = Annotated[
    Path | None, Option(metavar="FILE", help="Follow just the objects that this label image marks in the first frame.")
]

_OWN_OPTIONS: dict[Name, tuple[str, ...]] = {
    "srm": ("q", "order", "blur", "delta", "rule", "min_size", "occlusion"),
    "follow": ("level", "scale", "markers"),
}


def choose(context: Context, stated: Name | None, default: Name, track: bool = True) -> Name:
    def is_given(name: str) -> bool:
        source = context.get_parameter_source(name)
        return source is not None and source.name != "DEFAULT"

    reasons = {
        method: [f"--{name.replace('_', '-')}" for name in names if is_given(name)]
        for method, names in _OWN_OPTIONS.items()
    }
    reasons["srm"] += ["--no-track"] * (not track)
    if stated:
        reasons[stated].insert(0, f"--method {stated}")
    if all(reasons.values()):
        raise InputError(f"{reasons['srm'][0]} is for the method srm, and cannot go with {reasons['follow'][0]}")
    return next((method for method in reasons if reasons[method]), default)
