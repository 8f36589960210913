"""Decode a video with PyAV, up to the first frame that is damaged or missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video import damage
from gpuseg.io.video.clip import Clip, ClipFrame, count_chosen
from gpuseg.io.video.damage import CUT_OFF, DAMAGED, Log
from gpuseg.io.video.pixels import Converter, is_deep
from gpuseg.runtime.pipeline import prefetched

_MOST_B_FRAMES = 16  # in a row, in any encoder
_NO_FRAME = f"no frame can be decoded: {DAMAGED} or cut off"
_DEEP = (0, 65535)  # the scaler stretches 10 and 12 bits to 16
# PyAV 18, the last for Python 3.11, otherwise refuses a clip whose tags are not UTF-8.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@contextmanager
def open_video(path: Path, chosen: range) -> Iterator[Clip]:
    with damage.error_log() as log, _open(path, log) as container:
        stream = _main_stream(container)
        codec = stream.codec_context
        if codec.format is None:
            raise InputError(_NO_FRAME)
        check_size(codec.width * codec.height, 3)
        # FFV1 only logs a wrong checksum, and with frame threads it is not known which frame that was.
        codec.thread_type = "SLICE" if codec.name == "ffv1" else "AUTO"
        cut_off = damage.is_cut_off(path, stream, log)
        log.clear()
        sound = _sound(_decoded(container, stream, log, cut_off))
        total = stream.frames or round((container.duration or 0) / av.time_base * (stream.average_rate or 0))
        with prefetched(_numbered(sound, stream, Converter(codec.format), chosen)) as frames:
            yield Clip(frames, count_chosen(chosen, total) or None, _DEEP if is_deep(codec.format) else None)


def _open(path: Path, log: Log) -> InputContainer:
    try:
        return av.open(str(path.absolute()), "r", **_LENIENT_TAGS)  # an absolute path cannot be taken for a URL
    except av.FFmpegError as error:
        no_index = any("moov atom" in text for _, _, text in log)
        reason = "its index is missing, so it is cut off or still being recorded" if no_index else error.strerror
        raise InputError(f"cannot be read as a video: {reason}") from error


def _main_stream(container: InputContainer) -> VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name == "tty":  # FFmpeg would draw a text file as a terminal shows it
        raise InputError("holds no video")
    if container.format.name.endswith(("image2", "_pipe")) and is_picture(Path(container.name)):
        raise InputError("a still picture or a stack, which `gpuseg segment` takes")
    if streams[0].codec_context is None:
        raise InputError("its video is in a codec that PyAV cannot decode")
    return streams[0]


def _packets(container: InputContainer, stream: VideoStream, log: Log) -> Iterator[av.Packet]:
    for packet in container.demux(stream):  # the last is always empty
        damage.check(log, container.format.name)
        if packet.is_corrupt:
            raise InputError(f"{DAMAGED} or cut off")
        if packet.size:
            yield packet


def _decoded(container: InputContainer, stream: VideoStream, log: Log, cut_off: bool) -> Iterator[VideoFrame]:
    """Frames in the order of display. Past a fault, the decoder still holds good ones, with gaps among them."""
    fault = InputError(CUT_OFF) if cut_off else None
    last = None
    try:
        # A recording may join a broadcast between two key frames, and players start at the second.
        for packet in dropwhile(lambda packet: not packet.is_keyframe, _packets(container, stream, log)):
            frames = stream.decode(packet)
            damage.check(log, container.format.name)
            for last in frames:
                yield last
    except InputError as error:
        fault = error
    except av.FFmpegError as error:
        fault = fault or InputError(f"{DAMAGED}: {error.strerror}")
    try:
        held = stream.decode(None)
    except av.FFmpegError as error:
        raise fault or InputError(f"{DAMAGED}: {error.strerror}") from error
    for frame in held:
        if fault and last and not _follows(last, frame):
            break
        yield (last := frame)
    if fault or not last:
        raise fault or InputError(_NO_FRAME)


def _follows(frame: VideoFrame, later: VideoFrame) -> bool:
    if frame.pts is None or later.pts is None:
        return False
    return not frame.duration or later.pts - frame.pts <= 1.5 * frame.duration


def _sound(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    """Stop at a frame that the decoder had to patch up. The B-frames just before it were predicted from it."""
    waiting: list[VideoFrame] = []
    for frame in frames:
        if frame.is_corrupt:
            raise InputError(DAMAGED)
        waiting.append(frame)
        if frame.pict_type != PictureType.B or len(waiting) > _MOST_B_FRAMES:
            yield from waiting
            waiting.clear()
    yield from waiting


def _numbered(
    frames: Iterator[VideoFrame], stream: VideoStream, converter: Converter, chosen: range
) -> Iterator[ClipFrame]:
    tick = stream.time_base or Fraction(1, av.time_base)
    usual = 1 / Fraction(stream.guessed_rate or 25)
    end = Fraction(0)
    for number, frame in enumerate(frames):
        time = end if frame.pts is None else frame.pts * tick  # a bare H.264 stream has no times
        duration = frame.duration * tick or usual
        end = time + duration
        if number in chosen:
            yield ClipFrame(number, time, duration, *converter.upright(frame, stream.sample_aspect_ratio))
            if number == chosen[-1]:
                return
