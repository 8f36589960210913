"""A clip's labels: a BigTIFF that grows by a page a frame, and that a later run can go on with."""

import json
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from gpuseg.errors import InputError
from gpuseg.io.labels.tiff import CompressedPage, write_page
from gpuseg.io.video.clip import ClipFrame

# A BigTIFF's page starts with a directory: a count, so many tags, and a link to the next page, which is 0 in the last.
_COUNT_BYTES = 8
_TAG_BYTES = 20
_LINK_BYTES = 8
_FIRST_LINK = 8  # its offset, in the header
_BLOCK_BYTES = 1 << 20


class Extent(NamedTuple):
    """A stack as it was after some page. Adding a page changes no earlier byte but those of the last link."""

    length: int = 0
    crc: int = 0
    last_link: int = 0  # its offset
    crc_before_link: int = 0


@contextmanager
def stack_writer(path: Path, append: bool = False) -> Iterator[Callable[[ClipFrame, CompressedPage], None]]:
    """Give a function that writes a page, with its frame's number and time."""

    def write(frame: ClipFrame, page: CompressedPage) -> None:
        description = json.dumps({"frame": frame.number, "time": float(frame.time)})
        write_page(tiff, page, description=description, metadata=None)
        tiff.filehandle.flush()

    with tifffile.TiffWriter(path, bigtiff=True, ome=False, byteorder="<", append=append) as tiff:
        yield write


def extent_of(path: Path, earlier: Extent) -> Extent:
    """The stack as it is now. Only what was added since the `earlier` extent is read."""
    with path.open("rb") as file:
        link = earlier.last_link or _FIRST_LINK
        while directory := _number_at(file, link):
            link = directory + _COUNT_BYTES + _TAG_BYTES * _number_at(file, directory)
        length = os.fstat(file.fileno()).st_size
        crc_before_link = _crc(file, earlier.last_link, link, earlier.crc_before_link)
        return Extent(length, _crc(file, link, length, crc_before_link), link, crc_before_link)


def cut_back(path: Path, extent: Extent) -> None:
    """Make the stack what it was at this extent, and raise `InputError` unless every byte is as it was then."""
    if not path.exists() or path.stat().st_size < extent.length:
        raise InputError("its labels are missing")
    with path.open("r+b") as file:
        file.seek(extent.last_link)
        file.write(bytes(_LINK_BYTES))
        file.truncate(extent.length)
        if _crc(file, 0, extent.length, 0) != extent.crc:
            raise InputError("its labels are damaged")


def read_pages(path: Path, pages: range) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as tiff:
        yield from (page.asarray() for page in islice(tiff.pages, pages.start, pages.stop))


def _number_at(file: BinaryIO, offset: int) -> int:
    file.seek(offset)
    return int.from_bytes(file.read(_LINK_BYTES), "little")


def _crc(file: BinaryIO, start: int, stop: int, crc: int) -> int:
    file.seek(start)
    for offset in range(start, stop, _BLOCK_BYTES):
        crc = zlib.crc32(file.read(min(_BLOCK_BYTES, stop - offset)), crc)
    return crc
