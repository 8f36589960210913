"""A clip's labels: a BigTIFF that grows by a page a frame, and that a later run can go on with."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile

from gpuseg.io.labels.tiff import CompressedPage, write_page
from gpuseg.io.video.clip import ClipFrame

_COUNT_BYTES, _TAG_BYTES, _LINK_BYTES = 8, 20, 8  # of a BigTIFF's directory


@contextmanager
def stack_writer(path: Path, append: bool = False) -> Iterator[Callable[[ClipFrame, CompressedPage], int]]:
    """Give a function that writes a page, with its frame's number and time, and returns the length of the file."""

    def write(frame: ClipFrame, page: CompressedPage) -> int:
        description = json.dumps({"frame": frame.number, "time": float(frame.time)})
        write_page(tiff, page, description=description, metadata=None)
        tiff.filehandle.flush()
        return os.fstat(tiff.filehandle.fileno()).st_size

    with tifffile.TiffWriter(path, bigtiff=True, ome=False, append=append) as tiff:
        yield write


def cut_back(path: Path, pages: int, length: int) -> np.ndarray:
    """Make the file what it was when it had this many pages and this length, and give the last of them."""
    with tifffile.TiffFile(path) as tiff:
        last = tiff.pages[pages - 1].aspage()
        link, labels = last.offset + _COUNT_BYTES + _TAG_BYTES * len(last.tags), last.asarray()
    with path.open("r+b") as file:
        file.seek(link)
        file.write(bytes(_LINK_BYTES))
        file.truncate(length)
    return labels


def read_pages(path: Path, pages: range) -> Iterator[np.ndarray]:
    with tifffile.TiffFile(path) as tiff:
        yield from (page.asarray() for page in islice(tiff.pages, pages.start, pages.stop))
