"""Whether the process's work is too brief to repay compiling code for its own kind of picture.

Such work takes that code if it is at hand, and otherwise general code, which serves any number of axes and channels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

MOST_PIXELS = 25_000_000  # general code loses two tenths of a second on these; compiling takes seconds
_LEAST_PIXELS = 1_000_000  # what any file counts for, as each call then has to be redirected


@dataclass
class _Work:
    pixels_a_file: int
    on_first_compile: Callable[[], None] | None


_work: _Work | None = None


@contextmanager
def expecting(files: int, on_first_compile: Callable[[], None] | None = None) -> Iterator[None]:
    """The block is all the process's work, and is brief until `note` shows otherwise."""
    global _work
    _work = _Work(MOST_PIXELS // max(files, 1), on_first_compile)
    try:
        yield
    finally:
        _work = None


def note(pixels: int) -> None:
    """One file's size."""
    if (work := _work) and max(pixels, _LEAST_PIXELS) > work.pixels_a_file:
        work.pixels_a_file = 0


def is_brief() -> bool:
    return bool((work := _work) and work.pixels_a_file)


def note_compiling() -> None:
    if (work := _work) and work.pixels_a_file and (call := work.on_first_compile):
        work.on_first_compile = None
        call()
