"""Tell a picture's noise from its edges and texture, and say how much Q and blur it calls for."""

import math

from gpuseg.data.gradient_weights import USUAL_BLUR
from gpuseg.inputs.settings.statistics import QUADS, Statistics

# Each of these is a Q times the variance of the noise that it leaves whole.
FOR_PURE_NOISE = 1.1e4
FOR_NOISE = 9.6e4
FOR_SMOOTH_NOISE = 3.2e4
FOR_FAINT_NOISE = 1.5e4  # JPEG turns it into flat blocks, which part more easily than grains do
ROUNDING = 0.25  # the variance that is allowed for rounding to intensities
FAINT = 16  # a variance
HIGHEST_Q = 65536

BLUR_FOR_NOISE = {4: 8, 2: 24}  # so many passes, where the patches' contrast is below so many times the noise
MOST_AUTOMATIC_BLUR = max(BLUR_FOR_NOISE)


def highest_q(found: Statistics, pixels: float) -> float:
    """The Q above which the noise would break into regions. The sample stands for so many `pixels`."""
    leeway = min(max((2**16 / pixels) ** 0.75, 1), 16)  # a small picture gives noise fewer chances
    # With nothing to find, there is no reason to come near the limit.
    allowed = min(FOR_PURE_NOISE * _structure(found), FOR_NOISE)
    q = max(allowed, FOR_PURE_NOISE * leeway) / (_variance(found) + ROUNDING)
    if is_white(found):
        return min(q, 4 * HIGHEST_Q)  # objects of a few photons need that much
    if _is_smooth(found):
        q = min(q, FOR_SMOOTH_NOISE * leeway**0.25 / found.quad_variance)
        if found.alike_everywhere and found.quad_variance < FAINT:
            q = min(q, FOR_FAINT_NOISE * leeway**0.25 / (found.quad_variance + ROUNDING))
    return min(q, HIGHEST_Q)


def blur_for(found: Statistics, volume: bool) -> int:
    """The passes of the blur after which the gradient shows the objects' borders rather than the noise."""
    if not _twists_are_noise(found) or found.mostly_flat:  # thin lines twist as noise does, but on a flat ground
        return USUAL_BLUR
    ratio = found.patch_contrast / found.twist_variance
    blur = next((passes for passes, below in BLUR_FOR_NOISE.items() if ratio < below), USUAL_BLUR)
    return min(blur, 2) if volume else blur  # a third axis averages more pixels


def is_white(found: Statistics) -> bool:
    """Whether independent noise makes most of the differences between neighbours. Straight edges have no twist."""
    return 4 * found.twist_variance > 3 * found.step_variance


def is_pure(found: Statistics) -> bool:
    """Whether the sample shows white noise and nothing else."""
    return is_white(found) and _structure(found) < 2


def _variance(found: Statistics) -> float:
    """Of the noise. Corners and letters have twists too, but sparse ones, which weigh less in their mean size."""
    return found.twist_variance if _twists_are_noise(found) else gaussian_variance(found.mean_twist / 2)


def _structure(found: Statistics) -> float:
    """How many times the patches' means vary more than white noise would make them."""
    variance = _variance(found)
    return 64 * found.patch_variance / variance if variance else math.inf


def _twists_are_noise(found: Statistics) -> bool:
    """Whether the noise is white, or else the twists are spread as evenly as a Gaussian's, as after JPEG."""
    return is_white(found) or gaussian_variance(found.mean_twist / 2) > 0.85 * found.twist_variance


def _is_smooth(found: Statistics) -> bool:
    """Whether the quads look like noise that was enlarged or compressed: Gaussian, and alike in every patch."""
    if found.quads <= QUADS:
        return False
    is_gaussian = gaussian_variance(found.mean_jump) > 0.88 * found.mean_squared_jump
    if found.alike_everywhere:
        # Of faint noise, JPEG keeps only some blocks. Dim spots are sparser still.
        return is_gaussian or (found.quad_variance < FAINT and found.quad_contrast < 10 * found.quad_variance)
    coarse = 2 * found.patch_variance < found.quad_variance
    return is_gaussian and coarse and found.quad_contrast > 1.85 * found.quad_variance


def gaussian_variance(mean_absolute_deviation: float) -> float:
    return math.pi / 2 * mean_absolute_deviation**2
