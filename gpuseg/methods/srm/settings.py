"""`settings`: the Q, the blur and the range that `srm` would choose for a picture."""

import math
from typing import Any

from gpuseg import backends
from gpuseg.inputs.settings import Scan, choose
from gpuseg.inputs.settings.scans import SCANNED_AT_ONCE, scan_picture, scan_slabs, scanned_rows
from gpuseg.inputs.sources import ArraySource
from gpuseg.methods.merging import Options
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
    """The Q, the range and the blur that `srm` chooses for a picture.

    Pass them on to give a series of pictures one scale, or start from them to ask for more or fewer regions.

    Parameters
    ----------
    image, mask, channel_axis, volume, value_range, backend
        As for `srm`. Every back end makes the same choices. A large array is read a slab at a time, so it need not fit
        in memory.

    Returns
    -------
    dict
        `q`, `value_range`, `blur` and `order`, as keywords for `srm` and `stream`. The range is one pair, or one for
        each channel. It is None for 64-bit integers beyond 2⁵³, whose range floats cannot state.

    See Also
    --------
    srm, stream : They take the result as keywords.

    Examples
    --------
    >>> import gpuseg, numpy as np
    >>> dim = np.repeat(np.uint8([[10, 20]]), 32, axis=1).repeat(64, axis=0)
    >>> chosen = settings(dim)
    >>> chosen
    {'q': 27554, 'value_range': (0.0, 255.0), 'blur': 1, 'order': 'gradient'}
    >>> int(gpuseg.srm(dim, **chosen).max()), int(gpuseg.srm(dim, q=32).max())
    (2, 1)
    """
    source = ArraySource(image, mask, channel_axis, volume)
    # The CPU reads the few pixels that matter sooner than they all could be uploaded.
    choice = "cpu" if backend == "auto" and source.device_array is None else backend
    if math.prod(source.shape) * source.channels > SCANNED_AT_ONCE:
        chosen = choose(_in_slabs(source, choice), "auto", value_range)
    else:
        picture = source.whole()
        chosen = backends.run(choice, picture, lambda on: choose(scan_picture(picture, on), "auto", value_range))
    return chosen.keywords | {"order": Options().order}


def _in_slabs(source: ArraySource, choice: str) -> Scan:
    shape = source.shape if source.shape[:-2] != (1,) else source.shape[1:]  # a lone slice is cut into rows
    rows = scanned_rows(shape, source.chunk_height, SCANNED_AT_ONCE // source.channels)
    return scan_slabs(lambda *span: source.rows(*span)(), shape, source.dtype, source.channels, rows, choice)
