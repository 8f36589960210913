"""What `srm` chooses for a picture, to be seen and reused."""

from typing import Any

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.samples import load
from gpuseg.inputs.tones import settle


def settings(
    image: Any,
    *,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: str = "auto",
) -> dict[str, Any]:
    """The Q and the range that `srm` chooses for a picture.

    Pass them on to give a series of pictures one scale, or start from them to ask for more or fewer regions.

    Parameters
    ----------
    image, mask, channel_axis, volume, value_range, backend
        As for `srm`. Every back end makes the same choices.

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
    picture = as_picture(image, mask, channel_axis, volume)

    def work(backend: Backend) -> dict[str, Any]:
        samples = load(picture, backend)
        chosen = settle(samples, picture.values.dtype, "auto", value_range, backend, colours=True)
        return {"q": chosen.q, "value_range": value_range if samples.origin else chosen.value_range}

    # The CPU reads the few pixels that matter sooner than they all could be uploaded.
    return backends.run("cpu" if backend == "auto" and not picture.on_device else backend, picture, work)
