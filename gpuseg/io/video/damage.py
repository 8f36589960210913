"""Notice the damage that FFmpeg passes over without an error."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av.logging
from av.video.stream import VideoStream

from gpuseg.errors import InputError

Log = list[tuple[int, str, str]]  # the level, source and text of each message

CUT_OFF = "the file is cut off"
DAMAGED = "the file is damaged"

_SIGNS_OF_TRUNCATION = ("ended prematurely", "partial file")
_SIGNS_OF_NO_MEMORY = ("get_buffer() failed", "ailed to allocate", "ould not allocate", "annot allocate")
_TRANSPORT_PACKETS = (188, 192, 204)  # bytes
_UNKNOWN_LENGTH = 0xFFFFFFFF  # in an AVI that was written to a pipe


@contextmanager
def error_log() -> Iterator[Log]:
    """Collect FFmpeg's errors. Its demuxers skip what they cannot read, and only the log tells of it."""
    av.logging.set_skip_repeated(False)
    with av.logging.Capture(local=False) as log:
        av.logging.set_level(av.logging.ERROR)
        try:
            yield log
        finally:
            av.logging.set_level(av.logging.PANIC)  # None would trip a decoder's thread that is about to log


@contextmanager
def verbose() -> Iterator[None]:
    """Inside `error_log`, let FFmpeg's descriptions through."""
    av.logging.set_level(av.logging.INFO)
    try:
        yield
    finally:
        av.logging.set_level(av.logging.ERROR)


def check_memory(error: av.FFmpegError | None, log: Log) -> None:
    """Raise MemoryError if that is why FFmpeg failed. Many decoders report it as invalid data, and log the cause."""
    exhausted = error is not None and error.errno in (errno.ENOMEM, errno.EAGAIN)  # the second is for a thread
    texts = " ".join(text for _, _, text in log)
    absurd = "image parameters invalid" in texts  # a damaged header asked for the buffer
    if exhausted or (not absurd and any(sign in texts for sign in _SIGNS_OF_NO_MEMORY)):
        raise MemoryError("while decoding") from error


def check(log: Log, demuxer: str) -> None:
    """Empty the log, and raise if it tells of lost data. Decoders also log flaws that do no harm."""
    check_memory(None, log)
    while log:
        _, source, text = log.pop(0)
        if source == demuxer or "CRC mismatch" in text:
            raise InputError(CUT_OFF if _tells_of_truncation(text) else DAMAGED)


def is_cut_off(path: Path, stream: VideoStream, opening_log: Log) -> bool:
    """Whether the file is known to be cut off once it is open. Opening reads ahead, in a short clip up to its end."""
    size = path.stat().st_size
    demuxer = stream.container.format.name
    index = stream.index_entries
    if demuxer.startswith("mov,") and len(index):
        last_packet = index[len(index) - 1]
        return last_packet.pos + last_packet.size > size
    if demuxer == "mpegts":
        return all(size % packet for packet in _TRANSPORT_PACKETS)
    if demuxer == "avi":
        with path.open("rb") as file:
            declared = int.from_bytes(file.read(8)[4:], "little")  # the bytes after these eight
        return size - 8 < declared < _UNKNOWN_LENGTH
    return any(_tells_of_truncation(text) for _, _, text in opening_log)


def _tells_of_truncation(text: str) -> bool:
    return any(sign in text for sign in _SIGNS_OF_TRUNCATION)
