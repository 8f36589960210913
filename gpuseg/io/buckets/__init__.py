"""Object storage. A command's addresses become paths in a `Mirror`, and the rest of gpuseg works on those.

A file there holds zeros until it is fetched. So whoever reads a file calls `fetch` first, or reads through
`open_file`. For a local path, those and their like do nothing.
"""

import io
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from gpuseg.errors import InputError
from gpuseg.io.buckets.mirror import Mirror
from gpuseg.io.buckets.objects import RangeReader, StoredObject, at_once
from gpuseg.io.buckets.store import SCHEMES, Changed, LostConnection, Version

__all__ = ["SCHEMES", "Changed", "LostConnection", "at_once"]

_mirror: Mirror | None = None


@contextmanager
def mirroring() -> Iterator[None]:
    """Within the block, `add` takes addresses. The mirror goes at its end or, after a kill, with the next run."""
    from tempfile import gettempdir

    from gpuseg.io import staging

    global _mirror
    temporary = Path(os.path.realpath(gettempdir()))
    staging.tidy(temporary)
    hidden = staging.Staging(temporary / f"buckets-{os.urandom(6).hex()}")
    try:
        hidden.take()
        (root := hidden.folder / "mirror").mkdir(mode=0o700)
        _mirror = Mirror(root)
        yield
    finally:
        _mirror = None
        hidden.release()


def add(address: str, role: Literal["input", "output", "report"]) -> Path:
    """List what is at an address that the user typed, and give the path that stands for it."""
    assert _mirror is not None
    path = _mirror.path_of(address)
    if role == "input":
        _mirror.add_input(path)
    elif role == "output":
        _mirror.list_folder(path, recursive=True, with_empty=False)
        path.mkdir(parents=True, exist_ok=True)
    elif not _mirror.locate(path)[1]:
        raise InputError(f"{address} is a bucket, and --report needs an object's name")
    else:
        _mirror.list_folder(path.parent, recursive=False)
    return path


def list_folder(folder: Path) -> None:
    """Let the objects that lie directly in a folder appear, where it is beside an address and not under one."""
    if _mirror is not None and holds(folder):
        _mirror.list_folder(folder, recursive=False)


def is_in_use() -> bool:
    return _mirror is not None


def holds(path: Path) -> bool:
    """Whether the path stands for an address."""
    return _mirror is not None and str(path).startswith(f"{_mirror.root}{os.sep}")


def with_addresses(text: str) -> str:
    """The text as users should read it, with each of the mirror's paths as its address."""
    return text if _mirror is None else _mirror.with_addresses(text)


def json_with_addresses(text: str) -> str:
    """`with_addresses` for what `json.dumps` gave."""
    if _mirror is None:
        return text
    root = str(_mirror.root)
    return with_addresses(text.replace(json.dumps(root)[1:-1], root))


def _objects(paths: Sequence[Path]) -> list[StoredObject]:
    return [stored for path in paths if _mirror and holds(path) for stored in _mirror.under(path)]


def size_of(path: Path) -> int:
    """The bytes of an object, or of those in a folder."""
    return sum(stored.version.size for stored in _objects([path]))


def fingerprint(paths: Sequence[Path]) -> int | None:
    """A CRC of the sizes and version tags of these objects, or of those in these folders. None if there are none."""
    if _mirror is None:
        return None
    found = [(stored, len(str(path.parent))) for path in paths for stored in _objects([path])]
    # As on a disk, names count only among several.
    versions = [(it.path[start:] * (len(found) > 1), it.version.size, it.version.tag.strip('"')) for it, start in found]
    return zlib.crc32(ascii(versions).encode()) if versions else None


def fetch(*paths: Path) -> None:
    """Fill these files, and those in these folders."""
    if _mirror is not None:
        at_once(lambda stored: stored.fetch(), [it for it in _objects(paths) if not it.has(0, it.version.size)])


def fetch_starts(paths: Sequence[Path]) -> None:
    """Fetch the first bytes of many files together, ahead of a look at each."""
    if _mirror is not None:
        at_once(lambda stored: stored.fetch(0, 1), _objects(paths))


def fetch_named(naming: Path, named: Sequence[Path]) -> None:
    """Fetch the files that another one names, or refuse if they lie outside what the user typed."""
    if _mirror is None or not holds(naming):
        return
    places = [Path(os.path.normpath(path)) for path in named]
    for place in places:
        if not _mirror.may_be_read(place):
            other = place if holds(place) else "a local file"
            raise InputError(f"it names {other}, and a file in a bucket may name only those under the job's addresses")
    for folder in {place.parent for place in places}:
        _mirror.list_folder(folder, recursive=False)
    files = [place for place in places if place.is_file()]
    for stored in _objects(files):
        stored.keep()
    fetch(*files)


def open_file(path: Path, defers_faults: bool = False) -> IO[bytes]:
    """Open a file for reading, by ranges if it is an object. With `defers_faults`, `check` raises them."""
    if _mirror is None or (stored := _mirror.objects.get(str(path))) is None:
        return path.open("rb")
    return io.BufferedReader(RangeReader(stored, defers_faults))


def check(*paths: Path) -> None:
    """Raise any fault that a reader may have passed over: a lost connection, or one in reading these files."""
    for store in _mirror.stores.values() if _mirror else ():
        if store.lost:
            raise store.lost
    for stored in _objects(paths):
        if stored.failure:
            raise stored.failure


def release(path: Path) -> None:
    """Give back the space of a file or folder that is done with, unless another input may need it."""
    for stored in _objects([path]):
        if _mirror and stored.takes_space and not _mirror.is_named_twice(Path(stored.path)):
            stored.empty()


def refresh(*paths: Path) -> None:
    """Fetch results, or their receipts, as they are now. One that has gone since it was listed goes here too."""
    if _mirror is None:
        return

    def refresh_one(stored: StoredObject) -> None:
        try:
            stored.refresh()
        except FileNotFoundError:
            _forget(Path(stored.path))

    at_once(refresh_one, [stored for stored in _objects(paths) if not stored.is_current])


def look_again(path: Path) -> None:
    """`refresh` for a file that may have appeared since the listing, or changed since the last look."""
    assert _mirror is not None
    path.parent.mkdir(parents=True, exist_ok=True)
    _mirror.note(str(path), *_mirror.locate(path), Version(0, "")).is_current = False
    refresh(path)


def list_again(folder: Path) -> None:
    """Forget what was known of the objects in a folder, and list them as they are now."""
    assert _mirror is not None
    for stored in _mirror.under(folder):
        _forget(Path(stored.path))
    if folder.is_dir():
        shutil.rmtree(folder)
    _mirror.note_listing(folder, recursive=True)


def mark_of(path: Path) -> str | None:
    """The mark that `upload` gave an object, which must have been refreshed."""
    return next((stored.mark for stored in _objects([path])), None)


def upload(source: Path, target: Path, mark: str | None = None, forced: bool = False) -> None:
    """Unless `forced`, it raises `Changed` if `target` is no longer as it was last seen."""
    assert _mirror is not None
    store, key = _mirror.locate(target)
    seen = _mirror.objects.get(str(target))
    version = store.upload(key, source, mark, seen.version if seen else None, forced)
    if source != target:
        _forget(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        _mirror.note(str(target), store, key, version)


def delete(path: Path) -> None:
    """An object, or those in a folder."""

    def delete_one(stored: StoredObject) -> None:
        stored.store.delete(stored.key)
        _forget(Path(stored.path))

    at_once(delete_one, _objects([path]))


def _forget(path: Path) -> None:
    if _mirror and _mirror.objects.pop(str(path), None):
        path.unlink(missing_ok=True)
