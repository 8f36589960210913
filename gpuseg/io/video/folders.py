"""A folder of numbered pictures, as a clip."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import numpy as np

from gpuseg import threads
from gpuseg.backends import cpu
from gpuseg.errors import InputError
from gpuseg.io import images
from gpuseg.io.images.formats import is_picture
from gpuseg.io.video.clip import Clip, Frame, ahead, count_chosen, hide
from gpuseg.levels import measured_range
from gpuseg.picture import as_picture

_MOST_READERS = 8


@contextmanager
def open_folder(folder: Path, chosen: range, rate: Fraction, measure: bool, skip: Collection[Path]) -> Iterator[Clip]:
    outputs = {path.name for path in skip if path.parent.resolve() == folder.resolve()}
    names = [path.name for path in folder.iterdir() if is_picture(path) and path.name not in outputs]
    if not names:
        raise InputError("the folder holds no pictures")
    names.sort(key=natural_order)
    reader = _Reader(folder, names)
    workers = min(threads.cores(), _MOST_READERS)
    value_range = reader.common_range(workers) if measure and reader.model.pixels.dtype != np.uint8 else None

    def frame(number: int) -> Frame:
        return Frame(number, number / rate, 1 / rate, reader.read(names[number]))

    with closing(ahead(frame, chosen[: count_chosen(chosen, len(names))], workers)) as frames:
        yield Clip(frames, count_chosen(chosen, len(names)), value_range)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", Path(name).stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


class _Reader:
    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder, self._names = folder, names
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

    def common_range(self, workers: int) -> np.ndarray | None:
        """The range that spans each frame's measured one, whichever frames are chosen."""
        ranges = [found for found in ahead(self._range, self._names, workers) if found is not None]
        if not ranges:
            return None
        low, high = np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]
        return np.array([low.min(), high.max()]) if self.model.rgb else np.stack([low, high], axis=1)

    def _range(self, name: str) -> np.ndarray | None:
        try:
            pixels = self.read(name)
        except InputError:
            return None  # reported in its turn, after the frames before it
        with threads.limit(1):
            found = measured_range(as_picture(pixels, channel_axis=-1), cpu)
        return found if found.any() or np.ma.filled(np.isfinite(pixels), False).all(-1).any() else None


def _kind(pixels: np.ndarray) -> str:
    return f"{pixels.shape[-1]} channel{'s' * (pixels.shape[-1] > 1)} of {pixels.dtype}"
