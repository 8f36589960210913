"""The records of a job: its task and options, each of its inputs, and the outcome for each."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from gpuseg.io import buckets
from gpuseg.jobs.outputs.fingerprints import Source, with_companions
from gpuseg.jobs.outputs.transaction import Transaction, recipe
from gpuseg.jobs.scheduling.slots import Slots


class Task(Protocol):
    """What to do with each input: a frozen dataclass of plain values.

    Its fields are the options that decide the outputs, so a change in any but `backend` makes `--resume` start over.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]

    @property
    def backend(self) -> str: ...

    def __call__(self, work: Any) -> dict[str, Any]:
        """Write the outputs, and return what the report should say about them, such as ``{"regions": 46}``.

        `work` is what the job's reader opens. A ``"fault"`` says why the outputs cover only part of the input.
        """


class Reader(Protocol):
    """How each input is opened, as a picture or as a clip: a frozen dataclass of the options for that."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def mask(self) -> Path | None: ...

    @property
    def series(self) -> int | None: ...

    def sources(self, item: "Item") -> list[Source]:
        """The input, and then any other files that it depends on."""

    def open(
        self, item: "Item", transaction: Transaction, slots: Slots, resume: bool, /
    ) -> AbstractContextManager[Any]:
        """Wait for slots, and give what the task works on. Its `details` go into the report."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs besides the file."""

    task: Task
    reading: Reader
    resume: bool
    recipe: str  # equal for two jobs that would write the same outputs
    overwrite: bool = False
    also_read: tuple[Source, ...] = ()  # for every picture, such as a mask


@dataclass(frozen=True, slots=True)
class Item:
    """One input. Its outputs are `stem` and a suffix. Paths are text, which keeps a long plan small."""

    source: str
    stem: str
    inputs_beside: tuple[str, ...] = ()  # the suffixes that would make an output's name that of an input
    markers: str | None = None  # for `follow`, where each input may have its own
    bands: tuple[str, ...] = ()  # with --stack, the files that make up the picture; `source` then only names it
    refusal: str | None = None  # if the plan already shows that it cannot be done


@dataclass(frozen=True)
class Outcome:
    """One line of the report."""

    input: str
    status: Literal["done", "skipped", "refused", "failed"]
    seconds: float = 0.0
    details: dict[str, Any] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    error: str | None = None
    ends_job: bool = False  # since every other input would meet the same fault
    checksum: int | None = None  # of the input

    def line(self) -> str:
        known = {"input": self.input, "status": self.status, "backend": None, "regions": None, **self.details}
        line = {**known, "seconds": round(self.seconds, 4), "outputs": self.outputs, "error": self.error}
        return buckets.json_with_addresses(json.dumps(line))


def make_job(
    task: Task, reading: Reader, resume: bool, also_read: tuple[Path, ...] = (), overwrite: bool = False
) -> Job:
    """`also_read` are files, besides the mask, that the task reads for every picture."""
    paths = [path for path in (reading.mask, *also_read) if path]
    shared = tuple(source for path in paths for source in with_companions(path.absolute()))
    for source in shared:
        source.origin()  # read here, and not again by each worker
    return Job(task, reading, resume, recipe({**asdict(task), **asdict(reading)}, paths), overwrite, shared)
