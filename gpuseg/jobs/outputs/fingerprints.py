"""Tell whether an input is the one that a result was made from."""

import os
import stat
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.listing import files_in

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Origin:
    """An input as it was when it was read."""

    path: str
    size: int
    times: list[int]  # of the last change to its content and to anything about it; for several files, also a CRC of all
    crc: int
    layout: int | None = None  # for several files, a CRC of their places and sizes. Receipts before 0.2.0 lack it

    @property
    def content(self) -> list[int]:
        """Equal for two inputs that hold the same, wherever they lie."""
        return [self.size, self.crc, *([] if self.layout is None else [self.layout])]


class Source:
    """A file, or several that count as one, such as a Zarr store or a clip's frames. It is read at most once.

    Parameters
    ----------
    paths : Path
        What the user named.
    files : sequence of Path, optional
        The files that matter, if not all those in `paths`.
    is_read : bool
        Whether objects in a bucket count by their content, which must have been fetched, and not by their version tags.
    """

    def __init__(self, *paths: Path, files: Sequence[Path] | None = None, is_read: bool = False) -> None:
        self._paths = paths
        self.files = [file for path in paths for file in files_in(path)] if files is None else files
        # Not `cached_property`, with which Python 3.11 would let only one thread read at a time.
        self._known_name: str | None = None
        self._known_statuses: list[os.stat_result] | None = None
        self._known_crc: int | None = None
        self._is_read = is_read

    @property
    def name(self) -> str:
        if self._known_name is None:
            self._known_name = "\n".join(sorted(buckets.with_addresses(os.path.realpath(it)) for it in self._paths))
        return self._known_name

    @property
    def _statuses(self) -> list[os.stat_result]:
        if self._known_statuses is None:
            self._known_statuses = [file.stat() for file in self.files]
        return self._known_statuses

    @property
    def size(self) -> int:
        return sum(status.st_size for status in self._statuses)

    @property
    def _times(self) -> list[int]:
        if buckets.is_in_use() and any(map(buckets.holds, self.files)):  # the mirror's own times mean nothing
            return [self.crc]
        changes = [(status.st_mtime_ns, status.st_ctime_ns) for status in self._statuses]
        latest = [max(times) for times in zip(*changes, strict=True)]
        return latest if len(changes) < 2 else [*latest, zlib.crc32(repr(changes).encode())]

    @property
    def _layout(self) -> int | None:
        """A Zarr's chunk means something else in another folder, and moving a folder changes no file's times."""
        if len(self.files) < 2:
            return None
        paths = list(map(place_of, self.files))
        start = len(os.path.commonpath([min(paths), max(paths)]))
        places = [(path[start:], status.st_size) for path, status in zip(paths, self._statuses, strict=True)]
        return zlib.crc32(ascii(places).encode())

    @property
    def crc(self) -> int:
        if self._known_crc is None:
            tags = None if self._is_read else buckets.fingerprint(self.files)
            read = self.files if tags is None else [file for file in self.files if not buckets.holds(file)]
            self._known_crc = _crc(read) ^ (tags or 0)
        return self._known_crc

    @property
    def content(self) -> list[int]:
        return Origin("", self.size, [], self.crc, self._layout).content

    def origin(self) -> Origin:
        return Origin(self.name, self.size, self._times, self.crc, self._layout)

    def has_content_of(self, origin: Origin) -> bool:
        """Times settle it without a read. They change when a job stages its inputs anew, and then the content does."""
        untouched = (origin.path, origin.times) == (self.name, self._times)
        same_files = origin.size == self.size and origin.layout in (None, self._layout)
        return same_files and (untouched or origin.crc == self.crc)

    def is_same_input(self, origin: Origin) -> bool:
        return origin.path == self.name or self.has_content_of(origin)

    def is_touched_by(self, output: Path, status: os.stat_result) -> bool:
        """Whether replacing `output`, which has that `status`, would replace one of the files."""
        if stat.S_ISDIR(status.st_mode):
            return any(Path(os.path.realpath(file)).is_relative_to(os.path.realpath(output)) for file in self.files)
        return any(os.path.samestat(status, own) for own in self._statuses)


def place_of(path: Path) -> str:
    """An absolute path, in which a link keeps its own name. That of an address is the same in every run."""
    place = os.path.abspath(path)  # noqa: PTH100
    return os.path.normpath(os.sep + buckets.with_addresses(place)) if buckets.holds(path) else place


def with_companions(picture: Path) -> list[Source]:
    """A picture and, if it has any, the other files that it depends on: a world file, say, or a mosaic's tiles."""
    from gpuseg.io import vectors
    from gpuseg.io.images import dependencies

    files = [picture, *vectors.companions(picture)] if vectors.is_vector_file(picture) else dependencies(picture)
    if picture.is_dir():
        return [Source(picture, files=[file for file in files if file != picture])]
    return [Source(picture), *([Source(files=files[1:])] if files[1:] else ())]


def companions_of_frames(frames: Sequence[Path]) -> list[Source]:
    """The other files that a clip's frames depend on, as one source if there are any."""
    from gpuseg.io.images import dependencies
    from gpuseg.io.images.formats import TIFF

    if buckets.is_in_use():
        buckets.fetch_starts(list(filter(TIFF.names, frames)))
    files: list[Path] = []
    for frame in filter(Path.is_file, frames):
        with suppress(InputError, OSError):  # a damaged frame is reported when it is read
            files += dependencies(frame)[1:]
    return [Source(files=[*dict.fromkeys(files)])] if files else []


def _crc(files: Sequence[Path]) -> int:
    crc = 0
    for path in files:
        if len(files) > 1:  # their names place them
            crc = zlib.crc32(os.fsencode(path.name), crc)
        if path.is_file():  # opening a pipe could wait for ever
            with path.open("rb", buffering=0) as file:
                while block := file.read(_BLOCK_BYTES):
                    crc = zlib.crc32(block, crc)
    return crc
