"""The JSON-lines report of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuseg.jobs.job import Outcome


def default_path(output: Path, shard: tuple[int, int] | None) -> Path:
    return output / ("report.jsonl" if shard is None else "report-{}-of-{}.jsonl".format(*shard))


@contextmanager
def reporting(path: Path | None) -> Iterator[Callable[[Outcome], None]]:
    """Give a function that appends one whole line at once, so that a job can be followed, and read after a kill."""
    if path is None:
        yield lambda _outcome: None
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb", buffering=0) as file:

        def append(outcome: Outcome) -> None:
            line, sent = f"{outcome.line()}\n".encode(), 0
            try:
                while sent < len(line):
                    sent += file.write(line[sent:])
            except OSError as error:
                if sent:
                    file.truncate(file.seek(-sent, 1))
                error.filename = str(path)
                raise

        yield append
