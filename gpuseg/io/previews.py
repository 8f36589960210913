"""Write pictures that are meant to be looked at."""

from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import putchunk

from gpuseg.io import atomic
from gpuseg.io.authorship import SOFTWARE

_HEADER_BYTES = 33  # the signature and the first chunk


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write `uint8` RGB, or `uint8` or `uint16` grey."""
    from imagecodecs import PNG, png_encode  # Pillow tries every filter on every row, and takes ten times as long

    encoded = memoryview(png_encode(np.ascontiguousarray(pixels), level=2, filter=PNG.FILTER.UP))
    with atomic.writing(path) as temporary, temporary.open("wb") as file:
        file.write(encoded[:_HEADER_BYTES])
        putchunk(file, b"tEXt", f"Software\0{SOFTWARE}".encode())
        file.write(encoded[_HEADER_BYTES:])
