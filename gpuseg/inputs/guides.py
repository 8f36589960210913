"""Check what may guide the contour criterion beside the picture: features, an edge map and the pixels' spacing."""

import os
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends import beside
from gpuseg.data.picture import Picture, device_of, is_on_device, on_host
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_array
from gpuseg.inputs.spacing import as_spacing

WEAKEST_PEAK = 0.2  # a map whose greatest probability is lower has found no boundary, and is not stretched further
ROUNDING = 1e-4


class Guides(NamedTuple):
    features: np.ndarray | None = None  # (depth, height, width, D)
    model: str | os.PathLike[str] | None = None  # that is to compute the features
    edges: Picture | None = None
    certainty: float = 1.0  # the value in `edges` that stands for it
    spacing: tuple[float, ...] | None = None


def as_guides(features: Any, edges: Any, spacing: Any, picture: Picture) -> Guides:
    named = isinstance(features, str | os.PathLike)
    array = None if features is None or named else _as_features(features, picture)
    mapped, certainty = (None, 1.0) if edges is None else _as_edges(edges, picture)
    return Guides(array, features if named else None, mapped, certainty, as_spacing(spacing, len(picture.shape)))


def _as_features(features: Any, picture: Picture) -> np.ndarray:
    array, axes = on_host(as_array(features, "features")), len(picture.shape)
    if array.ndim != axes + 1 or array.size == 0:
        wanted = "(depth, height, width, D)" if axes == 3 else "(height, width, D)"
        raise InputError(f"features must have the shape {wanted}, at any resolution, not {array.shape}")
    if np.ma.is_masked(features) or not np.isfinite([array.min(), array.max()]).all():
        raise InputError("features must all be finite, and none masked")
    return array.reshape(*(1,) * (3 - axes), *array.shape)


def _as_edges(edges: Any, picture: Picture) -> tuple[Picture, float]:
    array = as_array(edges, "edges")
    if array.shape != picture.shape:
        raise InputError(f"edges has shape {array.shape}, but the image's pixels have shape {picture.shape}")
    values = array.reshape(*picture.values.shape[:3], 1)
    if is_on_device(values):
        values = beside(values, picture.values)
    with device_of(values):
        seen = values if picture.mask is None else values[beside(picture.mask, values)]
        least, greatest = (float(seen.min()), float(seen.max())) if seen.size else (0.0, 0.0)
    certain = np.iinfo(array.dtype).max if array.dtype.kind == "u" and array.dtype.itemsize < 4 and greatest > 1 else 1
    if not -ROUNDING <= least <= greatest <= certain + ROUNDING:
        raise InputError(
            f"edges must be probabilities from 0 to 1, or uint8 or uint16, but they run from {least:g} to {greatest:g}"
        )
    return Picture(values, None, picture.shape), max(greatest, WEAKEST_PEAK * min(certain, 255))
