"""Seeded pictures and options for the property tests."""

import hashlib

import numpy as np
from scipy import ndimage


def digest(labels):
    return hashlib.sha256(labels.astype("<i4").tobytes()).hexdigest()[:12]


def patchwork(rng, shape, channels):
    """Flat patches on a ramp, with noise: ties, plateaus and real borders."""
    places = np.indices(shape)
    colours = rng.uniform(0, rng.choice([0, 90, 255]), (*shape, channels))
    patches = colours[tuple(places // rng.integers(1, 14))]
    ramp = np.tensordot(rng.uniform(0, rng.choice([0, 2, 5]), len(shape)), places, 1)[..., None]
    noise = rng.normal(0, rng.choice([0, 1, 6, 40]), patches.shape)
    return np.clip(patches + ramp + noise, 0, 255).astype(np.uint8)


def random_case(seed, channels, volume=False, side=40):
    """A picture, and options for both `gpuseg.srm` and the reference."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, side // 3, 3) if volume else rng.integers(1, side, 2))
    options = {
        "q": 2.0 ** rng.uniform(2, 13),
        "rule": str(rng.choice(["psis", "srm"])),
        "delta": int(rng.choice([0, 0, 1, 3])),
        "min_size": int(rng.choice([0, 0, 5, 60])),
        "occlusion": bool(rng.random() < 0.2),
        "mask": rng.random(shape) < rng.choice([0.6, 0.95]) if rng.random() < 0.3 else None,
        "volume": volume,
    }
    return patchwork(rng, shape, channels), options | {"order": str(rng.choice(["difference", "gradient"]))}


def spiral(side):
    """A path one pixel wide, wound inwards."""
    picture = np.zeros((side, side), np.uint8)
    y, x, dy, dx = 0, 0, 0, 1
    for length in [side - 1, *np.repeat(np.arange(side - 1, 0, -2), 2)]:
        for _ in range(length):
            picture[y, x] = 255
            y, x = y + dy, x + dx
        dy, dx = dx, -dy
    return picture


def noisy_nuclei(background, nucleus, noise=None, shape=(144, 144)):
    """Soft discs or balls of radius 13 on a grid, as photon counts or with Gaussian `noise`; and their labels."""
    places = np.indices(shape)
    inside = ((places % 48 - 24) ** 2).sum(0) < 13**2
    clean = ndimage.gaussian_filter(np.where(inside, float(nucleus), background), 1.5)
    rng = np.random.default_rng(0)
    image = rng.poisson(clean) if noise is None else rng.normal(clean, noise).round().clip(0, 255)
    return image.astype(np.uint8), ndimage.label(inside)[0]
