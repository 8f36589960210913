"""Write pictures that are meant to be looked at."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import putchunk

from gpuseg.io import atomic
from gpuseg.io.authorship import SOFTWARE

_HEADER_BYTES = 33  # the signature and the first chunk


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write `uint8` RGB, or `uint8` or `uint16` grey."""
    encoded = memoryview(_encoded(np.ascontiguousarray(pixels)))
    with atomic.writing(path) as temporary, temporary.open("wb") as file:
        file.write(encoded[:_HEADER_BYTES])
        putchunk(file, b"tEXt", f"Software\0{SOFTWARE}".encode())
        file.write(encoded[_HEADER_BYTES:])


def _encoded(pixels: np.ndarray) -> bytes | bytearray | memoryview:
    from imagecodecs import PNG, PngError, png_encode

    try:  # Pillow tries every filter on every row, and takes ten times as long
        return png_encode(pixels, level=2, filter=PNG.FILTER.UP)
    except PngError:  # a side is longer than libpng's million pixels, or only a few
        encoded = BytesIO()
        Image.fromarray(pixels).save(encoded, "PNG")
        return encoded.getvalue()
