"""What every reader does about a damaged file."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuseg.errors import InputError

BEST_DEFLATE_RATIO = 1032

_HARMLESS_BYTES = 1 << 24  # a decoder may be left to find that so much is missing


@contextmanager
def decoding() -> Iterator[None]:
    """Decoders fail on a damaged file with every kind of exception. Only the system's own faults pass as they are."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a seek to a damaged offset
            raise
        cause = error.__cause__ if "previous exception" in str(error) else error  # as rasterio reports GDAL's
        raise InputError(f"the file is cut off, damaged or of a kind that cannot be decoded ({cause})") from error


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
