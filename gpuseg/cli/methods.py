"""Choose between `srm` and `follow`, by `--method` or by the options that only one has, and check `follow`'s."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from gpuseg.errors import InputError
from gpuseg.io import buckets

if TYPE_CHECKING:
    from gpuseg.jobs.video.labelling import Follow

Name = Literal["follow", "srm"]

Level = Annotated[float, Option(metavar="X", help="For follow, from 0 to 1: higher gives fewer regions.")]
Scale = Annotated[
    float | None, Option(metavar="PIXELS", help="For follow: the objects' size, in place of the measured one.")
]
Markers = Annotated[
    Path | None,
    Option(
        metavar="FILE|DIR",
        help="Follow just the objects that are marked: by a label image of the first frame, or by a folder of them "
        "that are named or numbered as their frames. For several inputs, a folder with a file or a folder for each.",
    ),
]
Exact = Annotated[
    bool | None,
    Option(
        "--exact/--no-exact",
        help="Take the markers for whole masks, or for clicks and strokes. By default each marked frame shows which.",
    ),
]
Features = Annotated[
    str | None,
    Option(metavar="MODEL", help="For follow: also compare frames by this network's features, such as dinov2."),
]

_OWN_OPTIONS: dict[Name, tuple[str, ...]] = {
    "srm": ("q", "order", "blur", "delta", "rule", "min_size", "occlusion"),
    "follow": ("level", "scale", "markers", "exact", "features"),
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


def checked_follow(
    level: float, scale: float | None, markers: Path | None, exact: bool | None, features: str | None
) -> tuple["Follow", tuple[Path, ...]]:
    """The method, and the files of its model."""
    from gpuseg.jobs.video.labelling import Follow

    if exact is not None and markers is None:
        raise InputError("--exact and --no-exact say how to read --markers, which is missing")
    if features is None:
        return Follow(level, scale, exact), ()
    if Path(features).is_file():
        raise InputError(f"to follow, --features takes a model, since each frame has its own; {features} is a file")
    model, files = checked_model(features)
    return Follow(level, scale, exact, model), tuple(files)


def checked_model(text: str) -> tuple[str, list[Path]]:
    """A model's name or folder, and the files that it is loaded from."""
    from gpuseg.methods.hierarchy.contour import dinov2

    if buckets.holds(Path(text)):
        raise InputError(f"{text}: a model is not read from a bucket; copy it to a disk")
    dinov2.load(text, on_gpu=False)
    model = str(Path(text).absolute()) if Path(text).is_dir() else text  # a worker may run elsewhere
    return model, dinov2.files_of(model)
