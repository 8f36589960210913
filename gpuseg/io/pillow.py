"""Take a Pillow image as its file would be taken."""

from contextlib import ExitStack
from io import BytesIO
from os import fsdecode
from pathlib import Path

import numpy as np
from PIL import Image

from gpuseg.io.damage import decoding
from gpuseg.io.images import ImageFile, pillow_formats, tiff
from gpuseg.io.images.formats import FORMATS, SIGNATURE_LENGTH, first_bytes
from gpuseg.io.images.readers import with_gdal


def resolve(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """The upright (H, W) or (H, W, C) pixels of the image's current frame, and a mask that is False where it is clear.

    An image that is not yet loaded is read from its file, since Pillow would cut 16-bit colour to 8 bits. A loaded one
    may have been drawn on, so it stands for the pixels that it holds.
    """
    with decoding(), ExitStack() as stack:
        file = _unread_file(image)
        path = _unread_path(image)
        if file is not None and image.format == "TIFF":
            layout = stack.enter_context(tiff.opened(file, page=image.tell()))
        else:
            layout = pillow_formats.describe_image(image) if file is None else pillow_formats.describe(file)
        if path is not None:
            layout = stack.enter_context(with_gdal(layout, path, first_bytes(path)))
        elif file is not None:
            layout = stack.enter_context(with_gdal(layout, file.getvalue(), file.getvalue()[:SIGNATURE_LENGTH]))
        frame = next(ImageFile(layout).frames())
    return (frame.pixels[..., 0] if frame.pixels.shape[-1] == 1 else frame.pixels), frame.mask


def _unread_path(image: Image.Image) -> Path | None:
    """Where the sidecars are. They do not fit a JPEG that `draft` has shrunk."""
    path = Path(fsdecode(getattr(image, "filename", "")))
    is_unread = getattr(image, "tile", None) and not getattr(image, "decoderconfig", ())
    return path if is_unread and path.is_file() else None


def _unread_file(image: Image.Image) -> BytesIO | None:
    file = getattr(image, "fp", None)
    if file is None or not getattr(image, "tile", None):
        return None
    # A JPEG has only 8 bits a sample, and `draft` may have asked it for another size.
    is_known = any(image.format == row.pillow for row in FORMATS if row.pillow)
    still = is_known and image.format != "JPEG" and not getattr(image, "is_animated", False)
    if not still and image.format != "TIFF":
        return None
    position = file.tell()
    file.seek(0)
    content = BytesIO(file.read())
    file.seek(position)
    return content
