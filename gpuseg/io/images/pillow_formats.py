"""JPEG, PNG and the other formats that Pillow reads, read in full where it would cut samples to 8 bits."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import SEEK_END, BufferedIOBase
from threading import Lock
from typing import IO, Any, cast

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageMode

from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.io.damage import BEST_DEFLATE_RATIO, check_declared_size
from gpuseg.io.images import formats
from gpuseg.io.images.layout import FileLayout, StoredSamples, at_once
from gpuseg.runtime import threads

_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")  # a JPEG's other frames are previews, and a PSD's are layers
# imagecodecs would fill a cut-off JPEG with grey. Second starts make it fail, however far its last segment reaches.
_PAST_THE_JPEG = np.frombuffer(b"\xff\xd8" * (1 << 15 | 2), np.uint8)
_GREY_MODES = ("1", "L", "LA", "La", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
# More pixels than a byte of each format can stand for. The others can describe any flat picture in a few bytes.
_MOST_PIXELS_PER_BYTE = {
    "PNG": 8 * BEST_DEFLATE_RATIO,
    "JPEG": 1024,
    "GIF": 4096,
    "PPM": 8,
    "QOI": 64,
    "TGA": 128,
    "PSD": 512,
    "BMP": 256,
}
_DECODER_BYTES = {"JPEG2000": 4, "WEBP": 1}
_limit_lock = Lock()


def describe(file: IO[bytes]) -> FileLayout:
    image = _identify(file)
    if image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False):
        raise InputError("the file is an animation, not a still picture; `gpuseg video` segments each of its frames")
    check_size(image.width * image.height, 1)
    if image.format in _MOST_PIXELS_PER_BYTE:
        check_declared_size(image.width * image.height, file.seek(0, SEEK_END), _MOST_PIXELS_PER_BYTE[image.format])
    if image.format == "PNG":
        image.info.update(_trailing_exif(file))
    # The base class reads what the header holds, where PNG's own method would decode the pixels to get past them.
    layout = _header(image, Image.Image.getexif(image))
    layout = replace(layout, decoder_bytes=_DECODER_BYTES.get(str(image.format), 0))
    if image.format == "JPEG" and image.mode in ("L", "RGB"):
        return replace(layout, read=at_once(lambda: StoredSamples(np.atleast_3d(_jpeg_pixels(file, image)))))
    decode = _exact_decoder(image)
    if decode is None:
        return layout

    def read() -> StoredSamples:
        file.seek(0)
        values = np.atleast_3d(decode(file.read()))
        if values.shape[-1] < layout.shape[-1]:  # Pillow announces RGBA for an AVIF of grey and alpha
            values = values[..., [0, 0, 0, 1][: layout.shape[-1]]]
        return StoredSamples(values)

    if image.format == "PNG" and image.tile[0].args == "LA;16B":  # which Pillow calls RGBA
        layout = replace(layout, shape=(image.height, image.width, 2), colour="grey", alpha=1)
    dtype = None if image.format in ("AVIF", "JPEG2000") else np.dtype(np.uint8 if _is_keyed_grey(image) else np.uint16)
    return replace(layout, dtype=dtype, read=at_once(read))


def describe_image(image: Image.Image) -> FileLayout:
    """The layout of the pixels that a Pillow image holds."""
    check_size(image.width * image.height, 1)
    image.load()  # which turns a TIFF upright, and drops its orientation
    return _header(image, image.getexif())


def _trailing_exif(png: IO[bytes]) -> dict[str, bytes]:
    """Some programs write a PNG's EXIF after its pixels."""
    size = png.seek(0, SEEK_END)
    png.seek(8)
    while len(header := png.read(8)) == 8 and header[4:].isalpha() and header[4:] != b"IEND":
        length = int.from_bytes(header[:4])
        if header[4:] in (b"IDAT", b"eXIf") and png.tell() + length > size:  # a reader would allocate that much
            raise InputError("the file is cut off: one of its chunks runs past its end")
        if header[4:] == b"eXIf":
            return {"exif": png.read(length)}
        png.seek(length + 4, 1)
    return {}


