"""The record, kept in a hidden folder beside the outputs, of what each was made from."""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuseg.io import buckets, staging
from gpuseg.jobs.outputs.fingerprints import Origin, Source

FOLDER = ".gpuseg"


@dataclass(frozen=True)
class Receipt:
    origin: Origin
    written: list[str]  # every file that was ever written for this input, by name
    recipe: str
    sizes: dict[str, int]  # of the outputs of that recipe
    details: dict[str, Any]
    checksums: dict[str, list[int]] = field(default_factory=dict)  # of those and of earlier ones that stay
    companions: list[Origin] = field(default_factory=list)  # the other files that the outputs depend on
    described: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # for earlier tables and the like
    versions: dict[str, int | None] = field(default_factory=dict)  # of outputs in a bucket, which spare a download

    @property
    def version(self) -> str | None:
        return version_in(self.recipe)

    @property
    def picture_checksums(self) -> list[int]:
        """Of the input and of the files that came with it unnamed, such as a mosaic's tiles."""
        origins = [self.origin, *(companion for companion in self.companions if not companion.path)]
        return [number for origin in origins for number in origin.content]

    def vouches_for(self, path: Path) -> bool:
        """Whether `path` is as it was written. Version 0.1 recorded only sizes."""
        version = self.versions.get(path.name)
        if version is not None and version == buckets.fingerprint([path]):
            return True
        if buckets.is_in_use() and (path.name in self.sizes or path.name in self.checksums):
            buckets.refresh(path)
        if not path.exists():
            return False
        if path.name not in self.checksums:
            return path.is_file() and self.sizes.get(path.name) == path.stat().st_size
        size, crc, *layout = self.checksums[path.name]
        return Source(path, is_read=True).has_content_of(Origin("", size, [], crc, *layout))


def version_in(recipe: str) -> str | None:
    """gpuseg's version, for the commands that have a recipe."""
    match = re.search(r'"version": "([^"]*)"', recipe)
    return match and match[1]


def objection(path: Path, receipts: Iterable[Receipt], is_same_input: Callable[[Receipt], bool]) -> str | None:
    """Why `path` may not be replaced, or None if gpuseg wrote it for the same input and it has not changed since."""
    if is_write_protected(path):
        return "is write-protected"
    if path.is_file() and not path.is_symlink() and not path.stat().st_size:
        return None  # as a power cut leaves a file that was just written
    reason = "exists, and there is no record that gpuseg wrote it"
    for receipt in receipts:
        if receipt.vouches_for(path):
            if is_same_input(receipt):
                return None
            return "is the result for " + (receipt.origin.path.replace("\n", ", ") or "generated pictures")
        if path.name in receipt.sizes or path.name in receipt.checksums:
            reason = "has been changed since gpuseg wrote it"
    return reason


def is_write_protected(path: Path) -> bool:
    """Renaming pays no heed to a file's permissions, but whoever took them away meant to keep it."""
    return not path.lstat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)


def refusal(path: Path, reason: str) -> str:
    return f"{path} {reason}; write somewhere else, or pass --overwrite to replace it"


def checksum(path: Path) -> list[int]:
    buckets.refresh(path)
    return Source(path, is_read=True).content


def location(stem: Path, command: str) -> Path:
    return stem.parent.joinpath(FOLDER, f"{stem.name}.{command}")


def make_folder(outputs: Path) -> None:
    """The folder for the receipts, open to all who may write in `outputs`, as a group's folder or /tmp is."""
    if (outputs / FOLDER).is_dir():
        return
    staging.make_folder(outputs)
    with suppress(FileExistsError):
        (outputs / FOLDER).mkdir()
        with suppress(OSError):  # some mounts have no permissions
            shutil.copymode(outputs, outputs / FOLDER)


def load(path: Path) -> Receipt | None:
    """A receipt that is missing or not understood vouches for nothing."""
    buckets.refresh(path)
    try:
        fields = json.loads(path.read_bytes())
        companions = [Origin(**companion) for companion in fields.get("companions", ())]
        return Receipt(**{**fields, "origin": Origin(**fields["origin"]), "companions": companions})
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError, KeyError, AttributeError):
        return None


def save(path: Path, receipt: Receipt) -> None:
    fields = {name: value for name, value in vars(receipt).items() if value or name != "versions"}
    path.write_bytes(buckets.json_with_addresses(json.dumps(fields, default=vars)).encode())


def written_in(folder: Path) -> set[str]:
    """The names in `folder` that a receipt lists. The picture that `demo` generates is there to be segmented."""
    buckets.refresh(folder / FOLDER)
    try:
        records = [folder / FOLDER / name for name in os.listdir(folder / FOLDER) if not name.endswith(".demo")]  # noqa: PTH208
        return {name for record in records if (receipt := load(record)) for name in receipt.written}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return set()
