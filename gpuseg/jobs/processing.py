"""Process one file of a job, from its name to its outputs, on a local thread or on a cluster's worker."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter

from gpuseg import backends
from gpuseg.io.images import open_image
from gpuseg.jobs import faults
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.outputs.fingerprints import with_companions
from gpuseg.jobs.outputs.transaction import Provenance, Transaction
from gpuseg.jobs.scheduling.budget import HandedBack
from gpuseg.jobs.scheduling.slots import Slots, Stopped
from gpuseg.jobs.work import Work
from gpuseg.runtime.jit import generic_code


def process(job: Job, item: Item, slots: Slots) -> Outcome | None:
    """Raises only HandedBack: a fault becomes the file's outcome. None means that the job was stopped first."""
    start = perf_counter()
    try:
        outcome = _process(job, item, slots)
    except Stopped:
        return None
    except HandedBack:
        raise
    except Exception as error:
        outcome = failure(item, error)
    return replace(outcome, seconds=perf_counter() - start)


def failure(item: Item, error: BaseException) -> Outcome:
    return Outcome(
        item.source,
        "refused" if faults.exit_status(error) == faults.BAD_INPUT else "failed",
        error=faults.explain(error, item.source),
        disk_full=faults.is_disk_full(error),
    )


def _process(job: Job, item: Item, slots: Slots) -> Outcome:
    slots.check()
    path = Path(item.source)
    stem = Path(item.stem)
    reading = job.reading
    source, *companions = with_companions(path)
    provenance = Provenance(source, (*companions, *job.also_read), job.recipe)
    with Transaction(stem, job.task.name, provenance, job.overwrite, item.inputs_beside, slots.check) as transaction:
        if job.resume and (earlier := transaction.finished()):
            outputs = [str(stem.with_name(name)) for name in earlier.sizes]
            return Outcome(item.source, "skipped", 0, earlier.details, outputs, checksum=earlier.origin.crc)
        with open_image(
            path, axes=reading.axes, channels=reading.channels, series=reading.series, nodata=reading.nodata
        ) as image:
            transaction.begin()
            work = Work(item.source, image, reading, transaction, slots)
            generic_code.note(work.load * image.times)
            with slots.holding(work.load):
                found = job.task(work)
        details = {"backend": backends.last_used(), **found, "axes": image.axes}
        details |= {"aligned": work.aligned} if work.aligned else {}
        details["shape"] = [image.times] * (image.times > 1) + [*image.shape]
        return Outcome(
            item.source, "done", 0, details, list(map(str, transaction.commit(details))), checksum=source.crc
        )
