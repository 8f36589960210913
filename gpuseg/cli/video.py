"""`gpuseg video`"""

import sys
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from gpuseg.cli import batch, methods, options
from gpuseg.errors import InputError


def command(
    context: Context,
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="INPUT", help="Videos, animations, folders of numbered frames, and folders to search for them."
        ),
    ],
    output: options.Output,
    method: Annotated[
        methods.Name | None,
        Option(
            help="follow, the default, segments each frame knowing the one before. srm segments each alone, "
            "and is implied by --q, --order, --blur, --delta, --rule, --min-size, --occlusion and --no-track."
        ),
    ] = None,
    level: methods.Level = 0.5,
    scale: methods.Scale = None,
    markers: methods.Markers = None,
    exact: methods.Exact = None,
    features: methods.Features = None,
    q: options.Q = "auto",
    order: options.Order = "auto",
    blur: options.Blur = "auto",
    delta: options.Delta = 0,
    rule: options.Rule = "psis",
    min_size: options.MinSize = 0,
    occlusion: options.Occlusion = False,
    formats: options.Formats = None,
    labels: Annotated[bool, Option(help="Write NAME.labels.tif, a page a frame.")] = True,
    preview: Annotated[bool, Option("--preview", help="Also write NAME.preview.mp4.")] = False,
    style: Annotated[
        Literal["random", "mean", "image"] | None,
        Option(help="The preview's colours: one for each id (the default), means, or the clip's. Implies --preview."),
    ] = None,
    table: Annotated[
        bool, Option("--table", "--csv", help="Also write NAME.regions.csv, a row for each region of each frame.")
    ] = False,
    track: Annotated[bool, Option(help="Keep a region's id from frame to frame.")] = True,
    start: Annotated[int, Option(min=0, metavar="FRAME", help="The first frame, counted from 0.")] = 0,
    stop: Annotated[int | None, Option(min=1, metavar="FRAME", help="Stop before this frame.")] = None,
    stride: Annotated[int, Option("--stride", "--step", min=1, metavar="N", help="Take every Nth frame.")] = 1,
    fps: Annotated[
        str | None, Option(metavar="RATE", help="A folder's frames a second, such as 30000/1001.  [default: 25]")
    ] = None,
    mask: options.Mask = None,
    value_range: options.ValueRange = None,
    nodata: Annotated[
        str | None,
        Option(metavar="VALUE", help="Mask a folder's pixels of this value, in place of each file's no-data value."),
    ] = None,
    backend: options.Backend = "auto",
    scratch: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where frames wait for the next keyframe. The default is beside the output."),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Skip clips that are done, and go on from where the others were stopped.")
    ] = False,
    shard: options.Shard = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the clips on this Dask cluster.")] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Segment each frame of each clip, with ids that follow the regions.

    If a clip is damaged, the frames before the damage are kept and the exit status is 2.
    """
    from gpuseg.jobs.tasks.video import Video
    from gpuseg.jobs.video.finding import CLIPS
    from gpuseg.jobs.video.labelling import Follow, Srm
    from gpuseg.jobs.video.outputs import Outputs
    from gpuseg.jobs.video.reading import ClipReading
    from gpuseg.methods.merging import Options

    labelling: Follow | Srm
    model_files: tuple[Path, ...] = ()
    if methods.choose(context, method, "follow", track) == "srm":
        labelling = Srm(Options(q, delta, rule, min_size, occlusion, order, blur), track)
    else:
        labelling, model_files = methods.checked_follow(level, scale, markers, exact, features)
    outputs = Outputs(
        _label_formats(formats, labels), style or ("random" if preview else None), table, markers is not None
    )
    if not outputs.suffixes:
        raise InputError("with --no-labels there is nothing to write; add --preview, --table or another --format")
    if not any(path.is_dir() for path in inputs):
        if fps is not None:
            raise InputError("--fps is for a folder of frames; a video has its own times")
        if nodata is not None:
            raise InputError("--nodata is for a folder of frames; use --mask to leave out part of a video")
    checked = batch.parse_reading(None, None, None, mask, value_range, nodata)
    reading = ClipReading(_parse_frames(start, stop, stride), _parse_rate(fps), mask, checked.value_range, nodata)
    batch.run(
        Video(labelling, outputs, backend),
        inputs,
        output,
        reading,
        kind=CLIPS,
        scratch=scratch,
        resume=resume,
        shard=shard,
        scheduler=scheduler,
        report=report,
        overwrite=overwrite,
        also_read=model_files,
        markers=markers,
    )


def _label_formats(given: list[options.Format] | None, labels: bool) -> tuple[str, ...]:
    if not labels and options.Format.TIF in (given or ()):
        raise InputError("--no-labels cannot go with --format tif")
    return options.label_formats(given) if labels or given else ()


def _parse_frames(start: int, stop: int | None, stride: int) -> range:
    chosen = range(start, sys.maxsize if stop is None else stop, stride)
    if not chosen:
        raise InputError(f"--stop must be greater than --start, which is {start}")
    return chosen


def _parse_rate(text: str | None) -> Fraction:
    if text is None:
        return Fraction(25)
    numerator, slash, denominator = text.partition("/")
    try:
        rate = float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        rate = 0
    if not 1e-6 <= rate <= 1e9:
        raise InputError(f"--fps takes a number from 1e-6 to 1e9, such as 25 or 30000/1001, not {text!r}")
    return Fraction(rate).limit_denominator(10**9)
