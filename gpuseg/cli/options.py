"""The options that several commands share, and the parsing of those that are more than a number."""

import os
import re
from enum import StrEnum
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpuseg import typing
from gpuseg.cli import terminal
from gpuseg.data.limits import MAX_CHANNELS
from gpuseg.errors import InputError

Range = tuple[float, float]

Inputs = Annotated[list[Path], Argument(metavar="INPUT", help="Picture files, and folders to search for them.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace outputs even if they were changed, or not written for this input.")
]
Quiet = Annotated[bool, Option("--quiet", callback=terminal.set_quiet, help="Print only warnings and errors.")]
Backend = Annotated[
    typing.BackendName, Option(help="auto takes a GPU where one works and gains; cuda never falls back.")
]


def _parse_q(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"--q takes auto or a valid number, not {text!r}") from None


def _parse_blur(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise InputError(f"--blur takes auto or a whole number, not {text!r}") from None


Q = Annotated[
    Any,
    Option(
        "--q", "-q", metavar="Q", parser=_parse_q, help="Complexity: more gives more regions. auto suits the picture."
    ),
]
Blur = Annotated[
    Any,
    Option(
        metavar="PASSES",
        parser=_parse_blur,
        help="How often the gradient order smooths the picture. auto is 1, or with --q auto more for noise.",
    ),
]
Order = Annotated[
    typing.Order,
    Option(
        help="Test edges by the paper's difference, or by the gradient, which keeps round things round. "
        "auto is gradient unless --q or --delta is given without --blur."
    ),
]
Delta = Annotated[int, Option(metavar="PIXELS", help="Order the merges by averages over this radius, for noise.")]
Rule = Annotated[typing.RuleName, Option(help="The merge test: the paper's, or that of Fiji and LibSRM.")]
MinSize = Annotated[int, Option(metavar="PIXELS", help="Merge smaller regions into a neighbour.")]
Occlusion = Annotated[bool, Option("--occlusion", help="Also merge like regions that do not touch.")]

Mask = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Keep to where this picture is neither black nor transparent, or to this file's shapes."
    ),
]
ValueRange = Annotated[
    list[str] | None,
    Option(
        metavar="LO,HI", help="The values that become intensities 0 and 255. Repeat it to give one for each channel."
    ),
]
Nodata = Annotated[
    str | None, Option(metavar="VALUE", help="Mask pixels of this value, in place of the file's own no-data value.")
]
Axes = Annotated[
    str | None, Option(metavar="LETTERS", help="The file's axes, such as ZYX or TCYX, in place of what its tags say.")
]
Stack = Annotated[bool, Option("--stack", help="Take the files, or those in each folder, as the bands of one picture.")]
Channels = Annotated[str | None, Option(metavar="LIST", help="The channels to use, from 0, such as 0,2 or 0-3.")]
Series = Annotated[int | None, Option(min=0, metavar="N", help="Which picture of a file that holds several, from 0.")]

Workers = Annotated[
    int | None, Option(min=1, metavar="N", help="Cores to compute on. The default is all that the process may use.")
]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="The budget for the whole job, such as 4GB. The default is what the process can have."),
]
Scratch = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where a picture in slabs keeps its files. The default is beside the output."),
]
Resume = Annotated[bool, Option("--resume", help="Skip files that are done, unless they or the options have changed.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Do only every Nth file, starting with file I, from 0.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the files, and the slabs of large ones, on this Dask cluster.")
]
Report = Annotated[
    Path | None,
    Option(metavar="FILE", help="Where the JSON-lines report goes. A job of many files has DIR/report.jsonl."),
]


class Format(StrEnum):
    TIF = "tif"
    PNG = "png"
    COCO = "coco"


Formats = Annotated[
    list[Format] | None,
    Option(
        "--format", help="The labels' format: tif (the default), a PNG for each frame, or NAME.coco.json. Repeatable."
    ),
]
Preview = Annotated[bool, Option("--preview", help="Also write NAME.preview.png.")]
Style = Annotated[
    typing.Style | None,
    Option(help="The preview's colours: region means (the default), random, or the picture's. Implies --preview."),
]
Table = Annotated[bool, Option("--table", "--csv", help="Also write NAME.regions.csv, a row a region.")]
Polygons = Annotated[
    bool,
    Option("--polygons", help="Also write outlines with the table: NAME.polygons.geojson, or .gpkg if georeferenced."),
]


def preview_style(preview: bool, style: typing.Style | None) -> typing.Style | None:
    return style or ("mean" if preview else None)


def label_formats(given: list[Format] | None) -> tuple[str, ...]:
    """Each once, and in one order, so that `--resume` knows the same choice."""
    return tuple(known.value for known in Format if known in (given or [Format.TIF]))


def check_output(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        kind = "a file" if folder.exists() else "a link that leads nowhere"
        raise InputError(f"{folder} is {kind}, and --output needs a folder")


def parse_value_range(texts: list[str] | None) -> Range | tuple[Range, ...] | None:
    """What `--value-range` gave, as the library's `value_range`."""
    if not texts:
        return None
    ranges = tuple(map(_parse_range, texts))
    return ranges[0] if len(ranges) == 1 else ranges


def _parse_range(text: str) -> Range:
    try:
        low, high = map(float, re.split("[,: ]+", text.strip()))
    except ValueError:
        raise InputError(f"--value-range takes two numbers, such as 0,4095, not {text!r}") from None
    if not (isfinite(low) and isfinite(high) and low <= high):
        raise InputError(f"--value-range takes two finite numbers, the lower first, not {text!r}")
    return low, high


def parse_channels(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    channels: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise InputError(f"--channels takes numbers and rising ranges, such as 0,2 or 0-3, not {text!r}")
        if len(channels) + len(span) > MAX_CHANNELS:
            raise InputError(f"--channels names more than the limit of {MAX_CHANNELS:,} channels")
        channels += span
    if len(set(channels)) < len(channels):
        raise InputError(f"--channels names a channel twice in {text!r}")
    return tuple(channels)


def parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard takes I/N with I from 0 to N - 1, such as 0/4, not {text!r}")
    return int(match[1]), int(match[2])
