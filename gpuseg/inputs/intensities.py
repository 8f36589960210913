"""Choose a picture's settings, and turn its samples into intensities."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Picture
from gpuseg.inputs.complexity import PAPERS_Q, complexity
from gpuseg.inputs.patches import Patches, merge_patches, take_patches
from gpuseg.inputs.ranges import body_of, merge_surveys, range_of, take_survey
from gpuseg.inputs.samples import Samples, checked_ranges, convert, load
from gpuseg.runtime.stages import stage

# A pass over a picture: it calls the step on each slab, anywhere and in any order. Steps and their results pickle.
Scan = Callable[[Callable[[Samples, Backend], Any]], Iterable[Any]]


class Settings(NamedTuple):
    q: float
    ranges: np.ndarray  # each channel's (low, high)

    @property
    def value_range(self) -> tuple:
        return as_value_range(self.ranges)


def as_value_range(ranges: np.ndarray) -> tuple:
    """One pair, or one for each channel if they differ."""
    pairs = tuple(map(tuple, ranges.tolist()))
    return pairs[0] if len(set(pairs)) == 1 else pairs


def choose(scan: Scan, dtype: np.dtype, channels: int, q: Any, value_range: Any, colours: bool = True) -> Settings:
    """Fill in `q` if it is "auto" and `value_range` if it is None, with one pass, and another to measure a range.

    With `colours`, three channels share their range.
    """
    ranges, patches = _stated_ranges(dtype, channels, value_range), None
    if ranges is None:
        ranges, patches = measure(scan, colours)
    if isinstance(q, str):
        q = q_of(patches or merge_patches(scan(take_patches)), ranges) or PAPERS_Q
    return Settings(q, ranges)


def settle(samples: Samples, dtype: np.dtype, q: Any, value_range: Any, backend: Backend, colours: bool) -> Settings:
    """`choose`, for a whole picture that was of `dtype`. The ranges are less the samples' origin."""
    channels = samples.values.shape[-1]
    if samples.origin and value_range is not None:
        value_range = checked_ranges(value_range, channels) - samples.origin
    with stage("settings"):
        return choose(whole(samples, backend), dtype, channels, q, value_range, colours)


def as_keywords(picture: Picture, q: Any, value_range: Any, backend: Backend, colours: bool = True) -> dict[str, Any]:
    """`q` and `value_range` for `srm`: those that are given, and otherwise the picture's own."""
    samples = load(picture, backend)
    chosen = settle(samples, picture.values.dtype, q, value_range, backend, colours)
    return {"q": chosen.q, "value_range": value_range if samples.origin else chosen.value_range}


def intensities_and_q(picture: Picture, q: Any, value_range: Any, backend: Backend) -> tuple[Intensities, float]:
    samples = load(picture, backend)
    if value_range is None and picture.values.dtype == np.uint8 and not isinstance(q, str):  # nothing to choose
        return Intensities(samples.values, samples.mask, samples.count), q
    settings = settle(samples, picture.values.dtype, q, value_range, backend, colours=True)
    with stage("intensities"):
        return Intensities(convert(samples.values, settings.ranges, backend), samples.mask, samples.count), settings.q


def to_intensities(picture: Picture, value_range: Any, backend: Backend) -> Intensities:
    return intensities_and_q(picture, PAPERS_Q, value_range, backend)[0]


def measured_range(picture: Picture, backend: Backend) -> np.ndarray:
    """Each channel's own (low, high), whatever the type."""
    samples = load(picture, backend)
    return measure(whole(samples, backend), colours=False)[0] + samples.origin


def whole(samples: Samples, backend: Backend) -> Scan:
    """The pass over a picture that is one slab."""
    return lambda step: [step(samples, backend)]


def _stated_ranges(dtype: np.dtype, channels: int, value_range: Any) -> np.ndarray | None:
    if value_range is not None:
        return checked_ranges(value_range, channels)
    return np.array([[0.0, 255.0]] * channels) if dtype == np.uint8 else None


def measure(scan: Scan, colours: bool) -> tuple[np.ndarray, Patches]:
    """The measured ranges, whatever the type, and the patches that were taken for them."""
    patches = merge_patches(scan(take_patches))
    body = body_of(patches)
    survey, pixels = merge_surveys(scan(partial(take_survey, body.fence)))
    return range_of(patches, body, survey, pixels, colours and len(body.noise) == 3), patches


def q_of(patches: Patches, ranges: np.ndarray) -> int | None:
    """None for flat patches."""
    stretched = ranges[0].tolist() not in ([0, 255], [0, 1])
    return complexity(patches, convert(patches.values, ranges, backends.load_cpu()), stretched)
