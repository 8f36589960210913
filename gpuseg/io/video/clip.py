"""What every source of frames looks like, be it a video, an animation or a folder."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import repeat, takewhile
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

Item = TypeVar("Item")
Result = TypeVar("Result")


class Frame(NamedTuple):
    number: int  # counted from 0 in the whole clip, whichever frames were asked for
    time: Fraction  # seconds
    duration: Fraction
    pixels: np.ndarray  # upright, (H, W, C); a masked array where some are transparent
    pixel_aspect: Fraction = Fraction(1)  # width over height of an upright pixel


@dataclass(frozen=True)
class Clip:
    """The chosen frames of a clip. Reading them raises `InputError` where the clip is damaged."""

    frames: Iterator[Frame]
    count: int | None = None  # as the file declares it, so good only for showing progress
    value_range: ArrayLike | None = None  # for all frames, so that levels do not flicker; None for `uint8`


def hide(pixels: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
    """Carry a frame's own mask inside its array, since `stream` takes one `mask` for all frames."""
    if keep is None or keep.all():
        return pixels
    return np.ma.masked_array(pixels, np.broadcast_to(~keep[..., None], pixels.shape))


def count_chosen(chosen: range, total: int) -> int:
    return len(range(chosen.start, min(chosen.stop, total), chosen.step))


def ahead(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Generator[Result, None, None]:
    """`map`, on threads that stay a few items ahead of the reader."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="gpuseg-read") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def prefetched(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """`items`, drawn on another thread. When the block ends, that thread has let go of them."""
    with closing(ahead(lambda _: next(items, None), repeat(None), 1)) as drawn:
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, drawn))
