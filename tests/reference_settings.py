"""The choice of the range and of Q, written straight from docs/srm.md. `values` is (D, H, W, C), `mask` (D, H, W)."""

import itertools
import math
from collections import defaultdict
from statistics import fmean

import numpy as np

CORNERS = (0, 0), (0, 1), (1, 0), (1, 1)


def key(number):
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        number = (number + 1) * factor % 2**61
        number ^= number >> 31
    return number


def sample(values, mask):
    """The patches in order, and how many are lively. A patch is 16 quads; a quad is four places, or None for each."""
    depth, height, width = mask.shape
    down, across = (4 if length >= 32 else 2 for length in (height, width))
    blocks = itertools.product(range(depth), range(math.ceil(height / down / 4)), range(math.ceil(width / across / 4)))
    ranked = []
    for number, (z, row, column) in enumerate(blocks):
        top = 4 * down * row + ((column + z) % 3 if down == 4 else 0)
        left = 4 * across * column + ((row + z) % 3 if across == 4 else 0)
        quads = [[(z, top + i * down + y, left + j * across + x) for y, x in CORNERS] for i, j in np.ndindex(4, 4)]
        patch = [[at if at[1] < height and at[2] < width and mask[at] else None for at in quad] for quad in quads]
        if colours := {values[at].tobytes() for quad in patch for at in quad if at}:
            ranked.append((len(colours) == 1, key(number), patch))
    ranked = sorted(ranked)[: max(min(512, 4096 // values.shape[-1]), 32)]
    return [patch for *_, patch in ranked], sum(not plain for plain, *_ in ranked)


def ranges(values, mask):
    """Each channel's measured (low, high)."""
    quads = [quad for patch in sample(values, mask)[0] for quad in patch]
    quads = quads[::5] if len(quads) > 2048 else quads
    # The low end is the high end of the negated picture.
    planes = [[sign * plane for sign in (-1, 1)] for plane in np.moveaxis(values.astype(float), -1, 0)]
    bodies = [body(plane, quads) for _, plane in planes]
    surveys = [
        [survey(plane, mask, end, slack, noise) for plane, end in zip(sides, ends, strict=True)]
        for sides, (ends, slack, noise) in zip(planes, bodies, strict=True)
    ]

    evidence = []
    for (_, plane), ((low, high), slack, _), ((least, *_), (greatest, *_)) in zip(planes, bodies, surveys, strict=True):
        evidence += [plane[at] for quad in quads for at in quad if at and -low - slack <= plane[at] <= high + slack]
        evidence += [-least, greatest]
    if values.dtype.kind == "f" and were_bytes(evidence):
        return [(0, 1)] * len(planes)

    def shared(rows):
        return [np.max(rows, axis=0).tolist()] * 3 if len(rows) == 3 else rows

    sound = [
        [min(found[0], end + max(8 * sum(ends), 512 * noise)) for found, end in zip(sides, ends, strict=True)]
        for sides, (ends, _, noise) in zip(surveys, bodies, strict=True)
    ]
    roomy = []
    for ends, sides, (*_, noise) in zip(shared(sound), surveys, bodies, strict=True):
        room = max(sum(ends) / 4, 24 * noise - sum(ends))
        roomy.append([])
        for end, (_, extreme, strays) in zip(ends, sides, strict=True):
            share = 1 if 32 * strays >= mask.sum() else min(max((strays - 16) / 48, 0), 1)
            roomy[-1].append(max(end, min(end + room * share, extreme)) if share else end)
    return [(-low, high) for low, high in shared(roomy)]


def body(plane, quads):
    """Its two ends, the first negated; the fence's distance from them; and the noise."""
    whole = [[plane[at] for at in quad] for quad in quads if all(quad)]
    rough = [(a, b, c, d) for a, b, c, d in whole if a not in (b, c) and d not in (b, c)]
    if len(rough) >= 16:
        tail, noise = (len(rough) - 1) // 100, sorted(max(q) - min(q) for q in rough)[(len(rough) - 1) // 2] / 2
        low, high = sorted([sorted(map(max, rough))[tail], sorted(map(min, rough))[-1 - tail]])
        ends = -low + 3 * noise, high + 3 * noise
        return ends, sum(ends) / 4, noise
    seen = sorted(plane[at] for quad in quads for at in quad if at)
    for kept in ([value for value in seen if seen[0] < value < seen[-1]], seen):
        if kept and (low := kept[len(kept) // 100]) < (high := kept[-1 - len(kept) // 100]):
            return (-low, high), 2 * (high - low), 0
    return (math.inf, math.inf), math.inf, 0


def survey(plane, mask, end, slack, noise):
    """The greatest value that is no stray, the greatest of all, and the number of strays."""

    def slopes(z, y, x, step):
        for here in range(x, x + 64 * step, step):
            if not (0 <= here + step < mask.shape[2] and mask[z, y, here + step]):
                return False
            height, lower = plane[z, y, here] - end, plane[z, y, here + step] - end
            if lower == height or 8 * lower < height:
                return False
            if lower <= slack + 16 * noise:
                return True
        return False

    sound = mask & (plane <= end + slack)
    for at in np.argwhere(mask & ~sound).tolist():
        sound[tuple(at)] = slopes(*at, -1) and slopes(*at, 1)
    return plane[sound].max(), plane[mask].max(), (mask & ~sound).sum()


def were_bytes(evidence):
    intensities = [255 * min(max(value, -1), 2) for value in evidence if value not in (0, 1)]
    hits = sum(
        abs(intensity - k) <= max(k / 2000, 0.01)
        for intensity in intensities
        for k in [min(max(round(intensity), 1), 255)]
    )
    return hits > 4 * (len(intensities) - hits) and len(intensities) - hits <= max(2, len(intensities) // 100)


def complexity(values, mask, intensities, first_range):
    patches, lively = sample(values, mask)
    patches = patches[:lively] if lively >= 4 else patches
    inside = [patch for patch in patches if not has_plain_line(patch, intensities)]
    patches = inside if len(inside) >= max(4, len(patches) / 4) else patches
    rows = [statistics(patches, plane.astype(int)) for plane in np.moveaxis(intensities, -1, 0)]
    quads, noise, twist, fine, fine_contrast, coarse, coarse_contrast = np.max(rows, axis=0)
    if not fine and not noise:
        return 32
    pixels, q = quads * math.prod(4 if length >= 32 else 2 for length in mask.shape[1:]), math.inf
    if fine:
        q = min(220_000 * fine / coarse / coarse_contrast if coarse else math.inf, 2e6 / fine_contrast)
        q /= min(max((len(mask) / 4) ** 0.5, 1), 4)
        q = max(min(q, q**2 / 128), 3e9 / fine_contrast / pixels)
    if (len(mask) > 4 or tuple(first_range) not in ((0, 255), (0, 1))) and 4 * coarse < noise and quads > 16:
        q = min(q, 512)
    q = min(q, 11_000 * min(max((65536 / pixels) ** 0.75, 1), 16) / (min(noise, 3 * twist) + 0.25))
    return round(2 ** (round(4 * math.log2(min(max(q, 32), 65536))) / 4))


def has_plain_line(patch, intensities):
    lines = defaultdict(list)
    for at in filter(None, itertools.chain(*patch)):
        for axis in (1, 2):
            lines[axis, at[axis]].append(intensities[at].tobytes())
    return any(len(line) > 1 and len(set(line)) == 1 for line in lines.values())


def statistics(patches, plane):
    quads = []  # (patch, values, noise, twist)
    for number, patch in enumerate(patches):
        for a, b, c, d in patch:
            if a and b and c and d:
                a, b, c, d = plane[a], plane[b], plane[c], plane[d]
                steps = (a - b) ** 2 + (a - c) ** 2 + (d - b) ** 2 + (d - c) ** 2
                quads.append((number, (a, b, c, d), steps / 8, (a - b - c + d) ** 2 / 4))
            elif (a or d) and (b or c):
                pair = plane[a or d], plane[b or c]
                quads.append((number, pair, (pair[0] - pair[1]) ** 2 / 2, (pair[0] - pair[1]) ** 2 / 2))
    rare = {intensity for intensity in (0, 255) if 4 * sum(intensity in quad[1] for quad in quads) < len(quads)}
    quads = [quad for quad in quads if not rare & set(quad[1])]
    if not quads:
        return (0,) * 7
    numbers, pixels, noises, twists = zip(*quads, strict=True)
    means, numbers = np.array([fmean(quad) for quad in pixels]), np.array(numbers)
    patch_means = np.array([means[numbers == number].mean() for number in numbers])
    fine, coarse = means - math.floor(4 * means.mean() + 0.5) / 4, patch_means - means.mean()
    return len(quads), fmean(noises), fmean(twists), *moments(np.abs(fine)), *moments(np.abs(coarse))


def moments(gaps):
    return (gaps**2).mean(), (gaps**3).sum() / gaps.sum() if gaps.any() else 0
