"""The options of `gpuseg explore`, which compares values of Q on a crop."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuseg.cli import batch, options
from gpuseg.errors import InputError


def command(
    sources: Annotated[list[Path], Argument(metavar="FILE", help="A picture or a volume; with --stack, its bands.")],
    output: options.Output = Path(),
    at: Annotated[
        str | None, Option(metavar="Y,X", help="The crop's centre, in pixels from 0; Z,Y,X in a volume.")
    ] = None,
    size: Annotated[int, Option(min=16, max=2048, metavar="PIXELS", help="The crop's width and height.")] = 400,
    order: options.Order = "auto",
    blur: options.Blur = "auto",
    delta: options.Delta = 0,
    rule: options.Rule = "psis",
    min_size: options.MinSize = 0,
    mask: options.Mask = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    axes: options.Axes = None,
    stack: options.Stack = False,
    channels: options.Channels = None,
    series: options.Series = None,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Compare eleven values of Q on a crop, to choose one for segment.

    It writes NAME.explore.png, a sheet of the crop's regions at full resolution, and prints the options that give
    each panel.
    """
    from gpuseg.jobs.tasks.explore import Explore
    from gpuseg.methods.merging import Options

    task = Explore(Options("auto", delta, rule, min_size, order=order, blur=blur), size, _parse_centre(at), backend)
    reading = batch.parse_reading(axes, channels, series, mask, value_range, nodata)
    batch.run(task, sources, output, reading, stack=stack, overwrite=overwrite)


def _parse_centre(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,12}(, *[0-9]{1,12}){1,2}", text.strip()):
        raise InputError(f"--at takes a row and a column, such as 1200,800, after a slice in a volume, not {text!r}")
    return tuple(map(int, text.split(",")))
