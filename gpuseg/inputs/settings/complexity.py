"""Choose Q, the paper's measure of a picture's complexity, from its patches. docs/srm.md defines the rule."""

import math

import numpy as np

from gpuseg import backends
from gpuseg.data.intensities import PATCH_PIXELS
from gpuseg.inputs.samples import convert
from gpuseg.inputs.settings.patches import Patches
from gpuseg.runtime.jit import flat, inner, tight, wide

PAPERS_Q, SURE_Q, HIGHEST_Q, STEPS_PER_OCTAVE = 32, 128, 65536, 4
FOR_OBJECTS, FOR_CONTRAST, FOR_SIZE, FOR_NOISE, FOR_UNSEEN = 2.2e5, 2e6, 3e9, 1.1e4, 512
FEWEST_PATCHES, THIN_VOLUME = 4, 4
QUADS = PATCH_PIXELS // 4
BLACK, WHITE, UNUSED = 1, 2, 4  # a quad's flags

_GRID = np.arange(PATCH_PIXELS).reshape(4, 4, 2, 2).transpose(0, 2, 1, 3).reshape(8, 8)
LINES = np.concatenate([_GRID, _GRID.T])  # a patch's rows and columns


def automatic_q(patches: Patches, ranges: np.ndarray) -> int | None:
    """Q for the picture as `ranges` turn it into intensities. Flat patches give None."""
    intensities = convert(patches.values, ranges, backends.load_cpu())
    stretched = ranges[0].tolist() not in ([0, 255], [0, 1])
    count = patches.textured if patches.textured >= FEWEST_PATCHES else len(intensities)
    found, quads = np.zeros((intensities.shape[-1], 7)), np.empty((4, count * QUADS), np.int32)
    _measure(flat(intensities), flat(patches.seen), np.empty(count, bool), quads, np.empty((2, count)), found)
    kept, noise, twist, fine, fine_contrast, coarse, coarse_contrast = found.max(0).tolist()
    if not (fine or noise):
        return None
    pixels, q = 4 * kept * patches.weight, math.inf
    if fine:
        q = min(FOR_OBJECTS * fine / (coarse * coarse_contrast) if coarse else q, FOR_CONTRAST / fine_contrast)
        q /= min(max(math.sqrt(patches.depth / THIN_VOLUME), 1), 4)  # objects are larger than a slice shows
        q = min(q, q * q / SURE_Q)  # a weak case for more leaves the paper's value
        q = max(q, FOR_SIZE / (fine_contrast * pixels))
    if 4 * coarse < noise and kept > QUADS and (stretched or patches.depth > THIN_VOLUME):
        # More would cut into rings whatever the patches missed, and a volume's noise into two interwoven regions.
        q = min(q, FOR_UNSEEN)
    # Straight edges have no twist, so they do not pass for noise. A quarter allows for the rounding to intensities.
    grain = min(noise, 3 * twist) + 0.25
    leeway = min(max((2**16 / pixels) ** 0.75, 1), 16)  # a small picture gives noise fewer chances
    q = min(max(min(q, FOR_NOISE * leeway / grain), PAPERS_Q), HIGHEST_Q)
    return round(2 ** (round(STEPS_PER_OCTAVE * math.log2(q)) / STEPS_PER_OCTAVE))


