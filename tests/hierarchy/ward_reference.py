"""The Ward criterion's rounds, and the weights that order its basins' edges, in plain NumPy. This is their definition.

Sums are integers. Traits are computed in float64 and stored in float32, and costs are computed in float32, each in the
order written here, by operations that IEEE 754 rounds exactly.
"""

from collections import Counter

import numpy as np

SPREAD = 0x2545F4914F6CDD1D
WORD = 2**64
f32 = np.float32


def sweep_weights(values, axis, cell, slopes):
    """The weights of the edges along one axis of `values`, whose last axis holds the channels."""
    values = values.astype(int)
    length = values.shape[axis]
    near, far = (values.take(range(first, first + length - 1), axis) for first in (0, 1))
    squares = (far - near) ** 2
    for across in range(values.ndim - 1):
        if slopes and across != axis:
            before = [np.diff(side, axis=across, prepend=side.take([0], across)) for side in (near, far) if side.size]
            after = [np.diff(side, axis=across, append=side.take([-1], across)) for side in (near, far) if side.size]
            steps = np.array(before + after or [squares])
            squares += np.where((steps > 0).all(0) | (steps < 0).all(0), abs(steps).min(0), 0) ** 2
    between_cells = np.indices(squares.shape[:-1])[axis] % cell == cell - 1
    return np.minimum(np.floor(np.sqrt(squares.max(-1)) + 0.5) + between_cells, 255)


def borders_of(basins, values, pitch):
    """The length and the summed weight of each pair of basins' border. 0 is no basin."""
    lengths, weights = Counter(), Counter()
    for axis in np.flatnonzero(pitch):
        face = min(round(max(pitch) / pitch[axis]), 16)
        labels, samples = np.moveaxis(basins, axis, 0), np.moveaxis(values.astype(int), axis, 0)
        differences = abs(samples[1:] - samples[:-1]).max(-1, initial=0)
        for one, other, weight in zip(labels[:-1].flat, labels[1:].flat, differences.flat, strict=True):
            if one and other and one != other:
                pair = int(min(one, other)), int(max(one, other))
                lengths[pair] += face
                weights[pair] += face * int(weight)
    return {pair: np.array([lengths[pair], weights[pair]]) for pair in lengths}


def sums_of(basins, values, borders, contrast):
    """Each basin's size, roughness, z, y, x and intensities, summed over its pixels."""
    outlines, eases = Counter(), Counter()
    for pair, (length, weight) in borders.items():
        for basin in pair:
            outlines[basin] += int(length)
            eases[basin] += int(float(length) * length / (weight / contrast + 0.1 * length) * 2**16)
    sums = {}
    for basin in range(1, basins.max() + 1):
        places = np.argwhere(basins == basin)
        roughness = int(float(len(places)) * outlines[basin] / max(eases[basin], 1) * 2**28)
        sums[basin] = np.array([len(places), roughness, *places.sum(0), *values[basins == basin].sum(0, int)])
    return sums


def traits_of(sums, contrast, cost):
    size, roughness, place, intensities = float(sums[0]), sums[1] / 2**12, sums[2:5], sums[5:]
    pitch = np.array([cost.pitch_z, cost.pitch_y, cost.pitch_x])
    per_pixel, per_contrast = 1 / size, 1 / contrast
    side = np.sqrt(size)
    if pitch.all():  # nearly the cube root
        side = 1.0
        for _ in range(5):
            side = np.sqrt(np.sqrt(size * side))
    if len(intensities) == 3 and cost.chroma:
        red, green, blue = intensities * per_pixel
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        per_light = cost.chroma * per_contrast / (luma + cost.dark)
        colour = [23 * np.sqrt(luma + 5) * per_contrast, 0.564 * (blue - luma) * per_light]
        colour.append(0.713 * (red - luma) * per_light)
    else:
        colour = intensities * (per_pixel * per_contrast / np.sqrt(np.sqrt(len(intensities))))
    mixed = 0
    for coordinate in place.tolist():
        mixed = (mixed + coordinate) * SPREAD % WORD
    return {
        "size": f32(size),
        "side": f32(side),
        "roughness": f32(roughness + cost.least_roughness * size),
        "centre": f32(place * per_pixel * pitch),
        "looks": f32([cost.roughness * np.sqrt(roughness * per_pixel), *colour]),
        "salt": (mixed ^ mixed >> 29) * SPREAD % WORD >> 48,
    }


def step_of(one, other, length, weight, contrast, cost):
    """A border's cost, in 64 steps to a doubling: its float32's bits, less the last 17."""
    unlike, apart = (np.sqrt(np.cumsum((one[name] - other[name]) ** 2)[-1]) for name in ("looks", "centre"))
    sides = one["side"] + other["side"]
    difference = (unlike + f32(cost.least_difference)) * sides + f32(cost.distance) * apart
    per_length = f32(1) / f32(length)
    strength = f32(weight) * per_length * f32(1 / contrast) + f32(cost.least_edge)
    side = min(one["side"], other["side"])
    face = side * side if cost.pitch_z and cost.pitch_y and cost.pitch_x else side
    looseness = np.sqrt(face * per_length)
    balance = one["size"] * other["size"] / ((one["roughness"] + other["roughness"]) * sides)
    return int(min(balance * difference * strength * looseness, f32(1e30)).view(np.int32)) >> 17


def one_round(sums, borders, contrast, cost):
    """The region that each joiner joins, and the step of that border's cost."""
    traits = {region: traits_of(own, contrast, cost) for region, own in sums.items()}
    offers = {region: [] for region in sums}
    for (one, other), totals in borders.items():
        step = step_of(traits[one], traits[other], *totals, contrast, cost)
        tie = (traits[one]["salt"] + traits[other]["salt"]) % 2**16
        offers[one].append((step, tie, other))
        offers[other].append((step, tie, one))
    cheapest = {region: min(own) for region, own in offers.items() if own}
    wishes = {
        region: (neighbour, step)
        for region, (step, _, neighbour) in cheapest.items()
        if (traits[region]["size"], -region) < (traits[neighbour]["size"], -neighbour)
        and step <= cheapest[neighbour][0] + 32
    }
    return {region: (target, step) for region, (target, step) in wishes.items() if target not in wishes}


def agglomerate(basins, values, cost):
    """The merges of a `Tree`, and their costs. `basins` has three axes, and `values` one more."""
    borders = borders_of(basins, values, (cost.pitch_z, cost.pitch_y, cost.pitch_x))
    length, weight = sum(borders.values(), np.zeros(2, int))
    contrast = weight / max(length, 1) + 0.1
    sums = sums_of(basins, values, borders, contrast)
    heights, joins = Counter(), []
    while borders:
        joiners = one_round(sums, borders, contrast, cost)
        before = heights.copy()
        for region, (target, step) in joiners.items():
            height = max(step << 17, before[region] + 1, before[target] + 1)
            joins.append((height, region, target))
            heights[target] = max(heights[target], height)
            sums[target] += sums.pop(region)
        merged = {}
        for pair, totals in borders.items():
            lower, higher = sorted(joiners[region][0] if region in joiners else region for region in pair)
            if lower != higher:
                merged[lower, higher] = merged.get((lower, higher), 0) + totals
        borders = merged

    lowest, merges = np.arange(basins.max() + 1), []
    for _, region, target in sorted(joins):
        merges.append(sorted((lowest[region], lowest[target])))
        lowest[target] = merges[-1][0]
    return np.reshape(merges, (-1, 2)), np.int32(sorted(height for height, _, _ in joins)).view(f32)
