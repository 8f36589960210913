"""The options of `gpuseg measure`, which measures existing labels in pictures of the same ground."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gpuseg.cli import batch, options


def command(
    labels: Annotated[
        Path,
        Argument(metavar="LABELS", help="A label picture or .npy file, or shapes as for --markers. 0 is left out."),
    ],
    inputs: Annotated[list[Path], Argument(metavar="IMAGE...", help="Picture files, and folders to search for them.")],
    output: options.Output = Path(),
    stack: options.Stack = False,
    polygons: options.Polygons = False,
    mask: options.Mask = None,
    nodata: options.Nodata = None,
    axes: options.Axes = None,
    channels: options.Channels = None,
    series: options.Series = None,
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
    """Measure the regions of existing labels in each picture.

    Each picture gets NAME.regions.csv, as from `segment --table`. It may be of any size, and may lie on another grid
    than the labels if both say where they lie.
    """
    from gpuseg.inputs.overlay_files import check_file
    from gpuseg.jobs.outputs.measurements import check_polygons
    from gpuseg.jobs.tasks.measure import Measure, ReadingForLabels

    if polygons:
        check_polygons()
    check_file(labels, "labels")
    reading = batch.parse_reading(axes, channels, series, mask, None, nodata)
    batch.run(
        Measure(labels, polygons),
        inputs,
        output,
        ReadingForLabels(**vars(reading), labels=labels),
        stack=stack,
        workers=workers,
        memory=memory,
        scratch=scratch,
        resume=resume,
        shard=shard,
        scheduler=scheduler,
        report=report,
        overwrite=overwrite,
        also_read=(labels,),
    )
