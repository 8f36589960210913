"""Statistical region merging, written straight from its definitions: plain, slow and sequential."""

import itertools
import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tests import reference_settings


def neighbours(mask):
    """(pixel, pixel) for each edge, in order of id."""
    for index in np.ndindex(mask.shape):
        for axis in reversed(range(mask.ndim)):
            other = tuple(at + (axis == k) for k, at in enumerate(index))
            if other[axis] < mask.shape[axis] and mask[index] and mask[other]:
                yield index, other


def as_volume(values, mask):
    return (values, mask) if mask.ndim == 3 else (values[None], mask[None])


def chosen_ranges(values, mask, value_range):
    if value_range is not None:
        return np.broadcast_to(value_range, (values.shape[-1], 2)).tolist()
    if values.dtype == np.uint8:
        return [(0, 255)] * values.shape[-1]
    return reference_settings.ranges(*as_volume(values, mask)) if mask.any() else [(0, 0)] * values.shape[-1]


@lru_cache(1 << 16)
def intensity(sample, low, high):
    share = (Fraction(sample) - Fraction(low)) / (Fraction(high) - Fraction(low))
    return min(max(math.floor(share * 255 + Fraction(1, 2)), 0), 255)


def as_intensities(values, mask, value_range=None):
    """`values` has its channels last. Return the intensities and the whole mask."""
    mask = mask & np.isfinite(values).all(-1)
    ranges = chosen_ranges(values, mask, value_range)
    result = np.zeros(values.shape, np.int64)
    for channel, (low, high) in enumerate(ranges):
        if low < high:
            result[mask, channel] = [intensity(sample, low, high) for sample in values[mask, channel].tolist()]
    return result, mask


def settings(image, *, mask=None, volume=False, value_range=None):
    """Q, the blur, and each channel's range."""
    values = image if image.ndim > (3 if volume else 2) else image[..., None]
    mask = np.isfinite(values).all(-1) & (True if mask is None else mask)
    ranges = chosen_ranges(values, mask, value_range)
    needed = np.zeros(mask.shape, bool)  # exact intensities are slow to make
    for patch in reference_settings.sample(*as_volume(values, mask))[0]:
        for at in filter(None, itertools.chain(*patch)):
            needed[at[-mask.ndim :]] = True
    intensities = as_volume(*as_intensities(values, needed, ranges))[0]
    return *reference_settings.complexity(*as_volume(values, mask), intensities, ranges[0]), ranges


def averages(values, mask, delta):
    places, result = np.argwhere(mask), np.zeros_like(values)
    counted = values[mask]
    for place in places:
        near = counted[np.abs(places - place).sum(1) <= delta]
        result[tuple(place)] = (2 * near.sum(0) + len(near)) // (2 * len(near))
    return result


def shifted(values, mask, axis, step):
    """Each pixel's neighbour along an axis, or the pixel itself where that one is masked or past the border."""
    places = np.arange(mask.shape[axis]) + step
    places = places.clip(0, mask.shape[axis] - 1)
    return np.where(mask.take(places, axis)[..., None], values.take(places, axis), values)


def gradient_weights(values, mask, blurs, ridges=None):
    """The weight of each edge, as a dict. `blurs` are along x, y and z."""
    axes = range(mask.ndim - 1, -1, -1)
    blurred = 16 * values.astype(np.int64)
    for axis, passes in zip(axes, blurs, strict=False):
        for _ in range(passes):
            blurred = (shifted(blurred, mask, axis, -1) + 2 * blurred + shifted(blurred, mask, axis, 1) + 2) // 4
    slopes = {axis: shifted(blurred, mask, axis, 1) - shifted(blurred, mask, axis, -1) for axis in axes}
    weights = {}
    for one, other in neighbours(mask):
        across = [slopes[axis][one] + slopes[axis][other] for axis in axes if one[axis] == other[axis]]
        along = np.abs(blurred[other] - blurred[one])
        energies = sum(term**2 for term in [4 * along, *across])
        excess = np.maximum(64 * np.abs(values[other].astype(np.int64) - values[one]) - 6 * along, 0)
        energy = int((energies + np.minimum(excess**2, energies)).max())
        if ridges is not None:
            energy = max(energy, (16 * (int(ridges[one]) + int(ridges[other]))) ** 2)
        weights[one, other] = min(math.isqrt(math.isqrt(16 * energy)), 254)
    return weights


