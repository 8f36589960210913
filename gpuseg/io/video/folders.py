"""A folder of numbered pictures, as a clip."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import images
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video.clip import Clip, ClipFrame, count_chosen, hide, readers, sampled
from gpuseg.runtime.pipeline import ahead


@contextmanager
def open_folder(folder: Path, chosen: range, rate: Fraction, skip: Collection[Path]) -> Iterator[Clip]:
    outputs = {path.name for path in skip if path.parent.resolve() == folder.resolve()}
    names = [path.name for path in folder.iterdir() if is_picture(path) and path.name not in outputs]
    if not names:
        raise InputError("the folder holds no pictures")
    names.sort(key=natural_order)
    reader = _Reader(folder, names)
    workers = readers()
    map_all = None if reader.model.pixels.dtype == np.uint8 else partial(reader.map, names, workers)

    def frame(number: int) -> ClipFrame:
        return ClipFrame(number, number / rate, 1 / rate, reader.read(names[number]))

    def sample() -> Iterator[np.ndarray]:
        found = reader.map([names[number] for number in sampled(len(names))], workers, lambda pixels: pixels)
        return (pixels for pixels in found if pixels is not None)

    with closing(ahead(frame, chosen[: count_chosen(chosen, len(names))], workers)) as frames:
        yield Clip(frames, count_chosen(chosen, len(names)), rgb=reader.model.rgb, map_all=map_all, sample=sample)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", Path(name).stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


class _Reader:
    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder = folder
        # PNG optimisers store a frame without colour as grey, and a fade from black starts with such frames.
        samples = [images.read_image(folder / names[0])]
        for name in (names[len(names) // 2], names[-1]):
            with suppress(InputError):  # reported in its turn
                samples.append(images.read_image(folder / name))
        self.model = samples[0]
        if self.model.pixels.shape[-1] == 1:
            self.model = next(
                (it for it in samples if it.rgb and it.pixels.dtype == self.model.pixels.dtype), self.model
            )

    def read(self, name: str) -> np.ndarray:
        picture = images.read_image(self._folder / name)
        pixels = picture.pixels
        if pixels.ndim == 4:
            raise InputError(f"{name} is a volume, which `gpuseg segment` takes")
        if pixels.shape[-1] == 1 and self.model.rgb:
            pixels = np.repeat(pixels, 3, axis=-1)
        if _kind(pixels) != _kind(self.model.pixels):
            raise InputError(f"{name} has {_kind(pixels)}, but other frames have {_kind(self.model.pixels)}")
        return hide(pixels, picture.mask)

    def map(self, names: list[str], workers: int, work: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        def attempt(name: str) -> Any:
            try:
                return work(self.read(name))
            except InputError:
                return None  # reported in its turn, after the frames before it

        return ahead(attempt, names, workers)


def _kind(pixels: np.ndarray) -> str:
    return f"{pixels.shape[-1]} channel{'s' * (pixels.shape[-1] > 1)} of {pixels.dtype}"
