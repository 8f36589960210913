"""Keep compiled code from one process to the next.

Numba's own cache fails where no folder can be written, and cannot read a folder that it may not write. It overlooks
changes to a function's helpers. And its index of numbered files lets two processes that fill it at once, as shards do,
pass one's code off as the other's. Here each function and signature has one file, named after all that shapes its code.
"""

import os
import pickle
import re
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

config: Any = numba.config

_LONGEST_WAIT_SECONDS = 60  # for another process, which may have been suspended
_POLL_SECONDS = 0.01

PACKAGE = Path(__file__).parents[2]
IMPORT = re.compile(r"^from gpuseg\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class Folders(NamedTuple):
    read: list[Path]
    written: Path | None


@cache
def folders() -> Folders:
    """Code goes to the first folder that can be written. Those before it may have been filled by their owner."""
    read = []
    for folder in _candidates():
        read.append(folder)
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return Folders(read, folder)
    return Folders(read, None)


def _candidates() -> Iterator[Path]:
    if config.CACHE_DIR:
        yield Path(config.CACHE_DIR, "gpuseg").absolute()
    yield PACKAGE / "__pycache__" / "compiled"
    if (own := Path(user_cache_dir("gpuseg", False))).is_absolute():  # without a home, it starts with a bare ~
        yield own
    with suppress(OSError, AttributeError):
        temporary = Path(tempfile.gettempdir(), f"gpuseg-{os.getuid()}")
        temporary.mkdir(0o700, exist_ok=True)
        status = temporary.lstat()
        # What lies there will be run, so nobody else may have put it there.
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield temporary


class Cache(NullCache):
    """One function's files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stamp = stamp(function.__code__.co_filename)  # now, as an upgrade may replace the files under a long job

    def has(self, signature: Any, context: Any) -> bool:
        name = self._name(signature, context.codegen())
        return any(os.path.isfile(folder / name) for folder in folders().read)  # noqa: PTH113, which never raises

    @contextmanager
    def waiting_lock(self, signature: Any, context: Any) -> Iterator[None]:
        """Wait for any process that is compiling this signature, as its code will come sooner than ours would."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(self.lock(signature, context, _LONGEST_WAIT_SECONDS))
            yield

    def is_being_compiled(self, signature: Any, context: Any) -> bool:
        try:
            with self.lock(signature, context):
                return False
        except OSError as error:
            return isinstance(error, TimeoutError)

    @contextmanager
    def lock(self, signature: Any, context: Any, seconds: float = 0) -> Iterator[None]:
        """Be the one process that compiles this signature, or raise TimeoutError after so many seconds."""
        from filelock import FileLock

        with ExitStack() as stack:
            if folder := folders().written:
                path = folder / f".{self._name(signature, context.codegen())}.lock"
                stack.enter_context(FileLock(path, timeout=seconds, poll_interval=_POLL_SECONDS))
                stack.callback(_remove, path)
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._name(signature, context.codegen())
        for folder in folders().read:
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                if stored[:4] == _checksum(stored[4:]):  # a machine that lost power may have left less
                    return CompileResult._rebuild(context, *pickle.loads(stored[4:]))
        context.refresh()  # only compiling needs all of Numba, which takes longer to import than all else
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if (folder := folders().written) is None or result.library.has_dynamic_globals:
            return
        pickled = serialize.dumps(result._reduce())
        draft = folder / f".{os.urandom(8).hex()}"
        with suppress(OSError):  # on a full disk, the next run compiles again
            draft.write_bytes(_checksum(pickled) + pickled)
            draft.replace(folder / self._name(signature, result.codegen))
        _remove(draft)

    def _name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        tools = sys.version, numba.__version__, llvmlite.__version__
        settings = codegen.magic_tuple(), config.OPT, config.BOUNDSCHECK
        key = function.__module__, function.__qualname__, self._stamp, [*map(str, signature)]
        return f"{function.__name__}-{sha256(repr((key, tools, settings)).encode()).hexdigest()[:32]}"


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(4)  # from 0, four bytes of zeros would pass for an empty file and its checksum


@cache
def _read(path: Path) -> tuple[int, set[Path]]:
    """A source file's checksum, and the files of the package that it imports from."""
    source = path.read_text(encoding="utf-8")
    imported = set()
    for module, names in IMPORT.findall(source):
        place = PACKAGE.joinpath(*module.split("."))
        imported |= {place / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))}
        imported.add(place.with_suffix(".py"))
    return zlib.crc32(source.encode()), {path for path in imported if path.is_file()}


@cache
def stamp(file: str) -> str:
    """A checksum of `file` and of all that it imports, directly or not."""
    seen = set()
    waiting = {Path(file)}
    while waiting:
        seen |= waiting
        waiting = {other for path in waiting for other in _read(path)[1]} - seen
    return f"{zlib.crc32(repr(sorted(_read(path)[0] for path in seen)).encode()):08x}"