def _header(image: Image.Image, exif: Image.Exif) -> FileLayout:
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    if image.mode == "P":
        shape = (image.height, image.width, 1)
        read = at_once(lambda: _indices(image))
        return FileLayout(
            shape,
            "YXS",
            np.dtype(np.uint8),
            read,
            colour="palette",
            palette=lambda: _palette(image)[:, :3],
            orientation=orientation,
        )
    grey = image.mode in _GREY_MODES
    alpha = image.has_transparency_data
    count = (1 if grey else 3) + alpha
    return FileLayout(
        (image.height, image.width, count),
        "YXS",
        np.dtype(ImageMode.getmode(image.mode).typestr if image.mode.startswith(("I", "F")) else np.uint8),
        at_once(lambda: StoredSamples(np.atleast_3d(_pixels(image, grey, alpha)))),
        colour="grey" if grey else "rgb",
        alpha=count - 1 if alpha else None,
        orientation=orientation,
    )


def _indices(image: Image.Image) -> StoredSamples:
    indices = np.asarray(image)[..., None]
    return StoredSamples(indices, (_palette(image)[:, 3] != 0)[indices] if image.has_transparency_data else None)


def _palette(image: Image.Image) -> np.ndarray:
    """The RGBA that Pillow would give each of the 256 indices."""
    entries = image.resize((256, 1))
    entries.frombytes(bytes(range(256)))
    return np.asarray(entries.convert("RGBA"))[0]


def _pixels(image: Image.Image, grey: bool, alpha: bool) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # converting these would clip them
        values = np.asarray(image)
        return np.dstack([values, values != image.info["transparency"]]) if alpha else values
    mode = ("L" if grey else "RGB") + "A" * alpha
    return np.asarray(image if image.mode.upper() == mode else image.convert(mode))


def _jpeg_pixels(file: IO[bytes], image: Image.Image) -> np.ndarray:
    """Pillow holds the interpreter's lock for 10 ms to hand over a 4K picture, which caps a job's rate on many cores.

    imagecodecs runs the same decoder without it. Pillow still judges any file that has a flaw.
    """
    data = np.empty(file.seek(0, SEEK_END) + len(_PAST_THE_JPEG), np.uint8)
    file.seek(0)
    size = cast(BufferedIOBase, file).readinto(data[: -len(_PAST_THE_JPEG)].data)
    data[size : size + len(_PAST_THE_JPEG)] = _PAST_THE_JPEG
    try:
        return _decode("jpeg8", data[: size + len(_PAST_THE_JPEG)])
    except RuntimeError:
        return np.asarray(image)


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """It is lower than ours, which `describe` checks. It is set for the whole process, so lift it only for a header."""
    with _limit_lock:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


@_without_pillows_limit()
def _identify(file: IO[bytes]) -> ImageFile.ImageFile:
    """Like `Image.open`, but a damaged file of a known format raises its own error."""
    kind = formats.identify(None, file.read(formats.SIGNATURE_LENGTH))
    Image.preinit()
    if kind.pillow not in Image.OPEN:
        Image.init()
    if kind.pillow is None or kind.pillow not in Image.OPEN:  # Pillow can be built without it
        raise formats.not_a_picture()
    if kind.pillow == "AVIF":
        from PIL import AvifImagePlugin

        AvifImagePlugin.DEFAULT_MAX_THREADS = threads.allowed()
    file.seek(0)
    try:
        return Image.OPEN[kind.pillow][0](file, "")
    except (SyntaxError, OSError, IndexError, struct.error):
        if kind.signature:
            raise
        raise formats.not_a_picture() from None


def _exact_decoder(image: ImageFile.ImageFile) -> Callable[[bytes], np.ndarray] | None:
    """A decoder for the files whose samples Pillow would cut to 8 bits, or whose transparency it would miss."""
    arguments: Any = image.tile[0].args if image.tile else None
    if image.format == "PNG" and (arguments in ("LA;16B", "RGB;16B", "RGBA;16B") or _is_keyed_grey(image)):
        return lambda data: _decode("png", data)
    if image.format in ("AVIF", "JPEG2000") and image.mode in ("L", "LA", "RGB", "RGBA"):
        return lambda data: _decode("avif" if image.format == "AVIF" else "jpeg2k", data)
    if image.format == "PPM" and isinstance(arguments, tuple) and arguments[1] > 255:  # the greatest value
        shape = (image.height, image.width, len(image.getbands()))
        offset = image.tile[0].offset
        if image.tile[0].codec_name == "ppm_plain":
            return lambda data: np.array(re.sub(rb"#.*", b"", data[offset:]).split(), np.uint16).reshape(shape)
        return lambda data: np.ndarray(shape, ">u2", data, offset)
    return None


def _is_keyed_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L") and "transparency" in image.info


def _decode(codec: str, data: bytes | np.ndarray) -> np.ndarray:
    import imagecodecs

    return getattr(imagecodecs, f"{codec}_decode")(data)
