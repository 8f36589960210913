"""Seeded fields of balls, and the score of what is found in them."""

import numpy as np
from scipy import ndimage


def balls(shape, radius, *, gap=0.6, blur=1.0, noise=3, seed=0):
    """A bright field and its truth. `gap` is the least space between two balls, in radii; below 0 they overlap."""
    rng = np.random.default_rng(seed)
    centres = np.empty((0, len(shape)))
    for centre in rng.uniform(radius + 2, np.subtract(shape, radius + 2), (1500, len(shape))):
        if (np.linalg.norm(centres - centre, axis=1) >= (2 + gap) * radius).all():
            centres = np.vstack([centres, centre])
    seeds = np.zeros(shape, np.int32)
    seeds[tuple(centres.round().astype(int).T)] = np.arange(1, len(centres) + 1)
    distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    truth = np.where(distances <= radius, seeds[tuple(nearest)], 0)
    clean = ndimage.gaussian_filter(np.where(truth > 0, 170.0, 40.0), blur)
    return rng.normal(clean, noise).round().clip(0, 255).astype(np.uint8), truth


def f1(labels, truth, above=0.5):
    pairs, shared = np.unique(labels.astype(np.int64) << 32 | truth, return_counts=True)
    found, true = pairs >> 32, pairs & 0xFFFFFFFF
    unions = np.bincount(labels.ravel())[found] + np.bincount(truth.ravel())[true] - shared
    matches = np.count_nonzero((shared > above * unions) & (found > 0) & (true > 0))
    return 2 * matches / (len(np.unique(found[found > 0])) + len(np.unique(true[true > 0])))
