"""Decode a video with PyAV, up to the first frame that is damaged or missing."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.io.video import containers, damage
from gpuseg.io.video.clip import (
    EVERY_FRAME,
    SAMPLED_FRAMES,
    Allocate,
    Clip,
    ClipFrame,
    count_chosen,
    pageable,
    readers,
    sampled,
)
from gpuseg.io.video.damage import CUT_OFF, DAMAGED, Log
from gpuseg.io.video.pixels import Converter, has_more_than_8_bits
from gpuseg.runtime.pipeline import ahead, prefetched

_MOST_B_FRAMES = 16  # in a row, in any encoder
_MOST_DECODED = 256  # frames of a clip that is sampled by decoding it, without first seeking its intra frames
_SAMPLING_STRIDE = 25  # for a clip that does not state its length
_NO_FRAME = f"no frame can be decoded: {DAMAGED} or cut off"
_WITHOUT_DISPLAY_TIMES = ("avi", "asf")  # containers that store only the order of decoding


class _Decoded(NamedTuple):
    number: int
    time: Fraction
    duration: Fraction
    frame: VideoFrame


@contextmanager
def open_video(path: Path, chosen: range, allocate: Allocate) -> Iterator[Clip]:
    with damage.error_log() as log, _reading(path, chosen, log, allocate=allocate) as clip:
        yield clip


@contextmanager
def _reading(path: Path, chosen: range, log: Log, share: float = 0, allocate: Allocate = pageable) -> Iterator[Clip]:
    """With a `share`, it starts at an intra frame about that far through the clip."""
    with containers.open_container(path, log) as container:
        stream = containers.main_stream(container)
        stored = stream.codec_context.format
        if stored is None:
            damage.check_memory(None, log)
            raise InputError(_NO_FRAME)
        check_size(stream.codec_context.width * stream.codec_context.height, 3)
        cut_off = damage.is_cut_off(path, stream, log)
        log.clear()
        aspect = _fraction(stream.sample_aspect_ratio or 1)
        converter = Converter(stored, containers.has_alpha_stream(stream), containers.margins(stream), aspect, allocate)

        def convert(decoded: _Decoded) -> ClipFrame:
            return ClipFrame(decoded.number, decoded.time, decoded.duration, *converter.upright(decoded.frame))

        total = stream.frames or round((container.duration or 0) / av.time_base * (stream.average_rate or 0))
        if share:
            container.seek((container.start_time or 0) + round(share * (container.duration or 0)))
        intact = _until_corrupt(_decoded(container, stream, log, cut_off), log)
        with closing(_converted(convert, _numbered(intact, stream, chosen))) as frames:
            map_all = partial(_map_all, path, log) if has_more_than_8_bits(stored) else None
            yield Clip(
                frames, count_chosen(chosen, total) or None, map_all=map_all, sample=partial(_sample, path, log, total)
            )


def _converted(
    convert: Callable[[_Decoded], ClipFrame], decoded: Iterator[_Decoded]
) -> Generator[ClipFrame, None, None]:
    """Decode on one thread and convert on several, from the first frame that is asked for."""
    with prefetched(decoded) as ready:
        yield from ahead(convert, ready, readers())


def _map_all(path: Path, log: Log, work: Callable[[np.ndarray], Any]) -> Iterator[Any]:
    # Damage is reported by the main reading, after the frames before it.
    with suppress(InputError), _reading(path, EVERY_FRAME, log) as clip:
        yield from ahead(lambda frame: work(frame.pixels), clip.frames, readers())
    log.clear()


def _sample(path: Path, log: Log, total: int) -> Iterator[np.ndarray]:
    """Intra frames if there are enough, since the others can be reached only by decoding the whole clip."""
    times = set()
    for number in range(SAMPLED_FRAMES if total > _MOST_DECODED else 0):
        with (
            suppress(InputError, av.FFmpegError),
            _reading(path, range(1), log, (number + 0.5) / SAMPLED_FRAMES) as clip,
        ):
            for frame in clip.frames:
                if frame.time not in times:
                    times.add(frame.time)
                    yield frame.pixels
        log.clear()
    if 2 * len(times) < SAMPLED_FRAMES:
        with suppress(InputError), _reading(path, sampled(total) or EVERY_FRAME[::_SAMPLING_STRIDE], log) as clip:
            yield from (frame.pixels for frame in clip.frames)
        log.clear()


def _packets(container: InputContainer, stream: VideoStream, log: Log) -> Iterator[av.Packet]:
    for packet in container.demux(stream):  # the last is always empty
        damage.check(log, container.format.name)
        if packet.is_corrupt:
            raise InputError(f"{DAMAGED} or cut off")
        if packet.size:
            yield packet


def _decoded(container: InputContainer, stream: VideoStream, log: Log, cut_off: bool) -> Iterator[VideoFrame]:
    with containers.open_decoder(stream) as decoder:
        yield from _until_fault(container, stream, decoder, log, cut_off)


def _until_fault(
    container: InputContainer, stream: VideoStream, decoder: VideoCodecContext, log: Log, cut_off: bool
) -> Iterator[VideoFrame]:
    """Frames in the order of display. Past a fault, the decoder still holds good ones, with gaps among them."""
    fault = InputError(CUT_OFF) if cut_off else None
    last = None
    retime = _Retimer(stream) if container.format.name in _WITHOUT_DISPLAY_TIMES else iter
    try:
        # A recording may join a broadcast between two intra frames, and players start at the second.
        for packet in dropwhile(lambda packet: not packet.is_keyframe, _packets(container, stream, log)):
            frames = decoder.decode(packet)
            damage.check(log, container.format.name)
            for last in retime(frames):
                yield last
    except InputError as error:
        fault = error
    except av.FFmpegError as error:
        damage.check_memory(error, log)
        fault = fault or InputError(f"{DAMAGED}: {error.strerror}")
    try:
        held = decoder.decode(None)
    except av.FFmpegError as error:
        damage.check_memory(error, log)
        raise fault or InputError(f"{DAMAGED}: {error.strerror}") from error
    for frame in retime(held):
        if fault and last and not _follows(last, frame):
            break
        yield (last := frame)
    if fault or not last:
        raise fault or InputError(_NO_FRAME)


class _Retimer:
    """A frame is shown when the decoder lets it out, less the delay with which it let out the first."""

    def __init__(self, stream: VideoStream) -> None:
        self._start = stream.start_time or 0
        self._delay: int | None = None

    def __call__(self, frames: list[VideoFrame]) -> Iterator[VideoFrame]:
        for frame in frames:
            if self._delay is None and frame.dts is not None:
                self._delay = frame.dts - self._start
            frame.pts = None if frame.dts is None else frame.dts - (self._delay or 0)
            yield frame


def _follows(frame: VideoFrame, later: VideoFrame) -> bool:
    if frame.pts is None or later.pts is None:
        return False
    return not frame.duration or later.pts - frame.pts <= 1.5 * frame.duration


def _until_corrupt(frames: Iterator[VideoFrame], log: Log) -> Iterator[VideoFrame]:
    """Stop at a frame that the decoder had to patch up. The B-frames just before it were predicted from it."""
    waiting: list[VideoFrame] = []
    for frame in frames:
        if frame.is_corrupt:
            damage.check_memory(None, log)
            raise InputError(DAMAGED)
        waiting.append(frame)
        if frame.pict_type != PictureType.B or len(waiting) > _MOST_B_FRAMES:
            yield from waiting
            waiting.clear()
    yield from waiting


def _numbered(frames: Iterator[VideoFrame], stream: VideoStream, chosen: range) -> Iterator[_Decoded]:
    tick = stream.time_base or Fraction(1, av.time_base)
    usual = 1 / _fraction(stream.guessed_rate or 25)
    end = Fraction(0)
    for number, frame in enumerate(frames):
        time = end if frame.pts is None else frame.pts * tick  # a bare H.264 stream has no times
        duration = frame.duration * tick or usual
        end = time + duration
        if number in chosen:
            yield _Decoded(number, time, duration, frame)
            if number == chosen[-1]:
                return


def _fraction(ratio: Any) -> Fraction:
    """PyAV 19 gives ratios in a type of its own."""
    return Fraction(ratio.numerator, ratio.denominator)
