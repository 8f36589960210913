"""Measure the contrast, texture and noise in a picture's patches. docs/automatic-settings.md defines them."""

from typing import NamedTuple

import numpy as np

from gpuseg.data.intensities import PATCH_PIXELS
from gpuseg.runtime.jit import flat, inline, inner, tight, wide

FEWEST_PATCHES = 4
QUADS = PATCH_PIXELS // 4
ALL_SEEN = 0x01010101
BLACK, WHITE, UNUSED = 1, 2, 4  # a quad's flags
TOTALS, FLAGS, STEPS, TWISTS, TWIST_SIZES = range(5)  # the rows of a table of quads

_GRID = np.arange(PATCH_PIXELS).reshape(4, 4, 2, 2).transpose(0, 2, 1, 3).reshape(8, 8)
LINES = np.concatenate([_GRID, _GRID.T])  # a patch's rows and columns


class Quads(NamedTuple):
    """The patches' quads, each packed into 32 bits with a byte for each pixel, so that loops over them vectorise."""

    values: np.ndarray  # uint32 (channels, quads)
    seen: np.ndarray  # uint32 (quads,): ALL_SEEN, unless the mask or the picture's edge cuts the quad

    @classmethod
    def of(cls, intensities: np.ndarray, seen: np.ndarray) -> "Quads":
        planes = np.ascontiguousarray(intensities.reshape(-1, intensities.shape[-1]).T)
        return cls(planes.view(np.uint32), seen.reshape(-1).view(np.uint32))


class Statistics(NamedTuple):
    """Each is that of the channel where it is greatest. A quad's *twist* is a - b - c + d, its mixed difference."""

    quads: float  # how many are kept
    uneven_share: float  # of the quads whose pixels differ, those with black or white included
    step_variance: float  # N: half the mean squared difference of neighbours
    twist_variance: float  # T: a quarter of the mean squared twist
    mean_twist: float  # of its absolute value
    quad_variance: float  # V
    quad_contrast: float  # F
    patch_variance: float  # B
    patch_contrast: float  # S
    mean_jump: float  # the absolute difference between the means of adjacent quads
    mean_squared_jump: float

    @property
    def mostly_flat(self) -> bool:
        return self.uneven_share < 0.5

    @property
    def alike_everywhere(self) -> bool:
        """Whether little in the picture is as large as a patch."""
        return 5 * self.patch_variance < self.quad_variance


