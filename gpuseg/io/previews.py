"""Write pictures that are meant to be looked at."""

from pathlib import Path

import numpy as np
from PIL import Image

from gpuseg.io import atomic


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write `uint8` RGB, or `uint8` or `uint16` grey."""
    with atomic.writing(path) as temporary:
        Image.fromarray(pixels).save(temporary, "PNG", compress_level=2)
