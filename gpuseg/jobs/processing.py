"""Process one file of a job, from its name to its outputs, on a local thread or on a cluster's worker."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from gpuseg import backends
from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.jobs import faults
from gpuseg.jobs.job import Item, Job, Outcome
from gpuseg.jobs.outputs.transaction import Provenance, Transaction
from gpuseg.jobs.outputs.uploads import Upload
from gpuseg.jobs.scheduling.budget import HandedBack
from gpuseg.jobs.scheduling.slots import Slots, Stopped
from gpuseg.jobs.video import markers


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
    finally:
        if buckets.is_in_use():
            for source in item.bands or [item.source]:
                buckets.release(Path(source))
    return replace(outcome, seconds=perf_counter() - start)


def failure(item: Item, error: BaseException) -> Outcome:
    return Outcome(
        item.source,
        "refused" if faults.exit_status(error) == faults.BAD_INPUT else "failed",
        error=faults.explain(error, item.source),
        ends_job=faults.ends_job(error),
    )


def _process(job: Job, item: Item, slots: Slots) -> Outcome:
    slots.check()
    if item.refusal:
        raise InputError(item.refusal)
    stem = Path(item.stem)
    source, *companions = job.reading.sources(item)
    own_markers = markers.sources_of(Path(item.markers)) if item.markers else []
    provenance = Provenance(source, (*companions, *job.also_read, *own_markers), job.recipe)
    publishing = Upload if buckets.holds(stem) else Transaction
    with publishing(stem, job.task.name, provenance, job.overwrite, item.inputs_beside, slots.check) as transaction:
        if job.resume and (earlier := transaction.finished()):
            outputs = [stem.with_name(name) for name in earlier.sizes]
            return _outcome(item, "skipped", earlier.details, outputs, earlier.origin.crc)
        with job.reading.open(item, transaction, slots, job.resume) as work:
            found = job.task(work)
        buckets.check()
        details = {"backend": backends.last_used(), **found, **work.details}
        return _outcome(item, "done", details, transaction.commit(details), source.crc)


def _outcome(
    item: Item, status: Literal["done", "skipped"], details: dict[str, Any], outputs: list[Path], checksum: int
) -> Outcome:
    """An input with a fault counts as refused, even though part of it has outputs."""
    fault = details.get("fault")
    facts = {name: value for name, value in details.items() if name != "fault"}
    paths = list(map(str, outputs))
    return Outcome(item.source, "refused" if fault else status, 0, facts, paths, fault, checksum=checksum)
