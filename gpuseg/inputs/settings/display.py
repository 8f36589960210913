"""Choose how a preview shows a picture, which would be nearly black in the range that suits merging."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.intensities import BULK
from gpuseg.data.picture import Picture
from gpuseg.inputs.samples import load
from gpuseg.inputs.settings import choose, offsets
from gpuseg.inputs.settings.patches import sample_patches
from gpuseg.inputs.settings.ranges import Bulk, bulk_of, measure_ranges
from gpuseg.inputs.settings.scans import scan_samples

DARK_BYTES = 96  # 8-bit pictures whose values all lie below this are stretched
LEAST_SPAN = 64  # standard deviations of the noise, which a narrower range would magnify
BACKGROUND = 6  # standard deviations; a median that lies so near the range's low end is that of an empty background
DARKEST_MEDIAN = 80  # intensities
LEAST_GAMMA = 0.45


def for_display(picture: Picture, value_range: Any, colours: bool, brighten: bool) -> np.ndarray:
    """The picture in 8 bits: in `value_range` or its own, which `brighten` narrows until most of it can be seen."""
    cpu = backends.load_cpu()
    samples = load(picture, cpu)
    scan = scan_samples(samples, picture.values.dtype, cpu)
    settings = choose(scan, value_range=value_range, colours=colours)
    if not (brighten and samples.count) or settings.value_range == (0, 1):
        return settings.intensities(samples, cpu).values

    scan = offsets.with_offset(scan, settings.offset)
    patches = sample_patches(scan)
    ranges = settings.ranges
    if scan.dtype == np.uint8:
        ranges = measure_ranges(scan, patches, colours)
        if colours or scan.channels < 3:  # unlike a satellite's bands, these are meant to be seen as they are
            high = ranges.max() if 0 < ranges.max() < DARK_BYTES else 255
            return replace(settings, ranges=np.tile([0.0, high], (scan.channels, 1))).intensities(samples, cpu).values

    bulk = bulk_of(patches)
    ranges = _without_highlights(ranges, bulk, colours)
    shown = replace(settings, ranges=ranges).intensities(samples, cpu).values
    if not bulk.noise.all():
        return shown
    medians = np.median(patches.values[patches.seen], axis=0)
    return _brightened(shown, medians, ranges) if (medians > ranges[:, 0] + BACKGROUND * bulk.noise).any() else shown


def _without_highlights(ranges: np.ndarray, bulk: Bulk, colours: bool) -> np.ndarray:
    """Glints and bright roofs turn white. A channel with no noise is a drawing or a class map, and keeps its range."""
    lows, highs = ranges.T
    enough = np.maximum(bulk.bounds[BULK, 1], lows + LEAST_SPAN * bulk.noise)
    highs = np.where(bulk.noise > 0, np.minimum(highs, enough), highs)
    return np.stack([lows, np.full_like(highs, highs.max()) if colours else highs], axis=1)


def _brightened(shown: np.ndarray, medians: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """A gamma curve lifts what clouds or snow would leave in the dark, and clips nothing."""
    spans = np.where(ranges[:, 1] > ranges[:, 0], ranges[:, 1] - ranges[:, 0], np.inf)
    median = np.clip(255 * np.mean((medians - ranges[:, 0]) / spans), 1, DARKEST_MEDIAN)
    gamma = max(np.log(DARKEST_MEDIAN / 255) / np.log(median / 255), LEAST_GAMMA)
    return np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)[shown]
