"""The JSON-lines report of a run."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from io import FileIO
from itertools import count
from pathlib import Path
from typing import NamedTuple

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.staging import Staging
from gpuseg.jobs.job import Item, Outcome
from gpuseg.jobs.outputs import receipts
from gpuseg.jobs.outputs.fingerprints import Origin, Source
from gpuseg.jobs.outputs.receipts import Receipt


class Run(NamedTuple):
    """What tells apart two reports on the same inputs."""

    command: str
    shard: str | None  # I/N


def default_path(output: Path, shard: tuple[int, int] | None) -> Path:
    return output / ("report.jsonl" if shard is None else "report-{}-of-{}.jsonl".format(*shard))


@contextmanager
def reporting(
    path: Path | None, inputs: Sequence[Path], items: Sequence[Item], run: Run, *, overwrite: bool, is_default: bool
) -> Iterator[Callable[[Outcome], None]]:
    """Give a function that appends one whole line at once, so that a job can be followed, and read after a kill.

    A second job with the same report waits for the first. Other commands and jobs on other inputs may share an output
    folder, so a default report that is another's moves aside. A named report of other inputs is refused.
    A bucket gets its report when the block ends, and there nobody waits.
    """
    if path is None:
        yield lambda _outcome: None
        return
    covered: list[tuple[str, int]] = []

    def append(outcome: Outcome) -> None:
        _write_whole(file, f"{outcome.line()}\n".encode(), path)
        if outcome.checksum is not None:
            covered.append((Path(outcome.input).name, outcome.checksum))

    with ExitStack() as stack:
        if path.is_file() or not path.exists():  # and not a pipe or a terminal
            place = Path(os.path.realpath(path))
            record = receipts.location(place, "report")
            origin = Origin(Source(*inputs, files=()).name, 0, [], 0)
            buckets.list_folder(record.parent)
            buckets.refresh(place)
            receipts.make_folder(place.parent)
            staging = Staging(record)
            stack.callback(staging.release)
            staging.take()
            receipt = Receipt(origin, [], "", {}, {**run._asdict(), "pictures": covered})
            if place.exists() and place.stat().st_size:
                _move_aside_or_refuse(path, place, record, receipt, items, is_default, overwrite)
            receipts.save(record, receipt)
            if buckets.holds(place):  # with no checksum in the receipt, it fits whichever copy of the job ends last
                buckets.upload(record, record, forced=True)
                stack.callback(buckets.upload, place, place, forced=True)
            else:
                stack.callback(_record_checksum, place, record, receipt)
        file = stack.enter_context(path.open("wb", buffering=0))
        yield append


def _write_whole(file: FileIO, line: bytes, path: Path) -> None:
    sent = 0
    try:
        while sent < len(line):
            sent += file.write(line[sent:])
    except OSError as error:
        if sent:
            file.truncate(file.seek(-sent, 1))
        error.filename = str(path)
        raise


def _record_checksum(place: Path, record: Path, receipt: Receipt) -> None:
    with suppress(OSError):  # on a full disk, the report will have to speak for itself
        receipts.save(record, replace(receipt, checksums={place.name: receipts.checksum(place)}))


def _move_aside_or_refuse(
    path: Path, place: Path, record: Path, new: Receipt, items: Sequence[Item], is_default: bool, overwrite: bool
) -> None:
    """Deal with the report that is at `place`, the real path of `path`, unless the new one may replace it."""
    earlier = receipts.load(record)
    earlier_run = earlier.details if earlier else {}
    is_of_another_command = earlier_run.get("command") not in (None, new.details["command"])
    if earlier is None or not earlier.checksums:
        earlier = _as_own_receipt(place, earlier.origin if earlier else replace(new.origin, path="other pictures"))
    known = filter(None, [earlier])
    reason = receipts.objection(place, known, lambda it: it.origin == new.origin or _covers(items, it))
    if new.details["shard"] and earlier_run.get("shard") not in (None, new.details["shard"]):
        reason = f"is the report of shard {earlier_run['shard']}"
    if is_default and (reason or is_of_another_command) and earlier and earlier.vouches_for(place):
        names = (place.with_suffix(f".{number}{place.suffix}") for number in count(1))
        aside = place.rename(next(name for name in names if not os.path.lexists(name)))
        if buckets.holds(aside):
            buckets.upload(aside, aside, forced=True)
    elif reason and not overwrite:
        raise InputError(receipts.refusal(path, reason))


def _as_own_receipt(report: Path, origin: Origin) -> Receipt | None:
    """A run that was killed never recorded its report's checksum. Lines just as gpuseg writes them stand in for it."""
    pictures = []
    with report.open("rb") as file, suppress(ValueError, TypeError, KeyError, RecursionError):
        while line := file.readline(1 << 26):
            fields = json.loads(line)
            if line != f"{json.dumps(fields)}\n".encode() or list(fields)[-3:] != ["seconds", "outputs", "error"]:
                return None
            pictures.append((Path(fields["input"]).name, None))
        return Receipt(origin, [], "", {report.name: file.tell()}, {"pictures": pictures})
    return None


def _covers(items: Sequence[Item], earlier: Receipt) -> bool:
    """Whether each picture of the earlier report is among `items`, by name and, where it is known, by content."""
    namesakes = defaultdict(list)
    for item in items:
        namesakes[Path(item.source).name].append(item.source)

    @cache
    def checksums(name: str) -> set[int]:
        return {Source(Path(source)).crc for source in namesakes[name] if os.access(source, os.R_OK)}

    pictures = earlier.details.get("pictures", ())
    return all(name in namesakes and (crc is None or crc in checksums(name)) for name, crc in pictures)
