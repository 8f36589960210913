"""Sort a file's errors into bad input and faults worth a retry, and give each its message and exit status."""

import errno

from gpuseg.errors import BackendError, InputError
from gpuseg.io import buckets

BAD_INPUT = 2
TRY_AGAIN = 75  # EX_TEMPFAIL

_WRONG_PATH = (
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
)


def exit_status(error: BaseException) -> int:
    wrong_path = isinstance(error, OSError) and error.errno in _WRONG_PATH
    return BAD_INPUT if wrong_path or isinstance(error, InputError) else TRY_AGAIN


def ends_job(error: BaseException) -> bool:
    """A full disk, or a lost connection to a bucket."""
    is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return is_disk_full or isinstance(error, buckets.LostConnection)


def explain(error: BaseException, subject: str | None = None) -> str:
    """The cause in one line. It leaves out the file's name where that is `subject`, which the reader already has."""
    if isinstance(error, InputError | BackendError):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error) or type(error).__name__
        is_subject = subject is not None and str(error.filename) in (subject, buckets.with_addresses(subject))
        return cause if error.filename is None or is_subject else f"{error.filename}: {cause}"
    if isinstance(error, MemoryError):
        return "out of memory" + f" ({error})" * bool(str(error))
    return f"{type(error).__name__}: {error}"
