"""HEIC, which phones save."""

from typing import IO

import numpy as np

from gpuseg.io.images.layout import FileLayout, StoredSamples, at_once
from gpuseg.runtime import threads


def describe(file: IO[bytes]) -> FileLayout:
    """The file's primary picture. libheif turns it upright, and the EXIF orientation only repeats what it did."""
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = threads.allowed() if threads.allowed() > 1 else 0  # 0 is the calling thread
    image = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    channels = image.mode.partition(";")[0]
    return FileLayout(
        (*image.size[::-1], len(channels)),
        "YXS",
        np.dtype(np.uint16 if ";" in image.mode else np.uint8),
        at_once(lambda: StoredSamples(np.atleast_3d(np.asarray(image)))),
        colour="rgb" if channels.startswith("RGB") else "grey",
        alpha=len(channels) - 1 if image.has_alpha else None,
    )
