"""Whether the process's work is too brief to repay compiling code for its own kind of picture.

Such work takes that code if it is at hand, and otherwise general code, which serves any number of axes and channels.
"""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_PIXELS = 25_000_000  # general code loses two tenths of a second on these; compiling takes seconds
_LEAST_PIXELS = 1_000_000  # what any file counts for, as each call then has to be redirected


_pixels_a_file = 0


@contextmanager
def expecting(files: int) -> Iterator[None]:
    """The block is all the process's work, and is brief until `note` shows otherwise."""
    global _pixels_a_file
    _pixels_a_file = MOST_PIXELS // max(files, 1)
    try:
        yield
    finally:
        _pixels_a_file = 0


def note(pixels: int) -> None:
    """One file's size."""
    global _pixels_a_file
    if max(pixels, _LEAST_PIXELS) > _pixels_a_file:
        _pixels_a_file = 0


def is_brief() -> bool:
    return bool(_pixels_a_file)
