"""Take a Pillow image as its file would be taken."""

from io import BytesIO

import numpy as np
from PIL import Image

from gpuseg.io.images import ImageFile, ordinary, tiff
from gpuseg.io.images.file import decoding
from gpuseg.io.images.formats import PILLOW_FORMATS
from gpuseg.io.images.layout import Layout


def resolve(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """The upright (H, W) or (H, W, C) pixels of the image's current frame, and a mask that is False where it is clear.

    An image that is not yet loaded is read from its file, since Pillow would cut deep colour to 8 bits. A loaded one
    may have been drawn on, so it stands for the pixels that it holds.
    """
    with decoding():
        file = _unread_file(image)
        if file is not None and image.format == "TIFF":
            with tiff.opened(file, page=image.tell()) as layout:
                return _pixels_and_mask(layout)
        return _pixels_and_mask(ordinary.describe_image(image) if file is None else ordinary.describe(file))


def _unread_file(image: Image.Image) -> BytesIO | None:
    file = getattr(image, "fp", None)
    if file is None or not getattr(image, "tile", None):
        return None
    # A JPEG has nothing deep to lose, and `draft` may have asked it for another size.
    still = image.format in PILLOW_FORMATS and image.format != "JPEG" and not getattr(image, "is_animated", False)
    if not still and image.format != "TIFF":
        return None
    position = file.tell()
    file.seek(0)
    content = BytesIO(file.read())
    file.seek(position)
    return content


def _pixels_and_mask(layout: Layout) -> tuple[np.ndarray, np.ndarray | None]:
    frame = next(ImageFile(layout).frames())
    return (frame.pixels[..., 0] if frame.pixels.shape[-1] == 1 else frame.pixels), frame.mask
