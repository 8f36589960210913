"""The separate objects in a picture, such as nuclei or grains, each chosen at its own level of a hierarchy.

`signal.py` reduces the picture to one channel, and `settings.py` measures it on the `windows.py` that it samples.
`tiles.py` then hands it to `finding.py`, which makes two choices among nested regions.
"""

import math
from typing import Any

from gpuseg.data.limits import check_size
from gpuseg.data.sizes import as_bytes
from gpuseg.inputs.sources import ArraySource, Destination, lead_axis
from gpuseg.methods.objects.search import ObjectOptions, Search
from gpuseg.typing import BackendName, Labels, device_aware


@device_aware
def objects(
    image: Any,
    *,
    bright: bool | None = None,
    scale: float | None = None,
    min_size: int | None = None,
    max_size: int | None = None,
    spacing: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
    out: Any = None,
    memory: int | str | None = None,
) -> Labels:
    """Find the compact objects in a picture or a volume, and leave the background 0.

    It finds bright objects on a dark ground, dark ones on a bright ground, and nuclei in stained tissue. Objects that
    touch are split at the border between them, or else at their neck. Every back end gives the same labels.

    Parameters
    ----------
    image : array or Pillow image
        As for `srm`. Three channels count as RGB. A device array gives a CuPy array.
    bright : bool, optional
        Whether the objects are brighter than their ground. By default it is measured.
    scale : float, optional
        The objects' usual width, in pixels along the finest axis. By default it is measured.
    min_size, max_size : int, optional
        The fewest and the most pixels of an object. By default, those of a ball of a sixth of `scale` and of four
        times `scale`.
    spacing : float or one for each axis, optional
        A pixel's size along each axis, such as (z, y, x). Only the ratios matter.
    mask, channel_axis, volume, value_range, backend, out
        As for `srm`.
    memory : int or str, optional
        The budget, in bytes or as text such as "2GB". A large picture is always read a row of tiles at a time, so
        `image`, `mask` and `out` need not fit in it, and it never changes the labels.

    Returns
    -------
    int32 array of the picture's shape
        Labels 1..N in raster order of each object's first pixel, and 0 elsewhere. Each object is connected.

    Raises
    ------
    InputError
        If the image or an option is invalid, or `memory` cannot hold one row of tiles.
    BackendError
        If `backend="cuda"` cannot run.

    See Also
    --------
    object_settings : What this function measures, to be seen and reused.
    regions : Measure the objects.
    hierarchy : The tree among whose nodes they are chosen.

    References
    ----------
    .. [1] P. F. Felzenszwalb and D. P. Huttenlocher, "Distance transforms of sampled functions", Theory of Computing,
       2012.

    Examples
    --------
    >>> import numpy as np
    >>> y, x = np.indices((60, 90))
    >>> touching = (np.hypot(y - 30, x - 34) < 12) | (np.hypot(y - 30, x - 55) < 12)
    >>> objects(np.uint8(20 + 150 * touching))[30, [5, 34, 55]]
    array([0, 1, 2], dtype=int32)
    """
    options = ObjectOptions(bright, scale, min_size, max_size)
    budget = None if memory is None else as_bytes(memory)
    source = ArraySource(image, mask, channel_axis, volume)
    if out is None:
        check_size(math.prod(source.shape), source.channels)
        out = source.empty_labels()
    destination = Destination(out, source.grid)
    start = 0
    for labels in Search(source, options, spacing, value_range, backend, memory=budget).slabs(budget):
        destination.check_holds(int(labels.max(initial=0)))
        destination.write(start, labels)
        start += labels.size // math.prod(source.shape[lead_axis(source.shape) + 1 :])
    return out


def object_settings(
    image: Any,
    *,
    bright: bool | None = None,
    scale: float | None = None,
    spacing: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> dict[str, Any]:
    """What `objects` chooses for a picture.

    Pass it on to treat a time series or a set of pictures alike, or start from it to correct one choice.

    Parameters
    ----------
    image, bright, scale, spacing, mask, channel_axis, volume, value_range, backend
        As for `objects`.

    Returns
    -------
    dict
        `bright`, `scale`, `min_size`, `max_size` and `value_range`, as keywords for `objects`. In a picture of nothing
        but noise, those that were to be measured are None.

    See Also
    --------
    objects : Find the objects.

    Examples
    --------
    >>> import numpy as np
    >>> y, x = np.indices((120, 120)) % 40
    >>> chosen = object_settings(np.uint8(200 - 150 * (np.hypot(y - 20, x - 20) < 8)))
    >>> chosen["bright"], chosen["scale"]
    (False, 16.0)
    """
    source = ArraySource(image, mask, channel_axis, volume)
    return Search(source, ObjectOptions(bright, scale), spacing, value_range, backend).keywords
