"""The hidden folder in which a run writes, and the lock that tells a live run's folder from a killed one's."""

import errno
import os
import shutil
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain, count, takewhile
from pathlib import Path
from time import sleep, time

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from gpuseg.errors import InputError
from gpuseg.runtime import interrupts

_SUFFIX = ".gpuseg~"
_PRIVATE_SUFFIX = ".gpuseg-private~"
_LOCK = ".lock"
_OWNER = ".owner"
_ABANDONED_SECONDS = 24 * 3600
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)  # from NFS without its daemon, Lustre, FUSE
_POLL_SECONDS = 0.05
_QUIET_POLLS = 2  # another run's `tidy` holds a folder for a moment


class Staging:
    """The folder beside `stem`. One run at a time has it, and the system takes it from a run that dies.

    On a mount without locks a run cannot know that another has died, so it takes a private folder and does not wait.
    `folder` is therefore settled only by `take`. On some mounts a lock binds only its own machine, so the folder also
    names its owner.
    """

    def __init__(self, stem: Path, folder: Path | None = None) -> None:
        self._stem = stem
        self.folder = folder or stem.with_name(f".{stem.name}{_SUFFIX}")
        self._lock: BaseFileLock | None = None
        self._owner = f"{socket.gethostname()}\n{os.urandom(6).hex()}".encode()

    def take(self, check: Callable[[], None] = lambda: None) -> None:
        """Wait for the folder, calling `check` meanwhile, and empty it."""
        for polls in count():
            try:
                if self._lock is not None:
                    return
                if self._try_to_take():
                    (self.folder / _OWNER).write_bytes(self._owner)
                    return
            except OSError as error:
                if error.errno not in _NO_LOCKS or self._is_private:
                    raise
                self._go_private()
            if polls == _QUIET_POLLS:
                warnings.warn(f"waiting for another run, which is writing {self._stem}", stacklevel=1)
            check()
            sleep(_POLL_SECONDS)

    def _go_private(self) -> None:
        with suppress(OSError):
            if all(entry.name == _LOCK for entry in self.folder.iterdir()):
                shutil.rmtree(self.folder)
        self.folder = self.folder.with_name(f".{os.urandom(6).hex()}{_PRIVATE_SUFFIX}")

    @property
    def _is_private(self) -> bool:
        return self.folder.name.endswith(_PRIVATE_SUFFIX)

    def tidy(self) -> None:
        """Remove the folder if a killed run left it. Another machine's run counts as alive for a day after it wrote."""
        machine = self._recorded_owner().partition(b"\n")[0]
        if machine and machine != self._owner.partition(b"\n")[0]:
            last_write = max(path.lstat().st_mtime for path in self.folder.rglob("*"))
            if time() - last_write < _ABANDONED_SECONDS:
                return
        if self._try_to_take():
            self.release()

    def check_intact(self) -> None:
        """Raise if another run, or a person, has emptied the folder since `take`. What it holds may then be partial."""
        if self._recorded_owner() != self._owner:
            raise OSError(errno.ESTALE, "its unfinished files were removed, perhaps by another run", str(self._stem))

    def _recorded_owner(self) -> bytes:
        try:
            return (self.folder / _OWNER).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    @interrupts.unbroken
    def release(self) -> None:
        if (lock := self._lock) is None:
            return
        with suppress(OSError):
            if self._recorded_owner() in (b"", self._owner):
                self._empty()
        self._lock = None
        interrupts.last_duties.discard(self.release)
        if not self._is_private:  # a soft lock removes its own file
            with suppress(OSError):
                (self.folder / _LOCK).unlink()  # a run that has it open notices, and makes another
        lock.release()
        with suppress(OSError):
            self.folder.rmdir()

    @interrupts.unbroken
    def _try_to_take(self) -> bool:
        make_folder(self.folder.parent)
        # A soft lock names its process, so on the same machine it can be taken from one that has died.
        kind = SoftFileLock if self._is_private else partial(FileLock, fallback_to_soft=False)
        lock = kind(self.folder / _LOCK, blocking=False, thread_local=False)
        try:
            self._make()
            with suppress(FileExistsError, FileNotFoundError):  # its holder has just removed the folder
                lock.acquire()
        except Timeout:
            return False
        except OSError as error:
            error.filename = str(self.folder.parent)
            raise
        if lock.is_locked:
            self._lock = lock
            interrupts.last_duties.add(self.release)
            self._empty()
        return lock.is_locked

    def _make(self) -> None:
        try:
            self.folder.mkdir()
        except FileExistsError:
            if self.folder.is_file() or self.folder.is_symlink():
                raise InputError(f"{self.folder} stands where gpuseg needs a folder to write in") from None

    def _empty(self) -> None:
        for entry in self.folder.iterdir():
            if entry.name != _LOCK:
                remove(entry)


def make_folder(folder: Path) -> None:
    """With its parents. `mkdir` would recurse for each, and a deep tree has more than Python allows."""
    for missing in reversed([*takewhile(lambda path: not path.exists(), chain([folder], folder.parents))]):
        missing.mkdir(exist_ok=True)


def remove(path: Path) -> None:
    """Remove a file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def tidy(folder: Path) -> None:
    """Remove what killed runs left in `folder`, whatever they were working on."""
    with suppress(OSError):
        for left in folder.glob(".?*.gpuseg*~"):
            if left.name.endswith((_SUFFIX, _PRIVATE_SUFFIX)):
                with suppress(OSError, InputError):  # it may be another user's
                    Staging(left, folder=left).tidy()
