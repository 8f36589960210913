"""The options of `gpuseg segment`, which writes labels for each picture."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from gpuseg.cli import batch, methods, options


def command(
    context: Context,
    inputs: options.Inputs,
    output: options.Output,
    q: options.Q = "auto",
    order: options.Order = "auto",
    blur: options.Blur = "auto",
    delta: options.Delta = 0,
    rule: options.Rule = "psis",
    min_size: options.MinSize = 0,
    occlusion: options.Occlusion = False,
    method: Annotated[
        methods.Name | None,
        Option(
            help="srm, the default, segments each time point alone. follow gives a time series ids that follow its "
            "regions, and is implied by --level, --scale, --markers, --exact and --features."
        ),
    ] = None,
    level: methods.Level = 0.5,
    scale: methods.Scale = None,
    markers: methods.Markers = None,
    exact: methods.Exact = None,
    features: methods.Features = None,
    formats: options.Formats = None,
    preview: options.Preview = False,
    style: options.Style = None,
    table: options.Table = False,
    polygons: options.Polygons = False,
    mask: options.Mask = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    axes: options.Axes = None,
    stack: options.Stack = False,
    channels: options.Channels = None,
    series: options.Series = None,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    memory: options.Memory = None,
    scratch: options.Scratch = None,
    resume: options.Resume = False,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Segment pictures and volumes by statistical region merging.

    Each input gets NAME.labels.tif in the output folder, which mirrors the tree of the inputs. NIfTI and OME-Zarr
    get labels in their own format. A picture that does not fit in memory is segmented in slabs, with the same labels.
    """
    from gpuseg.jobs.job import Task
    from gpuseg.jobs.outputs.measurements import check_polygons
    from gpuseg.jobs.tasks.segment import Segment
    from gpuseg.methods.merging import Options

    if polygons:
        check_polygons()
    preview_style = options.preview_style(preview, style)
    label_formats = options.label_formats(formats)
    task: Task
    model_files: tuple[Path, ...] = ()
    if methods.choose(context, method, "srm") == "srm":
        chosen = Options(q, delta, rule, min_size, occlusion, order, blur)
        task = Segment(chosen, preview_style, table, backend, polygons, label_formats)
    else:
        from gpuseg.jobs.tasks.follow import FollowSeries

        follow, model_files = methods.checked_follow(level, scale, markers, exact, features)
        task = FollowSeries(follow, preview_style, table, backend, polygons, label_formats)
    reading = batch.parse_reading(axes, channels, series, mask, value_range, nodata)
    batch.run(
        task,
        inputs,
        output,
        reading,
        stack=stack,
        workers=workers,
        memory=memory,
        scratch=scratch,
        resume=resume,
        shard=shard,
        scheduler=scheduler,
        report=report,
        overwrite=overwrite,
        also_read=model_files,
        markers=markers,
    )
