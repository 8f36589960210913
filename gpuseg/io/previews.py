"""Write pictures that are meant to be looked at."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gpuseg.io import atomic
from gpuseg.io.authorship import SOFTWARE


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write `uint8` RGB, or `uint8` or `uint16` grey."""
    notes = PngInfo()
    notes.add_text("Software", SOFTWARE)
    with atomic.writing(path) as temporary:
        Image.fromarray(pixels).save(temporary, "PNG", compress_level=2, pnginfo=notes)