def merge_order(values, mask, delta, order="difference", blur=1):
    compared = averages(values, mask, delta) if delta else values
    if order == "difference":
        return sorted(neighbours(mask), key=lambda edge: np.abs(compared[edge[0]] - compared[edge[1]]).max())
    weights = gradient_weights(compared, mask, (blur,) * 3)
    if blur > 1:
        return sorted(weights, key=weights.get)
    return sorted(weights, key=lambda edge: max(weights[edge], 1) if (values[edge[0]] != values[edge[1]]).any() else 0)


class Regions:
    def __init__(self, values, mask):
        self.mask = mask
        self.parent = {index: index for index in np.ndindex(mask.shape) if mask[index]}
        self.size = dict.fromkeys(self.parent, 1)
        self.sums = {index: values[index].tolist() for index in self.parent}

    def find(self, pixel):
        while self.parent[pixel] != pixel:
            self.parent[pixel] = self.parent[self.parent[pixel]]
            pixel = self.parent[pixel]
        return pixel

    def sweep(self, edges, test):
        for edge in edges:
            a, b = sorted(map(self.find, edge))
            if a != b and test(a, b):
                self.parent[b] = a
                self.size[a] += self.size[b]
                self.sums[a] = [x + y for x, y in zip(self.sums[a], self.sums[b], strict=True)]

    def absorb_small(self, edges, size):
        self.sweep(edges, lambda a, b: min(self.size[a], self.size[b]) < size)

    def roots(self):
        return [pixel for pixel, parent in self.parent.items() if pixel == parent]

    def labels(self):
        numbers = {root: number for number, root in enumerate(self.roots(), 1)}
        result = np.zeros(self.mask.shape, np.int32)
        for pixel in self.parent:
            result[pixel] = numbers[self.find(pixel)]
        return result


def passes(rule, q, pixels, sizes, sums):
    channels = len(sums[0])
    gap = max(abs(x / sizes[0] - y / sizes[1]) for x, y in zip(*sums, strict=True))
    if rule == "psis":
        squares = [256**2 / q / (2 * n) * (math.log(2 * channels * pixels**2) + 256 * math.log(n + 1)) for n in sizes]
        return gap <= math.sqrt(squares[0]) + math.sqrt(squares[1])
    squares = [256**2 / q / (2 * n) * (2 * math.log(6 * pixels) + min(256, n) * math.log(n + 1)) for n in sizes]
    return gap**2 < sum(squares)


def prepare(image, mask, volume, value_range=None):
    values = image if image.ndim > (3 if volume else 2) else image[..., None]
    return as_intensities(values, np.ones(values.shape[:-1], bool) if mask is None else mask, value_range)


def srm(
    image,
    q="auto",
    *,
    order="auto",
    blur="auto",
    delta=0,
    rule="psis",
    min_size=0,
    occlusion=False,
    mask=None,
    volume=False,
    value_range=None,
):
    if order == "auto":
        order = "gradient" if blur != "auto" or (q == "auto" and delta == 0) else "difference"
    chosen_blur = 1
    if q == "auto":
        q, chosen_blur, _ = settings(image, mask=mask, volume=volume, value_range=value_range)
    values, mask = prepare(image, mask, volume, value_range)
    regions = Regions(values, mask)
    edges = merge_order(values, mask, delta, order, chosen_blur if blur == "auto" else blur)
    pixels = int(mask.sum())

    def similar(a, b):
        return passes(rule, q, pixels, (regions.size[a], regions.size[b]), (regions.sums[a], regions.sums[b]))

    regions.sweep(edges, similar)
    regions.absorb_small(edges, min_size)
    if occlusion:
        means = {
            r: [(2 * s + regions.size[r]) // (2 * regions.size[r]) for s in regions.sums[r]] for r in regions.roots()
        }
        pairs = list(itertools.combinations(means, 2))
        pairs.sort(key=lambda pair: max(abs(x - y) for x, y in zip(means[pair[0]], means[pair[1]], strict=True)))
        regions.sweep(pairs, similar)
    return regions.labels()


def basins(image, size, *, mask=None, volume=False):
    values, mask = prepare(image, mask, volume)
    regions = Regions(values, mask)
    regions.absorb_small(merge_order(values, mask, 1), size)
    return regions.labels()
