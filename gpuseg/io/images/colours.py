"""Turn stored samples into the colours that a viewer shows, and find the pixels that it does not show."""

from functools import reduce

import numpy as np

from gpuseg.io.images.layout import FileLayout

_STORED_SAMPLES = {"grey": 1, "inverted": 1, "palette": 1, "rgb": 3, "cmyk": 4}


def is_rgb(layout: FileLayout) -> bool:
    return layout.colour in ("palette", "rgb", "cmyk")


def added_channels(layout: FileLayout) -> int:
    """How many more channels `shown` gives than the file stores."""
    return 3 - _STORED_SAMPLES[layout.colour] if is_rgb(layout) else 0


def shown(values: np.ndarray, layout: FileLayout) -> np.ndarray:
    """Resolve the colour samples of (..., C) values. Samples past them, such as alpha, stay at the end."""
    count = values.shape[-1] if layout.alpha is None and not is_rgb(layout) else _STORED_SAMPLES[layout.colour]
    stored = values[..., :count]
    extra = values[..., count:]
    if layout.colour == "palette":
        assert layout.palette is not None
        colours = layout.palette().take(stored[..., 0], axis=0, mode="clip")
    elif layout.colour == "cmyk":
        colours = _cmyk_to_rgb(stored, _white(values, layout))
    else:
        colours = _white(values, layout) - stored if layout.colour == "inverted" else stored
        if layout.bits < 8:
            colours = np.rint(np.arange(1 << layout.bits) * (255 / _white(values, layout))).astype(np.uint8)[colours]
    if colours is stored:
        return values
    return np.concatenate([colours, extra], axis=-1) if extra.size else colours


def _white(values: np.ndarray, layout: FileLayout) -> int:
    return 1 if values.dtype.kind == "f" else (1 << layout.bits) - 1 if values.dtype.kind == "u" else -1


def _cmyk_to_rgb(inks: np.ndarray, white: int) -> np.ndarray:
    """The conversion without a colour profile, which for 8 bits gives Pillow's values."""
    if inks.dtype.kind == "f":
        return (1 - inks[..., :3]) * (1 - inks[..., 3:])
    paper = (white - inks).astype(np.min_scalar_type(white * white))
    return ((paper[..., :3] * paper[..., 3:] + white // 2) // white).astype(inks.dtype)


def is_on_or_off(alpha: np.ndarray, layout: FileLayout) -> bool:
    """Whether each sample is 0, or one of the numbers that programs write for opaque."""
    opaque = {1, 255, (1 << layout.bits) - 1, np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 65535}
    return bool(reduce(np.logical_or, (alpha == value for value in opaque), alpha == 0).all())
