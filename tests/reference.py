"""Statistical region merging, written straight from its definitions: plain, slow and sequential."""

import itertools
import math
from fractions import Fraction

import numpy as np


def neighbours(mask):
    """(pixel, pixel) for each edge, in order of id."""
    for index in np.ndindex(mask.shape):
        for axis in reversed(range(mask.ndim)):
            other = tuple(at + (axis == k) for k, at in enumerate(index))
            if other[axis] < mask.shape[axis] and mask[index] and mask[other]:
                yield index, other


def levels(values, mask, value_range=None):
    """`values` has its channels last. Return the levels and the whole mask."""
    mask = mask & np.isfinite(values).all(-1)
    channels, seen = values.shape[-1], values[mask].astype(float)
    if value_range is not None:
        ranges = np.broadcast_to(value_range, (channels, 2)).tolist()
    elif values.dtype == np.uint8 or not mask.any():
        ranges = [(0, 255)] * channels
    elif (
        values.dtype.kind == "f"
        and seen.min() >= 0
        and 0.5 / 255 <= seen.max() <= 1
        and (channels == 3 or (np.abs(seen * 255 - np.round(seen * 255)) <= 0.01).all())
    ):
        ranges = [(0, 1)] * channels
    else:
        ranges = [measured_range(values[..., channel], mask) for channel in range(channels)]
        if channels == 3:
            ranges = [(min(low for low, _ in ranges), max(high for _, high in ranges))] * 3
    result = np.zeros(values.shape, np.int64)
    for index in zip(*np.nonzero(mask), strict=True):
        for channel, (low, high) in enumerate(ranges):
            if low < high:
                share = (Fraction(values[index][channel].item()) - Fraction(low)) / (Fraction(high) - Fraction(low))
                result[index][channel] = min(max(math.floor(share * 255 + Fraction(1, 2)), 0), 255)
    return result, mask


def measured_range(plane, mask):
    pairs = [(plane[a].item(), plane[b].item()) for a, b in neighbours(mask)]
    if pairs and min(map(max, pairs)) < max(map(min, pairs)):
        return min(map(max, pairs)), max(map(min, pairs))
    return plane[mask].min().item(), plane[mask].max().item()


def averages(values, mask, delta):
    places, result = np.argwhere(mask), np.zeros_like(values)
    counted = values[mask]
    for place in places:
        near = counted[np.abs(places - place).sum(1) <= delta]
        result[tuple(place)] = (2 * near.sum(0) + len(near)) // (2 * len(near))
    return result


def merge_order(values, mask, delta):
    guide = averages(values, mask, delta) if delta else values
    return sorted(neighbours(mask), key=lambda edge: np.abs(guide[edge[0]] - guide[edge[1]]).max())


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
    return levels(values, np.ones(values.shape[:-1], bool) if mask is None else mask, value_range)


def srm(image, q=32, *, delta=0, rule="psis", min_size=0, occlusion=False, mask=None, volume=False, value_range=None):
    values, mask = prepare(image, mask, volume, value_range)
    regions, order, pixels = Regions(values, mask), merge_order(values, mask, delta), int(mask.sum())

    def similar(a, b):
        return passes(rule, q, pixels, (regions.size[a], regions.size[b]), (regions.sums[a], regions.sums[b]))

    regions.sweep(order, similar)
    regions.absorb_small(order, min_size)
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
