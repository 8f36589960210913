"""Notice a cut-off TIFF. tifffile makes the best of one: it drops pages and tags, or fills them with zeros."""

import logging
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod

import numpy as np
import tifffile
from tifffile import COMPRESSION, TiffFile, TiffFrame, TiffPage

from gpuseg.errors import InputError
from gpuseg.io.damage import check_declared_size

_LOSS = re.compile(
    r"invalid (page |value )?offset|circular|corrupted (tag list|file)|failed to read [0-9]+ bytes|segments, got"
)
# Above what each scheme can reach, allowing for subsampled colours and a short last strip.
_BEST_RATIOS: dict[int, int] = {
    COMPRESSION.NONE: 8,
    COMPRESSION.PACKBITS: 256,
    COMPRESSION.ADOBE_DEFLATE: 4096,
    COMPRESSION.DEFLATE: 4096,
    COMPRESSION.LZW: 8192,
    COMPRESSION.JPEG: 8192,
}
_BEST_RATIO_OF_ANY = 1 << 20


class _Listener(logging.Logger):
    """A logger outside the program's tree of them, so that no level or switch can silence it."""

    def __init__(self) -> None:
        super().__init__("tifffile")
        self.complaints: list[str] = []

    def isEnabledFor(self, level: int) -> bool:
        return level >= logging.WARNING

    def handle(self, record: logging.LogRecord) -> None:
        self.complaints.append(record.getMessage())


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)
# tifffile reports a loss only to the logger that this function returns. Other callers still get the usual one.
tifffile.tifffile.logger = lambda: _listener.get() or logging.getLogger("tifffile")


@contextmanager
def refusing_losses() -> Iterator[None]:
    listener = _Listener()
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
        for complaint in filter(_LOSS.search, listener.complaints):
            raise InputError(f"the file is cut off or damaged ({re.sub(r'<[^>]*> ', '', complaint)})")


def check_chain(tiff: TiffFile) -> None:
    """The list of pages must end within the file. tifffile would follow a long loop in it until memory ran out."""
    file = tiff.filehandle
    sizes = tiff.tiff
    offset = tiff.pages.first.offset
    seen = set()
    while offset:
        if offset in seen:
            raise InputError("the file is damaged: its list of pages is a loop")
        seen.add(offset)
        try:
            file.seek(offset)
            (tags,) = struct.unpack(sizes.tagnoformat, file.read(sizes.tagnosize))
            file.seek(offset + sizes.tagnosize + tags * sizes.tagsize)
            (offset,) = struct.unpack(sizes.offsetformat, file.read(sizes.offsetsize))
        except struct.error:
            raise InputError("the file is cut off in its list of pages") from None


def check_pages(pages: Iterable[TiffPage | TiffFrame | None]) -> None:
    """Some decoders return what there is of a strip without a word."""
    for page in pages:
        if page is None or page.keyframe is None:
            raise InputError("some of its planes are missing: the file is incomplete, or other files of its set are")
        model = page.keyframe
        if model.is_final:
            check_end(page.parent, page.dataoffsets[0] + model.nbytes)
            continue
        if min(len(page.dataoffsets), len(page.databytecounts)) < prod(model.chunked):
            raise InputError("the file is damaged: it lists too few strips or tiles for its size")
        lengths = np.array(page.databytecounts, np.float64)
        check_end(page.parent, (lengths + page.dataoffsets).max())
        bits = model.bitspersample if isinstance(model.bitspersample, int) else 1
        declared = int(np.count_nonzero(lengths)) * prod(model.chunks) * bits // 8  # a sparse file leaves tiles out
        check_declared_size(declared, int(lengths.sum()), _BEST_RATIOS.get(model.compression, _BEST_RATIO_OF_ANY))


def check_end(tiff: TiffFile, end: float) -> None:
    if end > tiff.filehandle.size:
        raise InputError("the file is cut off: its pixels run past its end")
