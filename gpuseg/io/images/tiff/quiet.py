"""Keep tifffile's log out of gpuseg's output, without silencing it for the rest of the program."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)
logging.getLogger("tifffile").addFilter(lambda _record: not _is_quiet.get())


@contextmanager
def quietly() -> Iterator[None]:
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
