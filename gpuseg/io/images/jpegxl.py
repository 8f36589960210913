"""JPEG XL. Its decoder has no call for the header alone, so the picture is decoded as it is opened."""

from typing import IO

import numpy as np

from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.io.images.layout import FileLayout, StoredSamples, at_once

_CODESTREAM = b"\xff\x0a"
_ASPECTS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def describe(file: IO[bytes]) -> FileLayout:
    from imagecodecs import jpegxl_decode

    data = file.read()
    header = _Header(_start_of_codestream(data))
    check_size(header.height * header.width, 1)
    if header.is_animated:
        raise InputError("the file is an animation, not a still picture")
    values = jpegxl_decode(data)
    if values.ndim == 3 and values.shape[1:] == header.upright_shape != values.shape[:2]:
        axes = "CYX"
        count = 1  # grey, and channels that are neither colour nor alpha
    else:
        values = np.atleast_3d(values)
        axes = "YXS"
        count = values.shape[-1]
    return FileLayout(
        values.shape,
        axes,
        values.dtype,
        at_once(lambda: StoredSamples(values)),
        colour="rgb" if count >= 3 else "grey",
        alpha=count - 1 if count in (2, 4) else None,
    )


def _start_of_codestream(data: bytes) -> bytes:
    at = 0
    while not data.startswith(_CODESTREAM, at):
        length = int.from_bytes(data[at : at + 4])
        kind = data[at + 4 : at + 8]
        body = at + (16 if length == 1 else 8)
        if length == 1:
            length = int.from_bytes(data[at + 8 : body])
        if kind not in (b"jxlc", b"jxlp") and length < 8:
            raise InputError("the file is cut off or damaged: it holds no picture")
        at = body if kind == b"jxlc" else body + 4 if kind == b"jxlp" else at + length
    return data[at + len(_CODESTREAM) : at + 64]


class _Header:
    """The first fields of a codestream: its SizeHeader, and its ImageMetadata as far as the animation flag."""

    def __init__(self, start: bytes) -> None:
        self._bits = int.from_bytes(start, "little")
        self.height, self.width = self.upright_shape = self._size()
        self.is_animated = False
        if not self._take(1) and self._take(1):  # not all default, and with the extra fields
            if self._take(3) >= 4:  # an orientation that is sideways
                self.upright_shape = (self.width, self.height)
            if self._take(1):  # the size to show it at
                self._size()
            if self._take(1):
                self._skip_preview()
            self.is_animated = bool(self._take(1))

    def _take(self, count: int) -> int:
        self._bits, value = divmod(self._bits, 1 << count)
        return value

    def _size(self) -> tuple[int, int]:
        in_eights = self._take(1)

        def side() -> int:
            return 8 * (1 + self._take(5)) if in_eights else 1 + self._take((9, 13, 18, 30)[self._take(2)])

        height = side()
        aspect = _ASPECTS[self._take(3)]
        return height, side() if aspect is None else height * aspect[0] // aspect[1]

    def _skip_preview(self) -> None:
        widths = (0, 0, 5, 9) if self._take(1) else (6, 8, 10, 12)
        self._take(widths[self._take(2)])
        if not self._take(3):
            self._take(widths[self._take(2)])
