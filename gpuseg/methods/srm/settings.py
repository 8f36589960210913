"""What `srm` chooses for a picture, to be seen and reused."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Picture
from gpuseg.inputs.intensities import as_keywords, choose
from gpuseg.inputs.patches import SCANNED_AT_ONCE, scanned_rows
from gpuseg.inputs.samples import Samples, checked_ranges, extremes, load_slab, may_be_huge, origin_of
from gpuseg.inputs.sources import ArraySource
from gpuseg.typing import BackendName


def settings(
    image: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> dict[str, Any]:
    """The Q and the range that `srm` chooses for a picture.

    Pass them on to give a series of pictures one scale, or start from them to ask for more or fewer regions.

    Parameters
    ----------
    image, mask, channel_axis, volume, value_range, backend
        As for `srm`. Every back end makes the same choices. A large array is read a slab at a time, so it need not fit
        in memory.

    Returns
    -------
    dict
        `q` and `value_range`, as keywords for `srm` and `stream`. The range is one pair, or one for each channel. It
        is None for 64-bit integers beyond 2⁵³, whose range floats cannot state.

    Examples
    --------
    >>> import gpuseg, numpy as np
    >>> dim = np.repeat(np.uint8([[10, 20]]), 32, axis=1).repeat(64, axis=0)
    >>> chosen = settings(dim)
    >>> chosen
    {'q': 27554, 'value_range': (0.0, 255.0)}
    >>> int(gpuseg.srm(dim, **chosen).max()), int(gpuseg.srm(dim, q=32).max())
    (2, 1)
    """
    source = ArraySource(image, mask, channel_axis, volume)
    # The CPU reads the few pixels that matter sooner than they all could be uploaded.
    choice = "cpu" if backend == "auto" and source.device_array is None else backend
    if math.prod(source.shape) * source.channels > SCANNED_AT_ONCE:
        return _in_slabs(source, value_range, choice)
    picture = source.whole()
    return backends.run(choice, picture, partial(as_keywords, picture, "auto", value_range))


def _in_slabs(source: ArraySource, value_range: Any, choice: str) -> dict[str, Any]:
    shape = source.shape if source.shape[:-2] != (1,) else source.shape[1:]  # a lone slice is cut into rows
    rows, origin = scanned_rows(shape, source.chunk_height, SCANNED_AT_ONCE // source.channels), 0

    def scan(step: Callable[[Samples, Backend], Any]) -> Iterator[Any]:
        def work(slab: Picture, start: int, backend: Backend) -> Any:
            return step(load_slab(slab, start, shape, backend, origin), backend)

        for start in range(0, shape[0], rows):
            slab = source.rows(start, start + rows)()
            yield backends.run(choice, slab, partial(work, slab, start))

    if may_be_huge(source.dtype):
        origin = origin_of([value for found in scan(extremes) for value in found])
    shifted = checked_ranges(value_range, source.channels) - origin if value_range is not None else None
    chosen = choose(scan, source.dtype, source.channels, "auto", shifted)
    return {"q": chosen.q, "value_range": value_range if origin else chosen.value_range}
