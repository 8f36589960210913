"""The record, kept in a hidden folder beside the outputs, of what each was made from."""

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = ".gpuseg"


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


@dataclass(frozen=True)
class Origin:
    """An input as it was when it was read."""

    path: str
    size: int
    times: list[int]  # of the last change to its content, and to anything about it
    crc: int

    @classmethod
    def of(cls, path: Path) -> "Origin":
        status = path.stat()
        return cls(str(path.resolve()), status.st_size, [status.st_mtime_ns, status.st_ctime_ns], checksum(path))

    def has_content_of(self, path: Path) -> bool:
        """Times settle it without a read. They change when a job stages its inputs anew, and then the content does."""
        status = path.stat()
        untouched = self.times == [status.st_mtime_ns, status.st_ctime_ns] and self.path == str(path.resolve())
        return self.size == status.st_size and (untouched or self.crc == checksum(path))


@dataclass(frozen=True)
class Receipt:
    origin: Origin
    written: list[str]  # every file that was ever written for this input, by name
    recipe: str
    sizes: dict[str, int]  # of the outputs of that recipe
    details: dict[str, Any]

    def is_intact(self, folder: Path) -> bool:
        return all((folder / name).is_file() and (folder / name).stat().st_size == n for name, n in self.sizes.items())


def location(stem: Path, task: str) -> Path:
    return stem.parent / FOLDER / f"{stem.name}.{task}"


def load(path: Path) -> Receipt | None:
    """A receipt that is missing or not understood only means that the work is done again."""
    try:
        fields = json.loads(path.read_bytes())
        return Receipt(**{**fields, "origin": Origin(**fields["origin"])})
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError, KeyError):
        return None


def save(path: Path, receipt: Receipt) -> None:
    path.write_text(json.dumps(receipt, default=vars))


def written_in(folder: Path) -> set[str]:
    """The names of the files in `folder` that are results."""
    with os.scandir(folder / FOLDER) as entries:
        return {name for entry in entries if (receipt := load(Path(entry))) for name in receipt.written}
