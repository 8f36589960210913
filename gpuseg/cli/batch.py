"""What the commands that take files and folders share: plan the job, run it, and tell how it goes."""

from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import typer

from gpuseg.cli import options, terminal
from gpuseg.errors import InputError
from gpuseg.jobs import faults

if TYPE_CHECKING:
    from gpuseg.jobs.job import Outcome, Reader, Task
    from gpuseg.jobs.plan import InputKind, Plan
    from gpuseg.jobs.work import Reading


def parse_reading(
    axes: str | None,
    channels: str | None,
    series: int | None,
    mask: Path | None,
    value_range: list[str] | None,
    nodata: str | None = None,
) -> "Reading":
    """Check the options that say how to read each file, so that a mistake in one is told once."""
    from gpuseg.data.nodata import parse
    from gpuseg.inputs.overlay_files import check_file
    from gpuseg.io.images.axes import checked
    from gpuseg.jobs.work import Reading

    if mask is not None:
        check_file(mask, "mask")
    if nodata is not None:
        parse(nodata)
    letters = None if axes is None else checked(axes)
    return Reading(
        letters, options.parse_channels(channels), series, mask, options.parse_value_range(value_range), nodata
    )


def run(
    task: "Task",
    inputs: list[Path],
    output: Path,
    reading: "Reader",
    *,
    kind: "InputKind | None" = None,
    stack: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    scratch: Path | None = None,
    resume: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    also_read: tuple[Path, ...] = (),
    markers: Path | None = None,
) -> None:
    """Do `task` for each input, which is a picture unless `kind` says otherwise, and exit with the job's status.

    `also_read` are other files that the task reads for every input. In `markers`, each input may have its own.
    """
    from gpuseg.cli.progress import showing_files
    from gpuseg.data.sizes import as_bytes
    from gpuseg.io import staging
    from gpuseg.jobs.job import make_job
    from gpuseg.jobs.outputs.report import Run, default_path, reporting
    from gpuseg.jobs.plan import PICTURES, plan
    from gpuseg.jobs.scheduling.budget import Budget
    from gpuseg.jobs.scheduling.running import require_backend, run_here
    from gpuseg.jobs.stacks import plan_stacks
    from gpuseg.jobs.video.markers import is_folder_of_markers, with_markers

    part = options.parse_shard(shard)
    stated_memory = None if memory is None else as_bytes(memory)
    options.check_output(output)
    job = make_job(task, reading, resume, also_read, overwrite)
    kind = kind or PICTURES
    auxiliary = [path for path in (reading.mask, markers, *also_read) if path]
    if stack:
        found = plan_stacks(inputs, output, auxiliary, reading.series)
    else:
        found = plan(inputs, output, auxiliary, reading.series, kind)
    if markers is not None:
        if kind is not PICTURES and len(found.items) > 1 and not is_folder_of_markers(markers):
            raise InputError(f"for several {kind.noun}s, --markers takes a folder with a file or a folder for each")
        found.items = with_markers(found.items, markers, output, found.several)
    items = found.items[part[0] :: part[1]] if part else found.items
    many = part is not None or found.several
    is_default = report is None
    if is_default and many:
        report = default_path(output, part)
    for folder in filter(None, (output, scratch)):
        found.check_outside_inputs(folder)
    if report is not None:
        found.check_report(report)
    if scheduler is None:
        require_backend(task.backend)

    this_run = Run(task.name, part and "{}/{}".format(*part))
    tally: Counter[str] = Counter()
    start = perf_counter()
    with (
        reporting(report, inputs, found.items, this_run, overwrite=overwrite, is_default=is_default) as record,
        showing_files(len(items) if many else None) as (show, show_phase, show_frames),
    ):
        for folder in {output, scratch or output, *(Path(item.stem).parent for item in items)}:
            staging.tidy(folder)

        def on_outcome(outcome: "Outcome") -> None:
            tally[outcome.status] += 1
            try:
                record(outcome)
            finally:
                show(outcome, tally.total())

        budget = Budget(stated_memory, scratch, show_phase, show_frames)
        try:
            if scheduler is None:
                run_here(job, items, workers, on_outcome, budget)
            else:
                from gpuseg.jobs.scheduling.cluster import run_on_cluster

                run_on_cluster(job, items, scheduler, on_outcome, budget)
        finally:
            if many and (tally or not items):
                what = f"{terminal.count(len(items), kind.noun)} in {perf_counter() - start:.1f} s"
                terminal.progress(f"{what}: {_counts(tally, len(items), found)}; report in {report}")
    if tally["failed"] or tally["refused"]:
        raise typer.Exit(faults.TRY_AGAIN if tally["failed"] else faults.BAD_INPUT)


def _counts(tally: Counter[str], total: int, found: "Plan") -> str:
    counts = {status: tally[status] for status in ("done", "skipped", "refused", "failed")}
    counts["left for --resume"] = total - tally.total()
    parts = ", ".join(f"{number:,} {name}" for name, number in counts.items() if number or name == "done")
    passed_over = {"other file": found.passed_over, "earlier result": found.results}
    others = " and ".join(terminal.count(number, noun) for noun, number in passed_over.items() if number)
    return f"{parts}; passed over {others}" if others else parts