def statistics_of(quads: Quads) -> Statistics:
    channels, count = quads.values.shape
    found = np.zeros((channels, len(Statistics._fields)))
    used = np.empty(count // QUADS, bool)
    _leave_out_margins(flat(quads.values).view(np.uint8), flat(quads.seen).view(bool), channels, used)
    _measure(*quads, used, np.empty((5, count), np.int32), np.empty((2, len(used))), found)
    return Statistics(*found.max(0).tolist())


@tight
def _measure(
    values: np.ndarray, seen: np.ndarray, used: np.ndarray, quads: np.ndarray, patches: np.ndarray, found: np.ndarray
) -> None:
    """Fill each channel's row of `found` with its Statistics. `quads` and `patches` are scratch."""
    for channel in range(len(found)):
        row = found[channel]
        _read_quads(values[channel], seen, used, quads)
        row[1] = _drop_clipped(quads)
        kept, row[2], row[3], row[4] = _roughness(quads)
        if kept:
            row[0] = kept
            row[5], row[6], row[7], row[8] = _contrasts(quads, kept, patches[0], patches[1])
            row[9], row[10] = _jumps(quads)


@tight
def _leave_out_margins(intensities: np.ndarray, seen: np.ndarray, channels: int, used: np.ndarray) -> None:
    """A patch that a flat margin cuts has a line of one colour. Use the others, if they are enough."""
    inside = 0
    for patch in range(len(used)):
        used[patch] = True
        for line in range(len(LINES)):
            if _has_one_colour(intensities, seen, channels, patch, line):
                used[patch] = False
                break
        inside += used[patch]
    if inside < FEWEST_PATCHES or 4 * inside < len(used):
        for patch in range(len(used)):
            used[patch] = True


@inline
def _has_one_colour(intensities: np.ndarray, seen: np.ndarray, channels: int, patch: int, line: int) -> bool:
    first, count = 0, 0
    for k in range(LINES.shape[1]):
        pixel = patch * PATCH_PIXELS + LINES[np.uint64(line), np.uint64(k)]
        if seen[np.uint64(pixel)]:
            first = first if count else pixel
            for channel in range(channels if count else 0):
                here, there = np.uint64(channel * len(seen) + pixel), np.uint64(channel * len(seen) + first)
                if intensities[here] != intensities[there]:
                    return False
            count += 1
    return count > 1


@inner
def _read_quads(values: np.ndarray, seen: np.ndarray, used: np.ndarray, quads: np.ndarray) -> None:
    """Fill the table. Of a quad that is cut, one pair of neighbours will do."""
    totals, flags, steps = quads[TOTALS], quads[FLAGS], quads[STEPS]
    twists, twist_sizes = quads[TWISTS], quads[TWIST_SIZES]
    for quad in range(len(totals)):
        a, b, c, d = _bytes_of(values[quad])
        has_a, has_b, has_c, has_d = _bytes_of(seen[quad])
        is_cut = seen[quad] != ALL_SEEN
        one, other = a if has_a else d, b if has_b else c
        twist_size = np.int32(abs(np.int32(one - other if is_cut else a - b - c + d)))
        a, b, c, d = one, other, other if is_cut else c, one if is_cut else d
        totals[quad] = a + b + c + d
        steps[quad] = (a - b) * (a - b) + (a - c) * (a - c) + (d - b) * (d - b) + (d - c) * (d - c)
        twists[quad], twist_sizes[quad] = twist_size * twist_size * (1 + is_cut), twist_size
        clipped = BLACK * (min(a, b, c, d) == 0) | WHITE * (max(a, b, c, d) == 255)
        flags[quad] = clipped if (has_a | has_d) & (has_b | has_c) else UNUSED
    for patch in range(len(used)):
        for k in range(0 if used[patch] else QUADS):
            flags[patch * QUADS + k] = UNUSED


@inline
def _bytes_of(word: int) -> tuple:
    return np.int32(word & 255), np.int32(word >> 8 & 255), np.int32(word >> 16 & 255), np.int32(word >> 24)


@inner
def _drop_clipped(quads: np.ndarray) -> float:
    """Turn the flags into 1 where a quad is kept and 0 elsewhere. It returns the share of uneven quads before that."""
    flags, steps = quads[FLAGS], quads[STEPS]
    usable = black = white = uneven = 0
    for quad in range(len(flags)):
        usable += flags[quad] != UNUSED
        black += flags[quad] & BLACK != 0
        white += flags[quad] & WHITE != 0
        uneven += (flags[quad] != UNUSED) & (steps[quad] != 0)
    # A little black or white is damage, lettering or a clipped outlier. Much of it is part of the scene.
    dropped = UNUSED | BLACK * (4 * black < usable) | WHITE * (4 * white < usable)
    for quad in range(len(flags)):
        flags[quad] = flags[quad] & dropped == 0
    return uneven / max(usable, 1)


@inner
def _roughness(quads: np.ndarray) -> tuple[int, float, float, float]:
    """The number of quads that are kept, N, T and the mean twist."""
    keep, steps, twists, twist_sizes = quads[FLAGS], quads[STEPS], quads[TWISTS], quads[TWIST_SIZES]
    kept = step = twist = twist_size = 0
    for quad in range(len(keep)):
        kept += keep[quad]
        step += wide(np.int32(keep[quad] * steps[quad]))
        twist += wide(np.int32(keep[quad] * twists[quad]))
        twist_size += wide(np.int32(keep[quad] * twist_sizes[quad]))
    count = max(kept, 1)
    return kept, step / (8 * count), twist / (4 * count), twist_size / count


@inner
def _contrasts(quads: np.ndarray, kept: int, sizes: np.ndarray, means: np.ndarray) -> tuple[float, float, float, float]:
    """V, F, B and S. `sizes` and `means` are scratch, with a place for each patch."""
    keep, totals = quads[FLAGS], quads[TOTALS]
    total = 0
    for patch in range(len(sizes)):
        size = patch_total = 0
        for k in range(QUADS):
            quad = np.uint64(patch * QUADS + k)
            size += keep[quad]
            patch_total += wide(np.int32(keep[quad] * totals[quad]))
        sizes[patch], means[patch] = size, patch_total / (4 * max(size, 1))
        total += patch_total

    centre = (2 * total + kept) // (2 * kept)
    first = second = third = 0
    for place in range(len(keep)):
        gap = np.int32(abs(totals[place] - centre) * keep[place])
        square = np.int32(gap * gap)
        first, second, third = first + wide(gap), second + wide(square), third + wide(np.int32(square * gap))

    absolute = squared = cubed = 0.0
    for patch in range(len(sizes)):
        away = abs(means[patch] - total / (4 * kept))
        weighed = sizes[patch] * away
        absolute, squared, cubed = absolute + weighed, squared + weighed * away, cubed + weighed * away * away
    return second / (16 * kept), third / (16 * max(first, 1)), squared / kept, cubed / absolute if absolute else 0.0


@inner
def _jumps(quads: np.ndarray) -> tuple[float, float]:
    """The mean absolute and squared difference between the means of quads that are adjacent in their patch."""
    keep, totals = quads[FLAGS], quads[TOTALS]
    pairs = absolute = squared = 0
    for stride in range(1, 5, 3):  # along the rows, and down the columns
        next_keep, next_totals, last = keep[stride:], totals[stride:], 3 * stride
        for quad in range(len(next_keep)):
            counts = np.int32(keep[quad] & next_keep[quad] & (quad & last != last))
            jump = np.int32(abs(next_totals[quad] - totals[quad]) * counts)
            pairs += wide(counts)
            absolute += wide(jump)
            squared += wide(np.int32(jump * jump))
    return absolute / (4 * max(pairs, 1)), squared / (16 * max(pairs, 1))
