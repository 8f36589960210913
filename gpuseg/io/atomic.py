"""Write a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary name beside `path`. It becomes `path` if the block succeeds, and is removed if not.

    The name is hidden and ends in ``.partial``, so that what a killed process leaves is never taken for a result.
    A writer that goes by the suffix must therefore be told its format. It may make a folder there, as for a Zarr,
    but that never replaces one that holds anything.
    """
    temporary = Path(path).with_name(f".gpuseg-{os.urandom(6).hex()}.partial")
    try:
        yield temporary
        temporary.replace(path)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and str(error.filename or temporary).startswith(str(temporary)):
            error.filename, error.filename2 = os.fspath(path), None
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)
        raise
