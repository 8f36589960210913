"""The temporary folder in which a command's addresses appear as files: s3://bucket/key is ROOT/s3/bucket/key."""

import errno
import os
import re
import threading
import warnings
from collections import Counter
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.buckets.objects import StoredObject, at_once
from gpuseg.io.buckets.store import SCHEMES, Store, Version

# They decide what a folder is, so they are fetched with its listing.
_ZARR_HEADERS = ("zarr.json", ".zarray", ".zgroup", ".zattrs", "pam.aux.xml")


class Mirror:
    """Each object that was listed has a sparse file, so a job finds and names its inputs just as on a disk."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.objects: dict[str, StoredObject] = {}  # by path
        self.stores: dict[tuple[str, str], Store] = {}
        self._in_text = re.compile(re.escape(f"{root}{os.sep}") + f"({'|'.join(SCHEMES)}){re.escape(os.sep)}")
        self._inputs: Counter[Path] = Counter()
        self._readable: set[Path] = set()  # the folders within which a file may name others
        self._listed: dict[Path, bool] = {}  # and whether with all that is under it
        self._listing = threading.Lock()

    def path_of(self, address: str) -> Path:
        scheme, _, rest = address.partition("://")
        parts = rest.rstrip("/").split("/")
        if not re.fullmatch(r"[\w.-]+", parts[0]) or {"", ".", ".."} & set(parts):
            raise InputError(f"{address} is not a bucket and a key, such as {scheme}://bucket/folder")
        return self.root.joinpath(scheme.lower(), *parts)

    def with_addresses(self, text: str) -> str:
        return self._in_text.sub(r"\1://", text)

    def locate(self, path: Path) -> tuple[Store, str]:
        scheme, bucket, *parts = path.relative_to(self.root).parts
        if (scheme, bucket) not in self.stores:
            self.stores[scheme, bucket] = Store(scheme, bucket)
        return self.stores[scheme, bucket], "/".join(parts)

    def add_input(self, path: Path) -> None:
        """A folder with all that is under it, or an object with those beside it, which may be its sidecars."""
        if str(path) not in self.objects:
            self.list_folder(path, recursive=True)
        if not path.is_dir() and self.locate(path)[1]:
            self.list_folder(path.parent, recursive=False)
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, "no such object, and none under it", str(path))
        self._inputs[path] += 1
        self._readable.add(path if path.is_dir() else path.parent)
        headers = [stored for stored in self.under(path) if stored.key.rpartition("/")[2] in _ZARR_HEADERS]
        for stored in headers:
            stored.keep()
        at_once(StoredObject.fetch, headers)

    def list_folder(self, folder: Path, recursive: bool, with_empty: bool = True) -> None:
        """Once. Among outputs an empty object may be replaced anyway, or it marks a folder that is needed."""
        with self._listing:
            if any(map(self._listed.get, (folder, *folder.parents))) or (folder in self._listed and not recursive):
                return
            self.note_listing(folder, recursive, with_empty)
            self._listed[folder] = recursive

    def note_listing(self, folder: Path, recursive: bool, with_empty: bool = True) -> None:
        store, key = self.locate(folder)
        found = store.list(key, recursive)
        bucket = self.root.joinpath(*folder.relative_to(self.root).parts[:2])
        folders = {name.rpartition("/")[0] for name in found}
        for name in folders.copy():
            folders.update(name[:slash] for slash, letter in enumerate(name) if letter == "/")
        for name in sorted(folders):
            (bucket / name).mkdir(parents=True, exist_ok=True)
        for name, version in found.items():
            if name in folders and version.size:  # an empty one only marks the folder
                warnings.warn(f"{bucket / name} is passed over, since a folder has its name", stacklevel=1)
            elif name not in folders and (version.size or with_empty):
                self.note(f"{bucket}{os.sep}{name}", store, name, version)

    def note(self, path: str, store: Store, key: str, version: Version) -> StoredObject:
        if path not in self.objects:
            stored = StoredObject(store, key, version, path)
            stored.empty()
            self.objects[path] = stored
        return self.objects[path]

    def under(self, path: Path) -> list[StoredObject]:
        """The object at `path`, or those in that folder."""
        if stored := self.objects.get(str(path)):
            return [stored]
        paths = sorted(f"{folder}{os.sep}{name}" for folder, _, names in os.walk(path) for name in names)
        return [self.objects[path] for path in paths if path in self.objects]

    def may_be_read(self, path: Path) -> bool:
        return not self._readable.isdisjoint(path.parents)

    def is_named_twice(self, path: Path) -> bool:
        return sum(self._inputs[place] for place in (path, *path.parents)) > 1
