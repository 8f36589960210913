"""Animated GIF, PNG, WebP and AVIF, read by Pillow: FFmpeg lacks animated WebP, and accepts a cut-off GIF."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from gpuseg.errors import InputError
from gpuseg.io.damage import decoding
from gpuseg.io.video.clip import Clip, ClipFrame, masked_outside, sampled

_SHORTEST_DELAY = 10  # milliseconds
_BROWSER_DELAY = 100  # what browsers play in place of a delay that is no longer than that
_PNG_DEPTH = 24  # the offset of the bit depth in the file
_GIF_END = b"\0;"


def is_animation(start: bytes) -> bool:
    """Whether a file with these first bytes is for this module. Pillow would cut a 16-bit PNG to 8."""
    if start.startswith(b"\x89PNG"):
        return start[_PNG_DEPTH : _PNG_DEPTH + 1] != bytes([16])
    return start.startswith(b"GIF8") or start[8:12] == b"WEBP" or start[4:12] == b"ftypavis"


@contextmanager
def open_animation(path: Path, chosen: range) -> Iterator[Clip]:
    with decoding():
        image = Image.open(path)
    with image:
        yield Clip(_frames(image, path, chosen), sample=partial(_sample, path))


def _sample(path: Path) -> Iterator[np.ndarray]:
    with suppress(InputError), decoding(), Image.open(path) as image:  # damage is reported when its frame is read
        yield from (frame.pixels for frame in _frames(image, path, sampled(getattr(image, "n_frames", 1))))


def _frames(image: Image.Image, path: Path, chosen: range) -> Iterator[ClipFrame]:
    time = Fraction(0)
    with decoding():
        if image.format != "GIF" and not getattr(image, "is_animated", False):
            raise InputError("a still picture, which `gpuseg segment` takes")
        poster = bool(image.info.get("default_image"))  # a PNG's picture for viewers that do not animate
        for number, frame in enumerate(islice(ImageSequence.Iterator(image), poster, None)):
            frame.load()  # WebP gives the duration only now
            delay = round(frame.info.get("duration", 0))
            duration = Fraction(delay if delay > _SHORTEST_DELAY else _BROWSER_DELAY, 1000)
            if number in chosen:
                rgba = np.asarray(frame.convert("RGBA"))
                yield ClipFrame(number, time, duration, masked_outside(rgba[..., :3], rgba[..., 3] > 0))
                if number == chosen[-1]:
                    return
            time += duration
    if image.format == "GIF" and not _ends_properly(path):
        raise InputError("the file is cut off")


def _ends_properly(gif: Path) -> bool:
    """Pillow takes the end of the file for the end of the animation. Some programs pad the file past its end mark."""
    with gif.open("rb") as file:
        file.seek(max(gif.stat().st_size - 1024, 0))
        return file.read().rstrip(b"\0\r\n ").endswith(_GIF_END)