@tight
def _measure(
    intensities: np.ndarray,
    seen: np.ndarray,
    used: np.ndarray,
    quads: np.ndarray,
    blocks: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill each channel's row of `found`, as `automatic_q` unpacks it. `used`, `quads` and `blocks` are scratch."""
    _leave_out_margins(intensities, seen, len(found), used)
    totals, flags, steps, twists, sizes, means = quads[0], quads[1], quads[2], quads[3], blocks[0], blocks[1]
    for channel in range(len(found)):
        _read_quads(intensities[channel:], seen, len(found), used, quads)
        unused = black = white = 0
        for flag in flags:
            unused, black, white = unused + (flag == UNUSED), black + (flag & BLACK), white + (flag & WHITE) // WHITE
        # A little black or white is damage, lettering or a clipped outlier. Much of it is part of the scene.
        dropped = UNUSED | BLACK * (4 * black < len(flags) - unused) | WHITE * (4 * white < len(flags) - unused)

        kept = total = step = twist = 0
        for patch in range(len(used)):
            size = patch_total = 0
            for k in range(QUADS):
                at = np.uint64(patch * QUADS + k)
                counts = wide(flags[at] & dropped == 0)
                size, patch_total = size + counts, patch_total + counts * totals[at]
                step, twist = step + counts * steps[at], twist + counts * twists[at]
            sizes[patch], means[patch] = size, patch_total / (4 * max(size, 1))
            kept, total = kept + size, total + patch_total
        if not kept:
            continue

        centre, first, second, third = (2 * total + kept) // (2 * kept), 0, 0, 0
        for quad in range(len(flags)):
            gap = np.int32(abs(totals[quad] - centre) * (flags[quad] & dropped == 0))
            square = np.int32(gap * gap)
            first, second, third = first + wide(gap), second + wide(square), third + wide(np.int32(square * gap))
        row = found[channel]
        row[0], row[1], row[2] = kept, step / (8 * kept), twist / (4 * kept)
        row[3], row[4] = second / (16 * kept), third / (16 * max(first, 1))

        absolute = squared = cubed = 0.0
        for patch in range(len(used)):
            away = abs(means[patch] - total / (4 * kept))
            weighed = sizes[patch] * away
            absolute, squared, cubed = absolute + weighed, squared + weighed * away, cubed + weighed * away * away
        row[5], row[6] = squared / kept, cubed / absolute if absolute else 0.0


@inner
def _leave_out_margins(intensities: np.ndarray, seen: np.ndarray, channels: int, used: np.ndarray) -> None:
    """A patch that a flat margin cuts has a line of one colour. Use the others, if they are enough."""
    inside = 0
    for patch in range(len(used)):
        used[patch] = True
        for line in range(len(LINES)):
            first, compared, differs = -1, False, False
            for k in range(LINES.shape[1]):
                pixel = patch * PATCH_PIXELS + LINES[line, k]
                if seen[np.uint64(pixel)]:
                    compared, first = first >= 0, pixel if first < 0 else first
                    for channel in range(channels if compared else 0):
                        here, there = np.uint64(pixel * channels + channel), np.uint64(first * channels + channel)
                        differs |= intensities[here] != intensities[there]
                    if differs:
                        break
            used[patch] &= differs or not compared
        inside += used[patch]
    for patch in range(len(used) if inside < FEWEST_PATCHES or 4 * inside < len(used) else 0):
        used[patch] = True


@inner
def _read_quads(intensities: np.ndarray, seen: np.ndarray, channels: int, used: np.ndarray, quads: np.ndarray) -> None:
    """Each quad's total, flags, squared steps and squared twist. Of a cut quad, one pair of neighbours will do."""
    totals, flags, steps, twists = quads[0], quads[1], quads[2], quads[3]
    for quad in range(len(totals)):
        at = 4 * quad * channels
        a, b = wide(intensities[np.uint64(at)]), wide(intensities[np.uint64(at + channels)])
        c, d = wide(intensities[np.uint64(at + 2 * channels)]), wide(intensities[np.uint64(at + 3 * channels)])
        has_a, has_b = seen[np.uint64(4 * quad)], seen[np.uint64(4 * quad + 1)]
        has_c, has_d = seen[np.uint64(4 * quad + 2)], seen[np.uint64(4 * quad + 3)]
        twist = (a - b - c + d) * (a - b - c + d)
        if not (has_a & has_b & has_c & has_d):
            a, b = a if has_a else d, b if has_b else c
            c, d, twist = b, a, 2 * (a - b) * (a - b)
        totals[quad], twists[quad] = a + b + c + d, twist
        steps[quad] = (a - b) * (a - b) + (a - c) * (a - c) + (d - b) * (d - b) + (d - c) * (d - c)
        clipped = BLACK * (min(a, b, c, d) == 0) | WHITE * (max(a, b, c, d) == 255)
        flags[quad] = clipped if used[quad // QUADS] & (has_a | has_d) & (has_b | has_c) else UNUSED
