"""What every reader does about a damaged file."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpuseg.errors import InputError

BEST_DEFLATE_RATIO = 1032

_HARMLESS_BYTES = 1 << 24  # a decoder may be left to find that so much is missing
_SPARE_HANDLES = 4  # with fewer, a library may have failed to open a file and gone on without it
_NO_MEMORY = re.compile(
    r"out[ _]?of[ _]?memory|(insufficient|not enough) memory|(cannot|failed to|unable to) allocate"
    r"|allocation (error|fail)|_MEM_ERROR|MemoryError|bad_alloc|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


@contextmanager
def decoding() -> Iterator[None]:
    """Decoders fail on a damaged file with every kind of exception. The system's own faults are not the file's."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a seek to a damaged offset
            raise
        if shortage := _shortage(error):
            raise shortage from error
        if isinstance(error, InputError):
            raise
        cause = error.__cause__ if "previous exception" in str(error) else error  # as rasterio reports GDAL's
        raise InputError(f"the file is cut off, damaged or of a kind that cannot be decoded ({cause})") from error


def _shortage(error: BaseException) -> Exception | None:
    """The lack of memory or file handles behind an error. C libraries report those only in words, or not at all."""
    cause: BaseException | None = error
    while cause is not None:
        words = "" if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
        if _NO_MEMORY.search(words):
            return MemoryError(str(cause))
        if os.strerror(errno.EMFILE) in words:
            return OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        cause = cause.__cause__
    try:
        with ExitStack() as probes:
            for _ in range(_SPARE_HANDLES):
                probes.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as failure:
        if failure.errno in (errno.EMFILE, errno.ENFILE):
            return OSError(failure.errno, failure.strerror)
    return None


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Start each refusal with the file's name, which the readers leave out."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def check_declared_size(declared: int, stored: int, best_ratio: int) -> None:
    """Refuse a header that promises more bytes than `stored` could unpack to, before they are allocated."""
    if declared > max(stored * best_ratio, _HARMLESS_BYTES):
        raise InputError(
            f"the file is cut off or damaged: its header promises {declared:,} bytes of pixels, "
            f"which {stored:,} bytes cannot hold"
        )
