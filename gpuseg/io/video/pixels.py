"""Turn a decoded frame into the array of pixels that a player shows."""

from fractions import Fraction

import numpy as np
from av.sidedata.sidedata import Type
from av.video.format import VideoFormat
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

from gpuseg.io.video.clip import hide


class Converter:
    def __init__(self, stored: VideoFormat) -> None:
        self._scaler = VideoReformatter()  # setting one up costs more than a small frame
        self._layout = _layout(stored)

    def upright(self, frame: VideoFrame, pixel_aspect: Fraction | None) -> tuple[np.ndarray, Fraction]:
        """Grey or RGB pixels over the full range of `uint8` or `uint16`, and their width over their height."""
        pixels, aspect = self._pixels(frame), Fraction(pixel_aspect or 1)
        matrix = frame.side_data.get(Type.DISPLAYMATRIX)
        if matrix is not None:
            # The pixel at (x, y) is shown at (ax + cy, bx + dy). Front cameras mirror as well as turn.
            a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
            if abs(b) > abs(a):
                pixels, aspect, a, d = pixels.swapaxes(0, 1), 1 / aspect, c, b
            pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
        return pixels, aspect

    def _pixels(self, frame: VideoFrame) -> np.ndarray:
        pixels = np.atleast_3d(self._scaler.reformat(frame, format=self._layout).to_ndarray())
        return hide(pixels[..., :3], pixels[..., 3] != 0) if self._layout.startswith("rgba") else pixels


def is_deep(stored: VideoFormat) -> bool:
    return max(component.bits for component in stored.components) > 8


def _layout(stored: VideoFormat) -> str:
    components, deep = stored.components, is_deep(stored)
    if stored.has_palette or any(component.is_alpha for component in components):
        return "rgba64le" if deep else "rgba"
    if len(components) == 1 and not stored.is_bayer:
        return "gray16le" if deep else "gray"
    return "rgb48le" if deep else "rgb24"
