"""Convert a decoded frame to the array of pixels that a player shows."""

import errno
import threading
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer, Type
from av.video.format import VideoFormat
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace, VideoReformatter

from gpuseg.errors import InputError
from gpuseg.io.video.clip import Allocate, masked_outside

_UNSTATED = (2, 3)  # of ITU-T H.273's colour matrices: unspecified and reserved
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}
_NARROWEST_HD = 1280
_TALLEST_SD = 576
_ALIGNED_WIDTH = 32  # pixels; FFmpeg pads the rows of any other width


class Margins(NamedTuple):
    """The pixels that a container says to leave out, before the frame is rotated."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


class Converter:
    """For the frames of one stream, on any threads."""

    def __init__(
        self, stored: VideoFormat, alpha: bool, margins: Margins, pixel_aspect: Fraction | None, allocate: Allocate
    ) -> None:
        self._allocate = allocate
        self._layout = _layout(stored, alpha)
        self._margins = margins
        self._aspect = Fraction(pixel_aspect or 1)
        self._thread = threading.local()

    def upright(self, frame: VideoFrame) -> tuple[np.ndarray, Fraction]:
        """Grey or RGB pixels over the full range of `uint8` or `uint16`, and their width over their height."""
        pixels = self._cropped(self._converted(frame))
        aspect = self._aspect
        # In PyAV 18, `frame.side_data` makes a reference cycle, which keeps the frame until the collector runs.
        matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
        if matrix is not None:
            # The pixel at (x, y) is shown at (ax + cy, bx + dy). Front cameras mirror as well as rotate.
            a, b, _, c, d = np.frombuffer(cast(bytes, matrix), np.int32)[:5].tolist()
            is_sideways = abs(b) > abs(a)
            if is_sideways:
                pixels = pixels.swapaxes(0, 1)
                aspect = 1 / aspect
            down, across = (b, c) if is_sideways else (d, a)
            pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        visible = pixels[..., 3] != 0 if pixels.shape[-1] == 4 else None
        return masked_outside(np.ascontiguousarray(pixels[..., :3]), visible), aspect

    def _converted(self, frame: VideoFrame) -> np.ndarray:
        if not hasattr(self._thread, "scaler"):
            self._thread.scaler = VideoReformatter()  # setting one up costs more than a small frame
        try:
            return _reformatted(self._thread.scaler, frame, self._layout, self._allocate)
        except av.FFmpegError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL):
                raise
            matrix = _MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace}")
            raise InputError(
                f"its pixels ({frame.format.name}, colour matrix {matrix}) cannot be converted to RGB"
            ) from error

    def _cropped(self, pixels: np.ndarray) -> np.ndarray:
        left, right, top, bottom = self._margins
        inside = pixels[top : max(pixels.shape[0] - bottom, 0), left : max(pixels.shape[1] - right, 0)]
        return inside if inside.size else pixels  # players ignore a crop that leaves nothing


def _reformatted(scaler: VideoReformatter, frame: VideoFrame, layout: str, allocate: Allocate) -> np.ndarray:
    """FFmpeg's own memory is neither pinned nor in huge pages. Unless it is freed at once, it is slow to fill."""
    options: dict[str, Any] = {"src_colorspace": _matrix(frame), "threads": 1}
    if layout != "rgb24":
        return np.atleast_3d(scaler.reformat(frame, format=layout, **options).to_ndarray())
    pixels = allocate((frame.height + 1, frame.width, 3))[:-1]  # vector stores may pass the last pixel
    is_direct = hasattr(scaler, "reformat_to")  # PyAV 18, the last for Python 3.11, lacks it
    if is_direct and frame.format.name != layout and frame.width % _ALIGNED_WIDTH == 0:
        scaler.reformat_to(frame, VideoFrame.from_numpy_buffer(pixels, layout), **options)
    else:
        pixels[:] = scaler.reformat(frame, format=layout, **options).to_ndarray()
    return pixels


def has_more_than_8_bits(stored: VideoFormat) -> bool:
    return max(component.bits for component in stored.components) > 8


def _matrix(frame: VideoFrame) -> Colorspace | None:
    """The colour matrix that players assume where the frame states none."""
    if frame.colorspace not in _UNSTATED or frame.format.is_rgb:
        return None
    return Colorspace.ITU709 if frame.width >= _NARROWEST_HD or frame.height > _TALLEST_SD else Colorspace.ITU601


def _layout(stored: VideoFormat, alpha: bool) -> str:
    components = stored.components
    wide = has_more_than_8_bits(stored)
    if alpha or stored.has_palette or any(component.is_alpha for component in components):
        return "rgba64le" if wide else "rgba"
    if len(components) == 1 and not stored.is_bayer:
        return "gray16le" if wide else "gray"
    return "rgb48le" if wide else "rgb24"
