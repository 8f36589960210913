"""The choice of the range, Q and the blur, written straight from docs/automatic-settings.md.

`values` is (D, H, W, C), and `mask` (D, H, W).
"""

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
    """The patches in order, and how many are textured. A patch is 16 quads, and a quad is four places or None."""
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
    return [patch for *_, patch in ranked], sum(not flat for flat, *_ in ranked)


def ranges(values, mask):
    """Each channel's measured (low, high)."""
    quads = [quad for patch in sample(values, mask)[0] for quad in patch]
    quads = quads[::5] if len(quads) > 2048 else quads
    # The low end is the high end of the negated picture.
    planes = [[sign * plane for sign in (-1, 1)] for plane in np.moveaxis(values.astype(float), -1, 0)]
    bulks = [bulk(plane, quads) for _, plane in planes]
    surveys = [
        [survey(plane, mask, end, slack, noise) for plane, end in zip(sides, ends, strict=True)]
        for sides, (ends, slack, noise) in zip(planes, bulks, strict=True)
    ]

    evidence = []
    for (_, plane), ((low, high), slack, _), ((least, *_), (greatest, *_)) in zip(planes, bulks, surveys, strict=True):
        evidence += [plane[at] for quad in quads for at in quad if at and -low - slack <= plane[at] <= high + slack]
        evidence += [-least, greatest]
    if values.dtype.kind == "f" and were_bytes(evidence):
        return [(0, 1)] * len(planes)

    def shared(rows):
        return [np.max(rows, axis=0).tolist()] * 3 if len(rows) == 3 else rows

    inliers = [
        [min(found[0], end + max(8 * sum(ends), 512 * noise)) for found, end in zip(sides, ends, strict=True)]
        for sides, (ends, _, noise) in zip(surveys, bulks, strict=True)
    ]
    widened = []
    for ends, sides, (*_, noise) in zip(shared(inliers), surveys, bulks, strict=True):
        margin = max(sum(ends) / 4, 24 * noise - sum(ends))
        widened.append([])
        for end, (_, extreme, outliers) in zip(ends, sides, strict=True):
            share = 1 if 32 * outliers >= mask.sum() else min(max((outliers - 16) / 48, 0), 1)
            widened[-1].append(max(end, min(end + margin * share, extreme)) if share else end)
    return [(-low, high) for low, high in shared(widened)]


