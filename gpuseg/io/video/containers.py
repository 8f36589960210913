"""Open a video's container, and read what it says about the frames that the decoder does not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video import damage
from gpuseg.io.video.clip import codec_threads
from gpuseg.io.video.pixels import Margins

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own pass over WebM's second, alpha stream
# PyAV 18, the last for Python 3.11, otherwise refuses a clip whose tags are not UTF-8.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@contextmanager
def open_container(path: Path, log: damage.Log) -> Iterator[InputContainer]:
    if not buckets.holds(path):
        with _open(str(path.absolute()), {}, log) as container:  # an absolute path cannot be taken for a URL
            yield container
        return
    # With no protocol, a playlist cannot lead FFmpeg to any other file.
    with path.open("rb") as file, _open(file, {"protocol_whitelist": "none"}, log) as container:
        yield container


def _open(source: str | IO[bytes], options: dict[str, str], log: damage.Log) -> InputContainer:
    try:
        return av.open(source, "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        damage.check_memory(error, log)
        no_index = any("moov atom" in text for _, _, text in log)
        reason = "its index is missing, so it is cut off or still being recorded" if no_index else error.strerror
        raise InputError(f"cannot be read as a video: {reason}") from error


def main_stream(container: InputContainer) -> VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name == "tty":  # FFmpeg would draw a text file as a terminal shows it
        raise InputError("holds no video")
    if container.format.name.endswith(("image2", "_pipe")) and is_picture(Path(container.name)):
        raise InputError("a still picture or a stack, which `gpuseg segment` takes")
    if streams[0].codec_context is None:
        raise InputError("its video is in a codec that PyAV cannot decode")
    return streams[0]


def has_alpha_stream(stream: VideoStream) -> bool:
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    return tags.get("alpha_mode") == "1" and stream.codec_context.name in _ALPHA_DECODERS


@contextmanager
def open_decoder(stream: VideoStream) -> Iterator[VideoCodecContext]:
    stated = stream.codec_context
    decoder = stated
    if has_alpha_stream(stream):
        decoder = cast(VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[stated.name], "r"))
        decoder.colorspace = stated.colorspace
        decoder.color_range = stated.color_range
    # FFV1 only logs a wrong checksum, and with frame threads it is not known which frame that was.
    decoder.thread_type = "SLICE" if decoder.name == "ffv1" else "AUTO"
    decoder.thread_count = codec_threads()
    try:
        yield decoder
    finally:
        # PyAV 18 frees a decoder while it holds the GIL, and waits for its threads, which need the GIL to log.
        # This waits for them without it.
        decoder.flush_buffers()


def margins(stream: VideoStream) -> Margins:
    """MP4's clean aperture, or Matroska's crop. PyAV shows a stream's side data only in FFmpeg's description."""
    with damage.verbose():
        description = cast(Any, stream.container).dumps_format()
    own = "".join(part for part in description.split("\n  Stream #0:") if re.match(rf"{stream.index}\b", part))
    found = re.search(r"^ +Frame [cC]ropping: (\d+)/(\d+)/(\d+)/(\d+)$", own, re.MULTILINE)
    return Margins(*map(int, found.groups())) if found else Margins()
