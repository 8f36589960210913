"""Write a preview one frame at a time, holding none of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from gpuseg.errors import InputError
from gpuseg.io.video.clip import ClipFrame, codec_threads

Writer = Callable[[ClipFrame, av.VideoFrame], None]

_TICK = Fraction(1, 90_000)  # MPEG's clock, which the usual frame rates divide
_BT709 = 1  # as a stream's colour space

_thread = threading.local()


def for_encoder(rgb: np.ndarray) -> av.VideoFrame:
    """The picture as the encoder takes it. Several threads may convert at once."""
    if not hasattr(_thread, "scaler"):
        _thread.scaler = VideoReformatter()
    height, width = rgb.shape[:2]
    if height % 2 or width % 2:  # 4:2:0 needs even sides
        rgb = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    picture = av.VideoFrame.from_ndarray(rgb, "rgb24")
    return _thread.scaler.reformat(
        picture, format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, threads=1
    )


@contextmanager
def preview_writer(path: Path) -> Iterator[Writer]:
    """Pictures from `for_encoder` as H.264 in MP4, which every player opens. The first frame sets the size."""
    with av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "faststart"}) as container:
        preview = _Encoder(container)
        try:
            yield preview.write
            preview.encode(None)
        finally:
            preview.drain()


class _Encoder:
    def __init__(self, container: av.container.OutputContainer) -> None:
        self._container = container
        self._stream = container.add_stream("libx264", time_base=_TICK, options={"preset": "veryfast", "bf": "0"})
        self._start: Fraction | None = None
        self._last_tick = -1
        self._durations: dict[int, int] = {}  # of the frames inside the encoder, which forgets them

    def write(self, frame: ClipFrame, picture: av.VideoFrame) -> None:
        codec = self._stream.codec_context
        if self._start is None:
            self._start = frame.time
            self._describe(frame, picture.height, picture.width)
        picture = picture.reformat(codec.width, codec.height)
        tick = round((frame.time - self._start) / _TICK)
        if tick <= self._last_tick:  # the clock jumped back, as it does where recordings were joined
            tick = self._last_tick + max(round(frame.duration / _TICK), 1)
            self._start = frame.time - tick * _TICK
        picture.pts = tick
        picture.time_base = _TICK
        self._last_tick = tick
        self._durations[tick] = round(frame.duration / _TICK)
        self.encode(picture)

    def encode(self, picture: av.VideoFrame | None) -> None:
        try:
            for packet in self._stream.encode(picture):
                packet.duration = self._durations.pop(packet.pts or 0)
                self._container.mux(packet)
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise InputError(f"an MP4 preview cannot hold frames of this size or rate ({error.strerror})") from error

    def drain(self) -> None:
        """Wait for the frames that are still being encoded, and drop them.

        PyAV frees an encoder while it holds the GIL, and waits for its threads, which need the GIL to log a frame.
        """
        if self._stream.codec_context.is_open:
            with suppress(av.FFmpegError):  # as when it is empty already
                self._stream.encode(None)

    def _describe(self, frame: ClipFrame, height: int, width: int) -> None:
        codec = self._stream.codec_context
        codec.height, codec.width = height, width
        codec.pix_fmt = "yuv420p"
        codec.framerate = (1 / frame.duration).limit_denominator(1001)
        codec.sample_aspect_ratio = frame.pixel_aspect
        codec.thread_type = "AUTO"
        codec.thread_count = codec_threads()
        codec.colorspace = _BT709
        codec.color_range = ColorRange.MPEG
        codec.color_primaries = ColorPrimaries.BT709
        codec.color_trc = ColorTrc.BT709
