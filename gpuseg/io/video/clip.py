"""What every source of frames looks like, be it a video, an animation or a folder."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.runtime import threads
from gpuseg.runtime.thread_limit import within_limit

EVERY_FRAME = range(sys.maxsize)
SAMPLED_FRAMES = 16
_MOST_CODEC_THREADS = 16
_MOST_READERS = 8

Allocate = Callable[[tuple[int, ...]], np.ndarray]  # gives memory for bytes of this shape


def pageable(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.uint8)


class ClipFrame(NamedTuple):
    number: int  # counted from 0 in the whole clip, whichever frames were asked for
    time: Fraction  # seconds
    duration: Fraction
    pixels: np.ndarray  # upright, (H, W, C); a masked array where some are transparent
    pixel_aspect: Fraction = Fraction(1)  # width over height of an upright pixel
    file_name: str | None = None  # in a folder of frames
    geometry: Geometry | None = None  # where that file says that its pixels lie

    def without_pixels(self) -> "ClipFrame":
        return self._replace(pixels=np.empty(0))


@dataclass(frozen=True)
class Clip:
    """The chosen frames of a clip. Reading them raises `InputError` where the clip is damaged."""

    frames: Iterator[ClipFrame]
    count: int | None = None  # as the file declares it, so good only for showing progress
    rgb: bool = True
    # Where the range must be measured: apply a function to every frame that can be read, chosen or not.
    map_all: Callable[[Callable[[np.ndarray], Any]], Iterable[Any]] | None = None
    # The pixels of a few frames from all over the clip, chosen or not. Damaged ones are passed over.
    sample: Callable[[], Iterable[np.ndarray]] = tuple


def masked_outside(pixels: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
    """Carry a frame's own mask inside its array, since `stream` takes one `mask` for all frames."""
    if keep is None or keep.all():
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(~keep[..., None], pixels.shape))


def count_chosen(chosen: range, total: int) -> int:
    return len(range(chosen.start, min(chosen.stop, total), chosen.step))


def sampled(total: int) -> range:
    """Up to SAMPLED_FRAMES numbers, spread evenly over `total` frames."""
    step = max(-(-total // SAMPLED_FRAMES), 1)
    return range((total - 1) % step // 2, total, step)


def readers() -> int:
    """The threads that convert a clip's files or decoded frames to pixels."""
    return min(threads.cores(), _MOST_READERS)


def codec_threads() -> int:
    """FFmpeg's own rule, but within a container's quota and the user's limit, which it does not know."""
    return within_limit(min(threads.cores() + 1, _MOST_CODEC_THREADS))
