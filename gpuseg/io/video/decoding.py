"""Decode a video with PyAV, up to the first frame that is damaged or missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import Any

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from gpuseg.errors import InputError
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video.clip import Clip, Frame, count_chosen, prefetched
from gpuseg.io.video.pixels import Converter, is_deep
from gpuseg.limits import check_size

_MOST_B_FRAMES = 16  # in a row, in any encoder
_DEEP = (0, 65535)  # the scaler stretches 10 and 12 bits to 16
# PyAV 18, the last for Python 3.11, otherwise refuses a clip whose tags are not UTF-8.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_CUT_OFF = ("ended prematurely", "partial file")


@contextmanager
def open_video(path: Path, chosen: range) -> Iterator[Clip]:
    with _logged_errors() as errors:
        try:
            # An absolute path cannot be taken for a URL.
            container = av.open(str(path.absolute()), **_LENIENT_TAGS)
        except av.FFmpegError as error:
            hint = "its index is missing, so it is cut off or still being recorded"
            reason = hint if any("moov atom" in text for _, _, text in errors) else error.strerror
            raise InputError(f"cannot be read as a video: {reason}") from error
    # Opening reads ahead, which in a short clip is as far as the cut.
    cut_off = any(sign in text for _, _, text in errors for sign in _CUT_OFF)
    with container:
        stream = _main_stream(container)
        codec = stream.codec_context
        if codec.format is None:
            raise InputError("no frame can be decoded: the file is damaged or cut off")
        check_size(codec.width * codec.height, 3)
        codec.thread_type = "AUTO"
        frames = _numbered(_sound(_decoded(container, stream, cut_off)), stream, Converter(codec.format), chosen)
        total = stream.frames or round((container.duration or 0) / av.time_base * (stream.average_rate or 0))
        value_range = _DEEP if is_deep(codec.format) else None
        with prefetched(frames) as decoded:
            yield Clip(decoded, count_chosen(chosen, total) or None, value_range)


def _main_stream(container: InputContainer) -> VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name == "tty":  # FFmpeg would draw a text file as a terminal shows it
        raise InputError("holds no video")
    if container.format.name.endswith(("image2", "_pipe")) and is_picture(Path(container.name)):
        raise InputError("a still picture or a stack, which `gpuseg segment` takes")
    if streams[0].codec_context is None:
        raise InputError("its video is in a codec that PyAV cannot decode")
    return streams[0]


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg's (level, source, text) of each error. Its demuxers skip damage, and only their log tells of it."""
    level = av.logging.get_level()
    av.logging.set_skip_repeated(False)
    with av.logging.Capture(local=False) as errors:
        av.logging.set_level(av.logging.ERROR)
        try:
            yield errors
        finally:
            av.logging.set_level(level)


def _packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    packets = container.demux(stream)
    while True:
        with _logged_errors() as errors:
            packet = next(packets, None)
        for _, source, text in errors:
            if source == container.format.name:
                raise InputError("the file is " + ("cut off" if any(sign in text for sign in _CUT_OFF) else "damaged"))
        if packet is None:
            return
        if packet.is_corrupt:
            raise InputError("the file is damaged or cut off")
        if packet.size:
            yield packet


def _decoded(container: InputContainer, stream: VideoStream, cut_off: bool) -> Iterator[VideoFrame]:
    """Frames in the order of display. Past a fault, the decoder still holds good ones, with gaps among them."""
    fault = InputError("the file is cut off") if cut_off else None
    last = None
    try:
        # A recording may join a broadcast between two key frames, and players start at the second.
        for packet in dropwhile(lambda packet: not packet.is_keyframe, _packets(container, stream)):
            for last in stream.decode(packet):
                yield last
    except InputError as error:
        fault = error
    except av.FFmpegError as error:
        fault = InputError(f"the file is damaged: {error.strerror}")
    try:
        held = stream.decode(None)
    except av.FFmpegError as error:
        raise fault or InputError(f"the file is damaged: {error.strerror}") from error
    for frame in held:
        if fault and last and not _follows(last, frame):
            break
        yield (last := frame)
    if fault:
        raise fault


def _follows(frame: VideoFrame, later: VideoFrame) -> bool:
    if frame.pts is None or later.pts is None:
        return False
    return not frame.duration or later.pts - frame.pts <= 1.5 * frame.duration


def _sound(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    """Stop at a frame that the decoder had to patch up. The B-frames just before it were predicted from it."""
    waiting: list[VideoFrame] = []
    for frame in frames:
        if frame.is_corrupt:
            raise InputError("the file is damaged")
        waiting.append(frame)
        if frame.pict_type != PictureType.B or len(waiting) > _MOST_B_FRAMES:
            yield from waiting
            waiting.clear()
    yield from waiting


def _numbered(
    frames: Iterator[VideoFrame], stream: VideoStream, converter: Converter, chosen: range
) -> Iterator[Frame]:
    tick = stream.time_base or Fraction(1, av.time_base)
    usual = 1 / Fraction(stream.guessed_rate or 25)
    end = Fraction(0)
    for number, frame in enumerate(frames):
        time = end if frame.pts is None else frame.pts * tick  # a bare H.264 stream has no times
        duration = frame.duration * tick or usual
        end = time + duration
        if number in chosen:
            yield Frame(number, time, duration, *converter.upright(frame, stream.sample_aspect_ratio))
            if number == chosen[-1]:
                return
