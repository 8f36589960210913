"""A range that damage cannot stretch. The patches give a fence, and a survey of every pixel gives the range."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import BODY, LIMIT, Survey
from gpuseg.inputs.patches import Patches
from gpuseg.inputs.samples import Samples

MOST_QUADS, QUAD_STEP = 2048, 5  # of more quads than this, every fifth will do
FEWEST_ROUGH_QUADS = 16
TAIL = 100  # one part in this many, at each end, lies outside the body
FEW_STRAYS, MANY_STRAYS = 16, 64
SIGNS = np.array([[-1.0], [1.0]])


class Body(NamedTuple):
    """Where most of each channel's values lie."""

    fence: np.ndarray  # as `gpuseg.data.intensities` describes it
    noise: np.ndarray  # about one standard deviation
    reach: np.ndarray  # how far a slope may carry the range past the body


def open_fence(channels: int) -> np.ndarray:
    """A fence with every value inside."""
    return np.full((3, 2, channels), np.inf)


def body_of(patches: Patches) -> Body:
    (a, b, c, d), seen = quads = _quads(patches)
    # Fill, gaps, dead columns and saturation repeat a value, so their quads are not rough.
    rough = (a != b) & (a != c) & (d != b) & (d != c) & seen.all(0)
    counts = rough.sum(1)
    ends, noise = np.full((2, len(a)), np.inf), np.zeros(len(a))
    with np.errstate(over="ignore", invalid="ignore"):
        if (enough := np.flatnonzero(counts >= FEWEST_ROUGH_QUADS)).size:
            # A quad's innermost value ignores whatever is one pixel thin, such as a cosmic ray.
            least, greatest = quads[0].min(0), quads[0].max(0)
            ranked = np.where(rough, [-greatest, least, greatest - least], np.inf)
            ranked.sort()
            last = counts[enough] - 1
            ends[:, enough], noise[enough] = ranked[:2, enough, last - last // TAIL], ranked[2, enough, last // 2] / 2
        for channel in np.flatnonzero(counts < FEWEST_ROUGH_QUADS):
            ends[:, channel] = _noiseless_ends(quads[0][:, channel][seen])
        ends = np.maximum(ends, -ends[::-1]) + 3 * noise
        width = ends.sum(0)
        slack = np.where(counts >= FEWEST_ROUGH_QUADS, width / 4, 2 * width)
        fence = np.array([ends, ends + slack, [slack + 16 * noise] * 2])
        reach = np.maximum(8 * width, 512 * noise)
    closed = np.isfinite(fence).all((0, 1))
    return Body(np.where(closed, fence, np.inf), np.where(closed, noise, 0), np.where(closed, reach, np.inf))


def take_survey(fence: np.ndarray, samples: Samples, backend: Backend) -> tuple[Survey, int]:
    """A slab's survey, and its number of unmasked pixels."""
    return backend.intensities.survey(samples.values, samples.mask, fence), samples.count


def merge_surveys(slabs: Iterable[tuple[Survey, int]]) -> tuple[Survey, int]:
    def merge(one: tuple[Survey, int], other: tuple[Survey, int]) -> tuple[Survey, int]:
        a, b = one[0], other[0]
        merged = Survey(np.maximum(a.extreme, b.extreme), np.maximum(a.sound, b.sound), a.strays + b.strays)
        return merged, one[1] + other[1]

    return reduce(merge, slabs)


def range_of(patches: Patches, body: Body, survey: Survey, pixels: int, colours: bool) -> np.ndarray:
    """Each channel's (low, high). With `colours`, they share one."""
    if not pixels:
        return np.zeros((len(body.noise), 2))
    if patches.values.dtype.kind == "f" and _were_bytes(patches, body, survey):
        return np.tile([0.0, 1.0], (len(body.noise), 1))

    def shared(ends: np.ndarray) -> np.ndarray:
        return ends.max(1, keepdims=True).repeat(ends.shape[1], 1) if colours else ends

    with np.errstate(over="ignore", invalid="ignore"):
        ends = shared(np.minimum(survey.sound, body.fence[BODY] + body.reach))
        if survey.strays.any():
            # Strays are clipped. Many of them may be objects or a margin, so they get intensities of their own.
            share = np.where(32 * survey.strays >= pixels, 1, (survey.strays - FEW_STRAYS) / (MANY_STRAYS - FEW_STRAYS))
            room = np.maximum(ends.sum(0) / 4, 24 * body.noise - ends.sum(0)) * share.clip(0, 1)
            ends = shared(np.fmax(ends, np.minimum(ends + room, survey.extreme)))
    return (ends * SIGNS + 0.0).T


def _quads(patches: Patches) -> tuple[np.ndarray, np.ndarray]:
    """Their values, float64 (4, channels, quads), and which were seen, (4, quads)."""
    seen = patches.seen.reshape(-1, 4)
    step = QUAD_STEP if len(seen) > MOST_QUADS else 1
    values = patches.values.reshape(len(seen), 4, patches.values.shape[-1])[::step]
    return values.transpose(1, 2, 0).astype(np.float64, order="C"), seen[::step].T.copy()


def _noiseless_ends(values: np.ndarray) -> tuple[float, float]:
    """Repeats say nothing in a drawing or a tiny picture, so only its least and greatest value are doubted."""
    values = np.sort(values)
    inner = values[(values > values[:1]) & (values < values[-1:])]
    for kept in (inner, values):
        tail = len(kept) // TAIL
        if len(kept) and kept[tail] < kept[-1 - tail]:
            return -kept[tail], kept[-1 - tail]
    return np.inf, np.inf


def _were_bytes(patches: Patches, body: Body, survey: Survey) -> bool:
    """Whether nearly all the sound values are multiples of 1/255 within 0..1. Black and white are no evidence."""
    if survey.sound[0].min() > 0 or survey.sound[0].min() < -1:
        return False
    values, seen = _quads(patches)
    (low, high), ends = body.fence[LIMIT, :, :, None], survey.sound * SIGNS
    values = np.concatenate([values[seen[:, None] & (-values <= low) & (values <= high)], ends.ravel()])
    intensities = values[(values != 0) & (values != 1)].clip(-1, 2) * 255
    nearest = np.rint(intensities).clip(1, 255)
    hits = int((np.abs(intensities - nearest) <= np.maximum(nearest / 2000, 0.01)).sum())  # float16 is this coarse
    misses = len(intensities) - hits
    return hits > 4 * misses and misses <= max(2, len(intensities) // TAIL)
