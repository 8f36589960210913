"""The options of `gpuseg objects`, which finds the separate objects in each picture."""

from typing import Annotated

from typer import Option

from gpuseg import typing
from gpuseg.cli import batch, options


def command(
    inputs: options.Inputs,
    output: options.Output,
    bright: Annotated[
        bool | None,
        Option(
            "--bright/--dark", help="The objects are brighter or darker than their ground. The default is measured."
        ),
    ] = None,
    scale: Annotated[
        float | None,
        Option(metavar="PIXELS", help="The objects' usual width, along the finest axis. The default is measured."),
    ] = None,
    min_size: Annotated[
        int | None, Option(metavar="PIXELS", help="The fewest pixels of an object. The default follows the scale.")
    ] = None,
    max_size: Annotated[
        int | None, Option(metavar="PIXELS", help="The most pixels of an object. The default follows the scale.")
    ] = None,
    formats: options.Formats = None,
    preview: options.Preview = False,
    style: Annotated[
        typing.Style | None,
        Option(
            help="What fills the preview's outlines: the picture (the default), means or random. Implies --preview."
        ),
    ] = None,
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
    """Find separate objects, such as nuclei or grains.

    Each input gets NAME.labels.tif in the output folder, with 0 for the background. Objects that touch are split. A
    slide that does not fit in memory goes through in slabs, with the same labels.
    """
    from gpuseg.jobs.outputs.measurements import check_polygons
    from gpuseg.jobs.tasks.objects import Objects
    from gpuseg.methods.objects.search import ObjectOptions

    if polygons:
        check_polygons()
    chosen = ObjectOptions(bright, scale, min_size, max_size)
    preview_style = style or ("image" if preview else None)
    batch.run(
        Objects(chosen, preview_style, table, backend, polygons, options.label_formats(formats)),
        inputs,
        output,
        batch.parse_reading(axes, channels, series, mask, value_range, nodata),
        stack=stack,
        workers=workers,
        memory=memory,
        scratch=scratch,
        resume=resume,
        shard=shard,
        scheduler=scheduler,
        report=report,
        overwrite=overwrite,
    )
