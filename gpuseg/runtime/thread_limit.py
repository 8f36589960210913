"""The user's limit on threads, and the cores that the process may use within it."""

import os
from functools import cache
from numbers import Integral

from gpuseg.errors import InputError

_limit: int | None = None


def set_num_threads(count: int | None) -> None:
    """Limit the threads on which gpuseg computes, in this process. Labels do not depend on it.

    At 1, all work runs on the calling thread, and no helper process starts. Calls that are under way, such as an
    open `stream`, keep the threads that they have.

    Parameters
    ----------
    count : int or None
        It overrides the environment variable `NUMBA_NUM_THREADS`. None goes back to that, or to all the cores.

    See Also
    --------
    get_num_threads : The number in force.

    Examples
    --------
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    global _limit
    if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or count < 1):
        raise InputError(f"the number of threads must be a whole number, 1 or more, or None, not {count!r}")
    _limit = None if count is None else int(count)


def get_num_threads() -> int:
    """How many threads gpuseg computes on: the cores that the process may use, or the limit if that is lower.

    See Also
    --------
    set_num_threads : Set the limit.
    """
    return within_limit(_cores())


def stated_limit() -> int | None:
    """That of `set_num_threads`, or else of the environment. Numba itself warns of a value that is no number."""
    variable = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return _limit or (int(variable) if variable.isdecimal() else 0) or None


def within_limit(threads: int) -> int:
    return min(threads, stated_limit() or threads)


@cache
def _cores() -> int:
    """Within the process's affinity and a container's quota."""
    try:
        from joblib import cpu_count
    except RuntimeError:  # it cannot be imported once the main thread has ended
        return os.cpu_count() or 1
    return int(cpu_count())
