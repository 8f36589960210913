"""Decode one strip or tile, and refuse one that holds too few pixels, which tifffile and libjpeg would pad."""

from copy import copy
from typing import Any

from tifffile import COMPRESSION, FILLORDER, TIFF, TiffPage

from gpuseg.errors import InputError

# The schemes that give bytes, and know nothing of a picture's size.
_BYTE_STREAMS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PIXTIFF,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
    COMPRESSION.ZSTD_DEPRECATED,
}
_END_OF_JPEG = b"\xff\xd9"


class SegmentDecoder:
    """`TiffPage.decode` for pages that are stored alike. Making one reads the file, and calling it does not."""

    def __init__(self, keyframe: TiffPage) -> None:
        self._page = keyframe
        self._is_byte_stream = keyframe.compression in _BYTE_STREAMS
        self._decode = (_as_uncompressed(keyframe) if self._is_byte_stream else keyframe).decode
        assert keyframe.dtype is not None
        rows = keyframe.tiledepth * keyframe.tilelength if keyframe.is_tiled else keyframe.rowsperstrip
        width = keyframe.tilewidth or keyframe.imagewidth
        self._most_bytes = rows * width * keyframe.shaped[-1] * keyframe.dtype.itemsize
        is_compressed = self._is_byte_stream and keyframe.compression != COMPRESSION.NONE
        self._decompress = TIFF.DECOMPRESSORS[keyframe.compression] if is_compressed else None

    def __call__(self, data: bytes | None, index: int, jpeg_tables: bytes | None, jpeg_header: bytes | None) -> Any:
        page = self._page
        is_whole = True
        if data is not None and self._is_byte_stream:
            data = self._decompressed(data)
            is_whole = len(data) >= self._most_bytes or self._is_long_enough(len(data), index)
        elif data is not None and page.compression == COMPRESSION.JPEG and jpeg_header is None:  # NDPI cuts up one JPEG
            is_whole = data.rfind(_END_OF_JPEG) >= 0
        if not is_whole:
            raise InputError(f"the file is damaged: its {'tile' if page.is_tiled else 'strip'} {index} is cut off")
        return self._decode(data, index, jpegtables=jpeg_tables, jpegheader=jpeg_header)

    def _decompressed(self, data: Any) -> bytes:
        if self._page.fillorder == FILLORDER.LSB2MSB:
            from imagecodecs import bitorder_decode

            data = bitorder_decode(data)
        return data if self._decompress is None else self._decompress(data, out=self._most_bytes)

    def _is_long_enough(self, length: int, index: int) -> bool:
        """Some writers leave out the parts of a tile that lie past the picture's edges."""
        page = self._page
        _, (_, z, y, x, _), (depth, height, width, samples) = self._decode(None, index)
        pixel_bits = page.bitspersample * samples if isinstance(page.bitspersample, int) else sum(page.bitspersample)
        rows = min(depth, page.imagedepth - z) * min(height, page.imagelength - y)
        padded_row, cropped_row = (-(-pixels * pixel_bits // 8) for pixels in (width, min(width, page.imagewidth - x)))
        return length >= rows * padded_row or length == rows * cropped_row


def _as_uncompressed(page: TiffPage) -> TiffPage:
    """A page that unpacks the same samples from bytes that are already decompressed."""
    plain = copy(page)
    plain.compression = COMPRESSION.NONE
    plain.fillorder = FILLORDER.MSB2LSB
    for cached in ("decode", "hash"):
        vars(plain).pop(cached, None)
    return plain
