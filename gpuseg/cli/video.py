"""`gpuseg video`"""

import sys
from fractions import Fraction
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from gpuseg.cli import methods, options, terminal
from gpuseg.errors import InputError

if TYPE_CHECKING:
    from gpuseg.jobs.video import Ending


def command(
    context: Context,
    source: Annotated[Path, Argument(metavar="FILE", help="A video, an animation, or a folder of numbered frames.")],
    output: options.Output,
    method: Annotated[
        methods.Name | None,
        Option(
            help="follow, the default, segments each frame knowing the one before. srm segments each alone, "
            "and is implied by --q, --order, --delta, --rule, --min-size, --occlusion and --no-track."
        ),
    ] = None,
    level: methods.Level = 0.5,
    scale: methods.Scale = None,
    markers: methods.Markers = None,
    q: options.Q = "auto",
    order: options.Order = "auto",
    delta: options.Delta = 0,
    rule: options.Rule = "psis",
    min_size: options.MinSize = 0,
    occlusion: options.Occlusion = False,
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
    resume: Annotated[
        bool, Option("--resume", help="Go on from where a run with the same options was stopped.")
    ] = False,
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Segment each frame of a clip, with ids that follow the regions.

    If the clip is damaged, the frames before the damage are kept and the exit status is 2.
    """
    from gpuseg.cli.progress import showing_frames
    from gpuseg.data.grids import Grid
    from gpuseg.inputs.overlay_files import FileOnGrid, overlays_in
    from gpuseg.io import staging
    from gpuseg.io.damage import naming_file
    from gpuseg.io.label_images import read_label_image
    from gpuseg.io.video import open_clip
    from gpuseg.jobs.outputs.fingerprints import Source, companions_of_frames, with_companions
    from gpuseg.jobs.outputs.own_results import pictures_in
    from gpuseg.jobs.outputs.transaction import Provenance, Transaction, recipe
    from gpuseg.jobs.scheduling.running import require_backend
    from gpuseg.jobs.video import ClipJob, Outputs, segment_clip
    from gpuseg.jobs.video.methods import Follow, Srm
    from gpuseg.methods.merging import Options

    labeller: Follow | Srm
    if methods.choose(context, method, "follow", track) == "srm":
        labeller = Srm(Options(q, delta, rule, min_size, occlusion, order), track)
    else:
        labeller = Follow(level, scale, read_label_image(markers) if markers else None)
    visible = FileOnGrid(mask, "mask", Grid(overlays_in(mask, "mask")[0].grid.shape[-2:])).read() if mask else None
    given_range = options.parse_value_range(value_range)
    chosen, rate = _parse_frames(start, stop, stride), _parse_rate(fps, source)
    _check_nodata(nodata, source)
    name = (source.resolve().name if source.is_dir() else source.stem) or "clip"
    outputs = Outputs(labels, style or ("random" if preview else None), table)
    if not outputs.suffixes():
        raise InputError("with --no-labels there is nothing to write; add --preview or --table")
    options.check_output(output)
    require_backend(backend)
    frames = pictures_in(source) if source.is_dir() else None
    opener = partial(open_clip, source, rate=rate, files=frames, nodata=nodata)
    job = ClipJob(opener, chosen, labeller, outputs, visible, given_range, backend, resume)
    choices = {
        "method": labeller,
        "range": given_range,
        "frames": chosen,
        "rate": rate,
        "outputs": outputs,
        "masked": bool(mask),
        "nodata": nodata,
    }
    also_read = [each for path in (mask, markers) if path for each in with_companions(path)]
    also_read += companions_of_frames(frames or ())
    provenance = Provenance(Source(source, files=frames), also_read, recipe(choices))

    begun = perf_counter()
    staging.tidy(output)
    with Transaction(output / name, "video", provenance, overwrite) as transaction:
        if resume and (earlier := transaction.finished()):
            terminal.progress(f"{source}: already done")
            fault = earlier.details.get("fault")
        else:
            with naming_file(source):
                ending = segment_clip(job, transaction, showing_frames)
            place = f"frame {ending.last.number}, at {float(ending.last.time):.3f} s"
            fault = ending.fault and f"stopped after {place}: {ending.fault}; the frames up to there were kept"
            written = transaction.commit({"fault": fault})
            summary = _summary(ending, perf_counter() - begun)
            terminal.progress(f"{source}: {summary} -> {', '.join(map(str, written))}")
    if fault:
        raise InputError(f"{source}: {fault}")


def _summary(ending: "Ending", seconds: float) -> str:
    new = ending.frames - ending.kept
    facts = [f"{terminal.count(new, 'frame')} in {seconds:.1f} s", f"{new / seconds:.1f} frames/s"]
    facts += [f"after {ending.kept:,} from an earlier run"] * bool(ending.kept)
    return ", ".join(facts + terminal.settings(ending.settings))


def _parse_frames(start: int, stop: int | None, stride: int) -> range:
    chosen = range(start, sys.maxsize if stop is None else stop, stride)
    if not chosen:
        raise InputError(f"--stop must be greater than --start, which is {start}")
    return chosen


def _parse_rate(text: str | None, source: Path) -> Fraction:
    if text is None:
        return Fraction(25)
    if not source.is_dir():
        raise InputError("--fps is for a folder of frames; a video has its own times")
    numerator, slash, denominator = text.partition("/")
    try:
        rate = float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        rate = 0
    if not 1e-6 <= rate <= 1e9:
        raise InputError(f"--fps takes a number from 1e-6 to 1e9, such as 25 or 30000/1001, not {text!r}")
    return Fraction(rate).limit_denominator(10**9)


def _check_nodata(text: str | None, source: Path) -> None:
    from gpuseg.data.nodata import parse

    if text is None:
        return
    if not source.is_dir():
        raise InputError("--nodata is for a folder of frames; use --mask to leave out part of a video")
    parse(text)