def bulk(plane, quads):
    """Its two ends, the first negated; the limit's distance from them; and the noise."""
    whole = [[plane[at] for at in quad] for quad in quads if all(quad)]
    noisy = [(a, b, c, d) for a, b, c, d in whole if a not in (b, c) and d not in (b, c)]
    if len(noisy) >= 16:
        tail, noise = (len(noisy) - 1) // 100, sorted(max(q) - min(q) for q in noisy)[(len(noisy) - 1) // 2] / 2
        low, high = sorted([sorted(map(max, noisy))[tail], sorted(map(min, noisy))[-1 - tail]])
        ends = -low + 3 * noise, high + 3 * noise
        return ends, sum(ends) / 4, noise
    seen = sorted(plane[at] for quad in quads for at in quad if at)
    for kept in ([value for value in seen if seen[0] < value < seen[-1]], seen):
        if kept and (low := kept[len(kept) // 100]) < (high := kept[-1 - len(kept) // 100]):
            return (-low, high), 2 * (high - low), 0
    return (math.inf, math.inf), math.inf, 0


def survey(plane, mask, end, slack, noise):
    """The greatest value that is no outlier, the greatest of all, and the number of outliers."""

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

    inliers = mask & (plane <= end + slack)
    for at in np.argwhere(mask & ~inliers).tolist():
        inliers[tuple(at)] = slopes(*at, -1) and slopes(*at, 1)
    return plane[inliers].max(), plane[mask].max(), (mask & ~inliers).sum()


def were_bytes(evidence):
    intensities = [255 * min(max(value, -1), 2) for value in evidence if value not in (0, 1)]
    hits = sum(
        abs(intensity - k) <= max(k / 2000, 0.01)
        for intensity in intensities
        for k in [min(max(round(intensity), 1), 255)]
    )
    return hits > 4 * (len(intensities) - hits) and len(intensities) - hits <= max(2, len(intensities) // 100)


def complexity(values, mask, intensities, first_range):
    """Q and the blur."""
    patches, textured = sample(values, mask)
    patches = patches[:textured] if textured >= 4 else patches
    inside = [patch for patch in patches if not has_flat_line(patch, intensities)]
    used = inside if len(inside) >= max(4, len(patches) / 4) else patches
    rows = [statistics(used, plane.astype(int)) for plane in np.moveaxis(intensities, -1, 0)]
    quads, U, N, T, M, V, F, B, S, K, J = np.max(rows, axis=0)
    step = least_step(patches, intensities.astype(int), B < V / 5) if U < 0.5 and V >= N / 2 else None
    if not V and not N:
        return rounded(32 * (255 / step) ** 2 if step else 32), 1

    slices, channels = len(mask), intensities.shape[-1]
    n = quads * math.prod(4 if length >= 32 else 2 for length in mask.shape[1:])
    white = T > 3 / 4 * N
    noisy = white or M > 0.85 * T
    noise = T if noisy else M
    R = 64 * B / noise if noise else math.inf

    q = math.inf
    if V:
        q = min(220_000 * V / B / S * (4 if channels > 4 else 1) if B else math.inf, 2e6 / F)
        q /= min(max((slices / 4) ** 0.5, 1), 4)
        q = min(q, q**2 / 128)
        in_colour = channels in (3, 4) and any(len(set(intensities[p[0][0]][:3])) > 1 for p in patches if p[0][0])
        if in_colour and U >= 0.5 and not white and M >= T / 4 and T and J:
            q *= min(max((q / (1024 * min(25 * T / J, 1) ** 2)) ** 2, 1 / 8), 1)
        q = max(q, 3e9 / F / n)
    measured = tuple(first_range) not in ((0, 255), (0, 1))
    if quads > 16 and (4 * B < N if measured else slices > 4 and white and R < 2):
        q = min(q, 512)
    k = min(max((65536 / n) ** 0.75, 1), 16)
    q = min(q, max(11_000 * k, min(11_000 * R, 96_000)) / (noise + 0.25), 262_144 if white else 65_536)
    smooth = (K > 0.88 * J or (V < 16 and F < 10 * V)) if B < V / 5 else (K > 0.88 * J and B < V / 2 and F > 1.85 * V)
    if not white and quads > 16 and smooth:
        q = min(q, k**0.25 * (15_000 / (V + 0.25) if B < V / 5 and V < 16 else 32_000 / V))
    if step:
        return rounded(max(q, 32 * (255 / step) ** 2)), 1
    blur = 1 if not noisy or U < 0.5 or S >= 24 * T else 2 if S >= 8 * T or slices > 4 else 4
    return rounded(max(q, 32)), blur


def rounded(q):
    return round(2 ** (round(4 * math.log2(q)) / 4))


def has_flat_line(patch, intensities):
    lines = defaultdict(list)
    for at in filter(None, itertools.chain(*patch)):
        for axis in (1, 2):
            lines[axis, at[axis]].append(intensities[at].tobytes())
    return any(len(line) > 1 and len(set(line)) == 1 for line in lines.values())


def statistics(patches, plane):
    """The number of quads, and U, N, T, M, V, F, B, S, K and J."""
    quads = {}  # by patch, row and column: the values, their share of N and of T, and half the twist's size
    for number, patch in enumerate(patches):
        for place, (a, b, c, d) in zip(np.ndindex(4, 4), patch, strict=True):
            if a and b and c and d:
                a, b, c, d = plane[a], plane[b], plane[c], plane[d]
                steps = (a - b) ** 2 + (a - c) ** 2 + (d - b) ** 2 + (d - c) ** 2
                quads[number, *place] = (a, b, c, d), steps / 8, (a - b - c + d) ** 2 / 4, abs(a - b - c + d) / 2
            elif (a or d) and (b or c):
                a, b = plane[a or d], plane[b or c]
                quads[number, *place] = (a, b), (a - b) ** 2 / 2, (a - b) ** 2 / 2, abs(a - b) / 2
    uneven = sum(len(set(quad[0])) > 1 for quad in quads.values()) / max(len(quads), 1)
    rare = {end for end in (0, 255) if 4 * sum(end in quad[0] for quad in quads.values()) < len(quads)}
    quads = {place: quad for place, quad in quads.items() if not rare & set(quad[0])}
    if not quads:
        return 0, uneven, *[0] * 9

    pixels, steps, twists, twist_sizes = zip(*quads.values(), strict=True)
    means, numbers = np.array([fmean(quad) for quad in pixels]), np.array([place[0] for place in quads])
    patch_means = np.array([means[numbers == number].mean() for number in numbers])
    fine, coarse = means - math.floor(4 * means.mean() + 0.5) / 4, patch_means - means.mean()
    mean_at = dict(zip(quads, means, strict=True))
    pairs = [((p, y, x), other) for p, y, x in quads for other in ((p, y + 1, x), (p, y, x + 1)) if other in quads]
    jumps = np.abs([mean_at[one] - mean_at[other] for one, other in pairs] or [0])
    roughness = fmean(steps), fmean(twists), math.pi / 2 * fmean(twist_sizes) ** 2
    jumpiness = math.pi / 2 * jumps.mean() ** 2, (jumps**2).mean()
    return len(quads), uneven, *roughness, *moments(np.abs(fine)), *moments(np.abs(coarse)), *jumpiness


def moments(gaps):
    return (gaps**2).mean(), (gaps**3).sum() / gaps.sum() if gaps.any() else 0


def least_step(patches, intensities, alike_everywhere):
    """The least gap between a class map's intensities, or None for any other picture."""
    whole = {
        (number, k): np.array([intensities[at] for at in quad])
        for number, patch in enumerate(patches)
        for k, quad in enumerate(patch)
        if all(quad)
    }
    flat = np.array([quad[0] for quad in whole.values() if (quad == quad[0]).all()])
    borders = [quad for quad in whole.values() if (quad != quad[0]).any()]
    same = [(whole[p, k][0] == whole[p, k + 1][0]).all() for p, k in whole if k % 4 < 3 and (p, k + 1) in whole]
    if not len(flat) or len(flat) < 0.6 * len(whole) or sum(same) < 0.4 * len(same):
        return None
    classes = [sorted(set(channel)) for channel in flat.T]
    if not any(2 * used[0] <= used[-1] for used in classes if len(used) > 1):
        return None
    known = [all(set(channel) <= set(used) for channel, used in zip(q.T, classes, strict=True)) for q in borders]
    if sum(known) < 0.95 * len(known):
        return None
    step = min(high - low for used in classes for low, high in itertools.pairwise(used))
    rise = fmean(np.ptp(quad, axis=0).max() ** 2 for quad in borders) if borders else math.inf
    if alike_everywhere and (not borders or rise < (max(map(len, classes)) - 1) * step**2):
        return None
    return step if rise >= min(9 * step**2, flat.var(0).max() / 2) else None
