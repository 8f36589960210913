"""JPEG XL. Its decoder has no call for the header alone, so the header is parsed here."""

from typing import IO

import numpy as np

from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.io.images.layout import FileLayout, StoredSamples, at_once

_CODESTREAM = b"\xff\x0a"
_HEADER_BYTES = 1 << 14
_ASPECTS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_ALPHA, _SPOT_COLOUR, _BLACK, _COLOUR_FILTER = 0, 2, 4, 5  # kinds of extra channel
_GREY = 1  # a colour space


def describe(file: IO[bytes]) -> FileLayout:
    header = _Header(_start_of_codestream(file))
    check_size(header.height * header.width, 1)
    if _BLACK in header.extras or _ALPHA in header.extras[1:]:
        raise InputError("it is CMYK, or has alpha among other extra channels; save it as RGB or as a TIFF")
    shape = (header.height, header.width, header.colours + len(header.extras))

    def decode() -> StoredSamples:
        from imagecodecs import jpegxl_decode

        file.seek(0)
        values = np.atleast_3d(jpegxl_decode(file.read()))
        if values.shape != shape:  # older versions give the extra channels of a grey picture as planes
            values = np.moveaxis(values, 0, -1)
        if (values.shape, values.dtype) != (shape, header.dtype):
            raise InputError("the decoder does not give the channels that its header lists; save it as a TIFF")
        return StoredSamples(values)

    return FileLayout(
        shape,
        "YXS",
        header.dtype,
        at_once(decode),
        decoder_bytes=4,
        colour="rgb" if header.colours == 3 else "grey",
        bits=header.bits,
        alpha=header.colours if _ALPHA in header.extras else None,
    )


def _start_of_codestream(file: IO[bytes]) -> bytes:
    """It is the whole file, or lies in one box of a container, or in several."""
    start = b""
    at = 0
    while len(start) < _HEADER_BYTES:
        file.seek(at)
        box = file.read(_HEADER_BYTES)
        if not at and box.startswith(_CODESTREAM):
            return box[len(_CODESTREAM) :]
        length = int.from_bytes(box[:4])
        body = 8
        if length == 1:
            length = int.from_bytes(box[8:16])
            body = 16
        if box[4:8] in (b"jxlc", b"jxlp"):
            start += box[body + 4 * (box[4:8] == b"jxlp") : length or None]
        if length < 8:
            break
        at += length
    if not start.startswith(_CODESTREAM):
        raise InputError("the file is cut off or damaged: it holds no picture")
    return start[len(_CODESTREAM) :]


class _Header:
    """A codestream's SizeHeader, and its ImageMetadata as far as the colour space. The sizes are upright."""

    def __init__(self, start: bytes) -> None:
        self._bits = int.from_bytes(start, "little")
        self.height, self.width = self._size()
        self.bits, self.dtype = 8, np.dtype(np.uint8)
        self.colours = 3
        self.extras: list[int] = []
        if self._take(1):  # all is default
            return
        if self._take(1):
            self._extra_fields()
        self.bits, self.dtype = self._sample_type()
        self._take(1)  # whether 16 bits suffice for decoding
        self.extras = [self._extra_channel() for _ in range(self._number((0, 0), (1, 0), (2, 4), (1, 12)))]
        self._take(1)  # whether it is coded in the XYB space
        if not self._take(1):  # the colours are not the default
            self._take(1)  # whether an ICC profile follows
            self.colours = 1 if self._enumeration() == _GREY else 3

    def _take(self, count: int) -> int:
        value = self._bits & ((1 << count) - 1)
        self._bits >>= count
        return value

    def _number(self, *choices: tuple[int, int]) -> int:
        """Two bits choose an offset, and how many bits are added to it."""
        offset, count = choices[self._take(2)]
        return offset + self._take(count)

    def _enumeration(self) -> int:
        return self._number((0, 0), (1, 0), (2, 4), (18, 6))

    def _size(self) -> tuple[int, int]:
        in_eights = self._take(1)

        def side() -> int:
            return 8 * (1 + self._take(5)) if in_eights else self._number((1, 9), (1, 13), (1, 18), (1, 30))

        height = side()
        aspect = _ASPECTS[self._take(3)]
        return height, side() if aspect is None else height * aspect[0] // aspect[1]

    def _extra_fields(self) -> None:
        if self._take(3) >= 4:  # an orientation that is sideways
            self.height, self.width = self.width, self.height
        if self._take(1):  # the size to show it at
            self._size()
        if self._take(1):  # the size of a preview
            widths = (0, 0, 5, 9) if self._take(1) else (6, 8, 10, 12)
            self._take(widths[self._take(2)])
            if not self._take(3):
                self._take(widths[self._take(2)])
        if self._take(1):
            raise InputError("the file is an animation, not a still picture")

    def _sample_type(self) -> tuple[int, np.dtype]:
        if not self._take(1):
            bits = self._number((8, 0), (10, 0), (12, 0), (1, 6))
            return bits, np.dtype(np.uint8 if bits <= 8 else np.uint16 if bits <= 16 else np.uint32)
        bits = self._number((32, 0), (16, 0), (24, 0), (1, 6))
        self._take(4)  # the bits of the exponent
        return bits, np.dtype(np.float16 if bits <= 16 else np.float32)

    def _extra_channel(self) -> int:
        if self._take(1):  # the default
            return _ALPHA
        kind = self._enumeration()
        self._sample_type()
        self._number((0, 0), (3, 0), (4, 0), (1, 3))  # its reduction
        self._take(8 * self._number((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
        if kind == _COLOUR_FILTER:
            self._number((1, 0), (0, 2), (3, 4), (19, 8))
        self._take({_ALPHA: 1, _SPOT_COLOUR: 64}.get(kind, 0))
        return kind
