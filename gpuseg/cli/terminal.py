"""Everything that the commands print goes through here, so that a file's name cannot act on the terminal."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TextIO

from gpuseg.errors import BackendWarning
from gpuseg.io import buckets

_MOST_RANGES = 8  # in a line; the report has them all
_MOST_CLASSES = 12
_quiet = False


def printable(text: object) -> str:
    """One line, with control characters, line breaks and undecodable bytes written as escapes."""
    shown = buckets.with_addresses(str(text))
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in shown)


def set_quiet(quiet: bool) -> None:
    """Leave out all but warnings and errors."""
    global _quiet
    _quiet = quiet


def say(line: object) -> None:
    if not _quiet:
        _write(sys.stdout, line)


def progress(line: object) -> None:
    """Say how the work goes. In a log, which is read later, the line starts with the time."""
    say(line if is_interactive() else f"{datetime.now().astimezone().isoformat(timespec='seconds')} {line}")


def warn(line: object) -> None:
    _write(sys.stderr, f"gpuseg: warning: {line}")


def error(line: object) -> None:
    _write(sys.stderr, f"gpuseg: error: {line}")


def is_interactive() -> bool:
    """Whether somebody is watching, and wants to see the progress."""
    return not _quiet and sys.stdout is not None and sys.stdout.isatty()


def settings(details: dict[str, Any]) -> list[str]:
    """The order, the blur, Q and the range, if `details` has them, as the options would take them."""
    facts = []
    if details.get("order") == "gradient":
        facts += ["order gradient"] + [f"blur {details['blur']}"] * (details["blur"] != 1)
    if "q" in details:
        facts.append(f"Q {details['q']:g}")
    if ranges := details.get("value_range"):
        pairs = ranges if isinstance(ranges[0], list | tuple) else [ranges]
        shown = " ".join(f"{low:.7g},{high:.7g}" for low, high in pairs[:_MOST_RANGES])
        facts.append(f"range {shown}{' ...' * (len(pairs) > _MOST_RANGES)}")
    return facts


def alignments(details: dict[str, Any]) -> list[str]:
    """What it took to bring a mask or the like onto the picture's grid, if `details` has that."""
    if "aligned" not in details:
        return []
    from gpuseg.inputs.alignment import Change

    facts = []
    for role, report in details["aligned"].items():
        classes = [f"{value} = {name}" for name, value in report.get("classes", {}).items()]
        named = f" ({', '.join(classes)})" if 0 < len(classes) <= _MOST_CLASSES else ""
        facts.append(f"{role} {Change(report['how'], report['covered'])}{named}")
    return facts


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _write(stream: TextIO | None, line: object) -> None:
    """A reader that has gone, as `head` does, is no reason to give up the work."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(printable(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())  # or the flush at exit would fail too
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each warning as one line, and keep the decoders' remarks about harmless flaws to themselves."""

    def show(message: Warning | str, *_: Any) -> None:
        warn(message)

    logging.getLogger("imagecodecs").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        warnings.filterwarnings("default", category=BackendWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
