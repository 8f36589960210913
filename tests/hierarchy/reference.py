"""The paper's hierarchies, written from their definitions: slow, and plain enough to check by eye."""

import math
from fractions import Fraction

import numpy as np

JFIF = (
    (("0.299", "0.587", "0.114"), 0),
    (("-0.168736", "-0.331264", "0.5"), 128),
    (("0.5", "-0.418688", "-0.081312"), 128),
)


def ycbcr(rgb):
    def convert(pixel):
        exact = (sum(Fraction(k) * int(v) for k, v in zip(row, pixel, strict=True)) + zero for row, zero in JFIF)
        return [min(math.floor(value + Fraction(1, 2)), 255) for value in exact]

    return np.array([convert(pixel) for pixel in rgb.reshape(-1, 3)]).reshape(rgb.shape)


def renumbered(names, mask):
    numbers, labels = {}, np.zeros(names.shape, np.int32)
    for pixel in np.ndindex(names.shape):
        if mask[pixel]:
            labels[pixel] = numbers.setdefault(names[pixel].item(), len(numbers) + 1)
    return labels


def neighbours(pixel, labels):
    """All 4 or 6, with the pixel itself for one that is missing or masked."""
    for axis in range(labels.ndim):
        for step in (-1, 1):
            other = (*pixel[:axis], pixel[axis] + step, *pixel[axis + 1 :])
            yield other if 0 <= other[axis] < labels.shape[axis] and labels[other] else pixel


def models(intensities, labels, model, bins):
    """Label → counts (channels, cells)."""
    intensities = intensities.astype(int)
    low, high = intensities[labels > 0].min(0), intensities[labels > 0].max(0)
    cells = np.minimum((intensities - low) * bins // np.maximum(high - low, 1), bins - 1)
    channels, counts = np.arange(intensities.shape[-1]), {}
    for pixel in map(tuple, np.argwhere(labels)):
        table = counts.setdefault(int(labels[pixel]), np.zeros((len(channels), bins, bins)))
        for other in neighbours(pixel, labels) if model == "markov" else [pixel]:
            table[channels, cells[pixel], cells[other]] += 1
    return {label: table.reshape(len(channels), -1) for label, table in counts.items()}


def cost(counts, other_counts, size, other_size, criterion, weighted):
    p, q = counts / counts.sum(1, keepdims=True), other_counts / other_counts.sum(1, keepdims=True)
    if criterion == "bhattacharyya":
        distance = -np.log(np.maximum(np.sqrt(p * q).sum(1), 1e-12)).sum()
        return min(size, other_size) * distance if weighted else distance
    union = (size * p + other_size * q) / (size + other_size)
    divergences = [np.sum(model[model > 0] * np.log(model[model > 0] / union[model > 0])) for model in (p, q)]
    return size * divergences[0] + other_size * divergences[1] if weighted else sum(divergences)


def merges(intensities, labels, criterion, model="iid", weighted=True, bins=10, alpha=0.15):
    """(lower label, higher label, cost, forced) for each merge. `intensities` has its channels last."""
    counts = models(intensities, labels, model, bins)
    sizes = {label: int((labels == label).sum()) for label in counts}
    pixels = map(tuple, np.argwhere(labels))
    touching = {(int(labels[pixel]), int(labels[other])) for pixel in pixels for other in neighbours(pixel, labels)}
    total, steps, done = sum(sizes.values()), {}, []
    while pairs := {(min(pair), max(pair)) for pair in touching if pair[0] != pair[1]}:
        for a, b in pairs - set(steps):
            steps[a, b] = round(cost(counts[a], counts[b], sizes[a], sizes[b], criterion, weighted) * 2**24)
        size, smallest = min((sizes[label], label) for pair in pairs for label in pair)
        forced = not weighted and size < alpha * total / len(sizes)
        least, (kept, gone) = min((steps[pair], pair) for pair in pairs if not forced or smallest in pair)
        done.append((kept, gone, least / 2**24, forced))
        counts[kept], sizes[kept] = counts[kept] + counts.pop(gone), sizes[kept] + sizes.pop(gone)
        touching = {tuple(kept if label == gone else label for label in pair) for pair in pairs}
        steps = {pair: value for pair, value in steps.items() if kept not in pair}
    return done


def significance(done, basins, max_regions=50):
    unforced = [(basins - step, merge[2]) for step, merge in enumerate(done) if not merge[3]]
    costs, scored = [value for _, value in unforced], []
    for k in range(1, len(costs)):
        score = (max(costs[: k + 1]) - max(costs[:k])) / max(min(costs[k - 1 :]), 1e-12)
        scored += [(unforced[k][0], score)] * (unforced[k][0] <= max_regions)
    return sorted(scored, key=lambda entry: (-entry[1], entry[0]))
