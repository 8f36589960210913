"""Measure a range of values that hot pixels, fill and other outliers cannot stretch.

The sample shows where the bulk of the values lies. A survey of every pixel then finds the extreme inliers.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import BULK, LIMIT, Survey
from gpuseg.inputs.samples import Samples
from gpuseg.inputs.settings.patches import Patches
from gpuseg.inputs.settings.scans import Scan

MOST_QUADS = 2048  # of more quads than this,
QUAD_STEP = 5  # one in so many will do
FEWEST_NOISY_QUADS = 16
TAIL = 100  # one part in this many, at each end, lies outside the bulk
FEW_OUTLIERS = 16  # so many are damage, and are clipped;
MANY_OUTLIERS = 64  # so many may be objects, and widen the range
SIGNS = np.array([[-1.0], [1.0]])  # the low end is kept negated, so that both ends are maxima


class Bulk(NamedTuple):
    """Where most of each channel's values lie."""

    bounds: np.ndarray  # as `gpuseg.data.intensities` describes them
    noise: np.ndarray  # about one standard deviation
    reach: np.ndarray  # how far a soft-edged peak may carry the range past the bulk


def measure_ranges(scan: Scan, patches: Patches, colours: bool) -> np.ndarray:
    """Each channel's (low, high), in one pass. With `colours`, three channels share one."""
    bulk = bulk_of(patches)
    survey, pixels = reduce(_merge_surveys, scan.map(partial(_take_survey, bulk.bounds)))
    if not pixels:
        return np.zeros((scan.channels, 2))
    if patches.values.dtype.kind == "f" and _were_bytes(patches, bulk, survey):
        return np.tile([0.0, 1.0], (scan.channels, 1))

    def shared(ends: np.ndarray) -> np.ndarray:
        return ends.max(1, keepdims=True).repeat(3, 1) if colours and scan.channels == 3 else ends

    with np.errstate(over="ignore", invalid="ignore"):
        ends = shared(np.minimum(survey.inlier_extreme, bulk.bounds[BULK] + bulk.reach))
        if survey.outliers.any():
            widened = ends + _margin_for_outliers(ends.sum(0), bulk.noise, survey.outliers, pixels)
            ends = shared(np.fmax(ends, np.minimum(widened, survey.extreme)))
    return (ends * SIGNS + 0.0).T


def no_bounds(channels: int) -> np.ndarray:
    """The bounds for a survey in which no value is an outlier."""
    return np.full((3, 2, channels), np.inf)


def bulk_of(patches: Patches) -> Bulk:
    quads, seen = _quads(patches)
    a, b, c, d = quads
    # Fill, gaps, dead columns and saturation repeat a value, so their quads are not noisy.
    noisy = (a != b) & (a != c) & (d != b) & (d != c) & seen.all(0)
    counts = noisy.sum(1)
    has_noise = counts >= FEWEST_NOISY_QUADS
    ends = np.full((2, len(a)), np.inf)
    noise = np.zeros(len(a))
    with np.errstate(over="ignore", invalid="ignore"):
        if (channels := np.flatnonzero(has_noise)).size:
            # A quad's innermost value ignores whatever is one pixel thin, such as a cosmic ray.
            least, greatest = quads.min(0), quads.max(0)
            ranked = np.where(noisy, [-greatest, least, greatest - least], np.inf)
            ranked.sort()
            last = counts[channels] - 1
            ends[:, channels] = ranked[:2, channels, last - last // TAIL]
            noise[channels] = ranked[2, channels, last // 2] / 2
        for channel in np.flatnonzero(~has_noise):
            ends[:, channel] = _noiseless_ends(quads[:, channel][seen])
        ends = np.maximum(ends, -ends[::-1]) + 3 * noise
        width = ends.sum(0)
        slack = np.where(has_noise, width / 4, 2 * width)
        bounds = np.array([ends, ends + slack, [slack + 16 * noise] * 2])
        reach = np.maximum(8 * width, 512 * noise)
    finite = np.isfinite(bounds).all((0, 1))
    return Bulk(np.where(finite, bounds, np.inf), np.where(finite, noise, 0), np.where(finite, reach, np.inf))


def _take_survey(bounds: np.ndarray, samples: Samples, backend: Backend) -> tuple[Survey, int]:
    """A slab's survey, and its number of unmasked pixels."""
    return backend.intensities.survey(samples.values, samples.mask, bounds), samples.count


def _merge_surveys(one: tuple[Survey, int], other: tuple[Survey, int]) -> tuple[Survey, int]:
    a, b = one[0], other[0]
    extreme = np.maximum(a.extreme, b.extreme)
    inlier_extreme = np.maximum(a.inlier_extreme, b.inlier_extreme)
    return Survey(extreme, inlier_extreme, a.outliers + b.outliers), one[1] + other[1]


def _margin_for_outliers(span: np.ndarray, noise: np.ndarray, outliers: np.ndarray, pixels: int) -> np.ndarray:
    """Outliers are clipped. Many of them may be objects or a margin, so they get intensities of their own."""
    share = np.where(32 * outliers >= pixels, 1, (outliers - FEW_OUTLIERS) / (MANY_OUTLIERS - FEW_OUTLIERS))
    return np.maximum(span / 4, 24 * noise - span) * share.clip(0, 1)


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


def _were_bytes(patches: Patches, bulk: Bulk, survey: Survey) -> bool:
    """Whether nearly all the inliers are multiples of 1/255 within 0..1. Black and white are no evidence."""
    if not -1 <= survey.inlier_extreme[0].min() <= 0:
        return False
    values, seen = _quads(patches)
    low, high = bulk.bounds[LIMIT, :, :, None]
    inliers = values[seen[:, None] & (-values <= low) & (values <= high)]
    values = np.concatenate([inliers, (survey.inlier_extreme * SIGNS).ravel()])
    intensities = values[(values != 0) & (values != 1)].clip(-1, 2) * 255
    nearest = np.rint(intensities).clip(1, 255)
    hits = int((np.abs(intensities - nearest) <= np.maximum(nearest / 2000, 0.01)).sum())  # float16 is this coarse
    misses = len(intensities) - hits
    return hits > 4 * misses and misses <= max(2, len(intensities) // TAIL)
