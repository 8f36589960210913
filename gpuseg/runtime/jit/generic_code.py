"""Decide whether the process has too little work to repay compiling code for its own kind of picture.

If so, it takes such specialised code where that is already compiled, and otherwise generic code, which serves any
number of axes and channels.
"""

from collections.abc import Iterator
from contextlib import contextmanager

MOST_PIXELS = 25_000_000  # generic code loses two tenths of a second on these; compiling takes seconds
_LEAST_PIXELS = 1_000_000  # what any file counts for, as each call then has to be redirected

_most_pixels_a_file = 0  # 0 where generic code is not wanted


@contextmanager
def expecting(files: int) -> Iterator[None]:
    """The block is all the process's work. It prefers generic code until `note` reports a file that is too large."""
    global _most_pixels_a_file
    _most_pixels_a_file = MOST_PIXELS // max(files, 1)
    try:
        yield
    finally:
        _most_pixels_a_file = 0


def note(pixels: int) -> None:
    """Report one file's size."""
    global _most_pixels_a_file
    if max(pixels, _LEAST_PIXELS) > _most_pixels_a_file:
        _most_pixels_a_file = 0


def is_preferred() -> bool:
    return bool(_most_pixels_a_file)
