"""A picture as something to make passes over, whether it is held whole or read a slab at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Picture
from gpuseg.inputs.samples import Samples, load, load_slab

SLAB_ROWS = 16  # a slab of rows starts at a multiple of this, so that it cuts none of the sample's blocks
SCANNED_AT_ONCE = 1 << 26  # pixels or samples, in a pass that has no budget of its own

Step = Callable[[Samples, Backend], Any]  # steps and their results pickle


@dataclass(frozen=True)
class Scan:
    dtype: np.dtype  # as the picture is stored
    channels: int
    map: Callable[[Step], Iterable[Any]]  # one pass: it calls the step on each slab, anywhere and in any order


def scan_samples(samples: Samples, dtype: np.dtype, backend: Backend) -> Scan:
    """Of a whole picture that is already loaded, and was stored as `dtype`."""
    return Scan(dtype, samples.values.shape[-1], lambda step: [step(samples, backend)])


def scan_picture(picture: Picture, backend: Backend) -> Scan:
    return scan_samples(load(picture, backend), picture.values.dtype, backend)


def scan_slabs(
    read: Callable[[int, int], Picture], shape: tuple[int, ...], dtype: np.dtype, channels: int, rows: int, choice: str
) -> Scan:
    """Of a picture that each pass reads anew, by `read(start, stop)`, on the back end of `choice`."""

    def visit(step: Step, slab: Picture, start: int, backend: Backend) -> Any:
        return step(load_slab(slab, start, shape, backend), backend)

    def each_slab(step: Step) -> Iterator[Any]:
        for start in range(0, shape[0], rows):
            slab = read(start, start + rows)
            yield backends.run(choice, slab, partial(visit, step, slab, start))

    return Scan(dtype, channels, each_slab)


def scanned_rows(shape: tuple[int, ...], chunk_height: int, pixels: int) -> int:
    """The height of slabs of about so many pixels that cut neither a block nor a chunk."""
    unit = math.lcm(chunk_height, SLAB_ROWS if len(shape) == 2 else 1)
    return max(pixels // math.prod(shape[1:]) // unit, 1) * unit
