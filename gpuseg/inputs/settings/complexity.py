"""Choose Q, the paper's measure of a picture's complexity, and the blur. docs/automatic-settings.md has the rule."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.data.gradient_weights import USUAL_BLUR
from gpuseg.inputs.samples import convert
from gpuseg.inputs.settings import class_maps, noise
from gpuseg.inputs.settings.patches import Patches
from gpuseg.inputs.settings.statistics import FEWEST_PATCHES, QUADS, Quads, Statistics, statistics_of

PAPERS_Q = 32
CONVINCING_Q = 128
CONVINCING_IN_PHOTOGRAPHS = 1024
Q_FOR_UNSEEN = 512
STEPS_PER_OCTAVE = 4
THIN_VOLUME = 4  # slices
MOST_COLOURS = 4  # channels; more are a spectrum or a panel of stains
SHARP_TEXTURE = 0.04  # the twist's variance over the mean squared jump, which most photographs exceed

# The least difference that parts two regions falls as 1 / √Q, so each of these is a Q times a squared contrast.
FOR_OBJECTS = 2.2e5
FOR_CONTRAST = 2e6
FOR_SIZE = 3e9  # and times the number of pixels

FEATURES, ONLY_NOISE, NOTHING = range(3)  # what a sample shows


class Complexity(NamedTuple):
    q: int = PAPERS_Q
    blur: int = USUAL_BLUR
    content: int = NOTHING


def complexity_of(patches: Patches, ranges: np.ndarray) -> Complexity:
    """For the picture as `ranges` turn it into intensities."""
    count = patches.textured if patches.textured >= FEWEST_PATCHES else len(patches.keys)
    intensities = convert(patches.values[:count], ranges, backends.load_cpu())
    quads = Quads.of(intensities, patches.seen[:count])
    found = statistics_of(quads)
    volume = patches.depth > THIN_VOLUME

    q = 0.0
    if found.quad_variance or found.step_variance:
        pixels = 4 * found.quads * patches.weight
        corners = intensities[patches.seen[:count, 0], 0]  # each patch's first pixel
        q = min(_for_objects(found, corners, pixels, patches.depth), noise.highest_q(found, pixels))
        q = max(min(q, Q_FOR_UNSEEN) if _shows_only_background(found, ranges, volume) else q, PAPERS_Q)
    if (step := class_maps.least_step(quads, found)) is not None:
        # The closest two classes are parted as the paper's Q parts black from white.
        return Complexity(_rounded(max(q, PAPERS_Q * (255 / step) ** 2)), USUAL_BLUR, FEATURES)
    if not q:
        return Complexity()
    return Complexity(_rounded(q), noise.blur_for(found, volume), ONLY_NOISE if noise.is_pure(found) else FEATURES)


def _for_objects(found: Statistics, corners: np.ndarray, pixels: float, depth: int) -> float:
    """The Q that parts the picture's objects from their surroundings, whatever the noise."""
    if not found.quad_variance:
        return math.inf
    q = math.inf
    if found.patch_variance:
        smallness = found.quad_variance / found.patch_variance
        q = FOR_OBJECTS * smallness / found.patch_contrast
    if corners.shape[-1] > MOST_COLOURS:
        q *= 4  # the channel of greatest contrast, such as that of land and water, does not show the other borders
    q = min(q, FOR_CONTRAST / found.quad_contrast)  # a bright spot is not cut into rings
    q /= min(max(math.sqrt(depth / THIN_VOLUME), 1), 4)  # objects are larger than a slice shows

    q *= min(q / CONVINCING_Q, 1)  # a weak case for more leaves the paper's value
    if sharpness := _photographic_sharpness(found, corners):
        convincing = CONVINCING_IN_PHOTOGRAPHS * sharpness**2
        q *= min(max((q / convincing) ** 2, 1 / 8), 1)
    return max(q, FOR_SIZE / (found.quad_contrast * pixels))


def _photographic_sharpness(found: Statistics, corners: np.ndarray) -> float:
    """Up to 1 for a colour photograph's sharp, fine texture, such as fur or grass, which a microscope never shows."""
    if not 3 <= corners.shape[-1] <= MOST_COLOURS or found.mostly_flat or noise.is_white(found):
        return 0
    is_grey = (corners[:, 1:3] == corners[:, :1]).all()
    is_drawing = noise.gaussian_variance(found.mean_twist / 2) < found.twist_variance / 4  # it twists only at edges
    if is_grey or is_drawing or not found.mean_squared_jump:
        return 0
    return min(found.twist_variance / found.mean_squared_jump / SHARP_TEXTURE, 1)


def _shows_only_background(found: Statistics, ranges: np.ndarray, volume: bool) -> bool:
    """What such a sample missed fills a measured range, or in a volume is large, so a high Q would cut it up."""
    if found.quads <= QUADS:
        return False
    if ranges[0].tolist() not in ([0, 255], [0, 1]):
        return 4 * found.patch_variance < found.step_variance
    return volume and noise.is_pure(found)


def _rounded(q: float) -> int:
    """To a coarse scale, so that small changes to a picture seldom move it."""
    return round(2 ** (round(STEPS_PER_OCTAVE * math.log2(q)) / STEPS_PER_OCTAVE))
