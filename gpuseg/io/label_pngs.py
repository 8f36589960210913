"""Encode a picture of labels as the PNG that annotation tools and the DAVIS benchmark read."""

from io import BytesIO

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gpuseg.errors import InputError
from gpuseg.io.authorship import SOFTWARE

LARGEST_INDEXED = 255
LARGEST_LABEL = 65_535

# The colours of PASCAL VOC and DAVIS: a label's bits are dealt to red, green and blue, from their highest bit down.
_PALETTE = bytes(
    sum((label >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
    for label in range(LARGEST_INDEXED + 1)
    for channel in range(3)
)


def encode(labels: np.ndarray) -> bytes:
    """Indexed if no label is above 255, and otherwise 16-bit grey."""
    largest = int(labels.max())
    if largest > LARGEST_LABEL:
        raise InputError(
            f"a PNG holds labels up to {LARGEST_LABEL:,}, and one is {largest:,}; use --format tif or coco"
        )
    picture = Image.fromarray(labels.astype(np.uint8 if largest <= LARGEST_INDEXED else np.uint16))
    if largest <= LARGEST_INDEXED:
        picture.putpalette(_PALETTE)
    notes = PngInfo()
    notes.add_text("Software", SOFTWARE)
    picture.save(file := BytesIO(), "PNG", compress_level=2, pnginfo=notes)
    return file.getvalue()
