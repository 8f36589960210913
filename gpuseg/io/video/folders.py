"""A folder of numbered pictures, as a clip."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io import buckets, images
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video.clip import Clip, ClipFrame, count_chosen, masked_outside, readers, sampled
from gpuseg.runtime.pipeline import ahead


@contextmanager
def open_folder(files: Iterable[Path], chosen: range, rate: Fraction, nodata: str | None) -> Iterator[Clip]:
    """The pictures among a folder's `files`."""
    paths = sorted((path for path in files if is_picture(path) and not path.is_dir()), key=natural_order)
    if not paths:
        raise InputError("the folder holds no pictures")
    for path, following in pairwise(paths):
        if path.stem.casefold() == following.stem.casefold():  # as when masks lie among the frames
            raise InputError(f"{path.name} and {following.name} are two pictures for one frame; move one of them")
    count = count_chosen(chosen, len(paths))
    buckets.fetch(*(paths[number] for number in chosen[:count]))
    reader = _Reader(paths, nodata)
    map_all = None if reader.template.pixels.dtype == np.uint8 else partial(reader.map, paths)

    def frame(number: int) -> ClipFrame:
        pixels, geometry = reader.read(paths[number])
        return ClipFrame(number, number / rate, 1 / rate, pixels, file_name=paths[number].name, geometry=geometry)

    def sample() -> Iterator[np.ndarray]:
        found = reader.map([paths[number] for number in sampled(len(paths))], lambda pixels: pixels)
        return (pixels for pixels in found if pixels is not None)

    with closing(ahead(frame, chosen[:count], readers())) as frames:
        yield Clip(frames, count, rgb=reader.template.rgb, map_all=map_all, sample=sample)


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A key that puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


class _Reader:
    """Gives every frame the channels and the type of one of them, the `template`."""

    def __init__(self, paths: list[Path], nodata: str | None) -> None:
        self._nodata = nodata
        # PNG optimisers store a frame without colour as grey, and a fade from black starts with such frames.
        first, _ = self._decode(paths[0])
        later = []
        for path in (paths[len(paths) // 2], paths[-1]):
            with suppress(InputError):  # reported when its frame is read
                later.append(self._decode(path)[0])
        in_colour = (other for other in later if other.rgb and other.pixels.dtype == first.pixels.dtype)
        self.template = next(in_colour, first) if first.pixels.shape[-1] == 1 else first

    def read(self, path: Path) -> tuple[np.ndarray, Geometry]:
        picture, geometry = self._decode(path)
        pixels = picture.pixels
        if pixels.ndim == 4:
            raise InputError(f"{path.name} is a volume, which `gpuseg segment` takes")
        if pixels.shape[-1] == 1 and self.template.rgb:
            pixels = np.repeat(pixels, 3, axis=-1)
        if _kind(pixels) != _kind(self.template.pixels):
            raise InputError(f"{path.name} has {_kind(pixels)}, but other frames have {_kind(self.template.pixels)}")
        return masked_outside(pixels, picture.mask), geometry

    def map(self, paths: list[Path], work: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        def attempt(path: Path) -> Any:
            try:
                return work(self.read(path)[0])
            except InputError:
                return None  # reported when its frame is read

        return ahead(attempt, paths, readers())

    def _decode(self, path: Path) -> tuple[images.Frame, Geometry]:
        with images.open_picture(path, nodata=self._nodata) as image:
            return next(image.frames()), image.geometry


def _kind(pixels: np.ndarray) -> str:
    return f"{pixels.shape[-1]} channel{'s' * (pixels.shape[-1] > 1)} of {pixels.dtype}"
