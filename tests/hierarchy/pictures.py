"""Seeded pictures for the hierarchy's tests."""

import numpy as np


def patches(rng, shape, channels, noise=12):
    """Blocks of random colours under noise, with the channels last."""
    colours = rng.integers(0, 256, (*(length // 5 + 1 for length in shape), channels))
    picture = colours[np.ix_(*(np.arange(length) // 5 for length in shape))]
    return np.clip(picture + rng.integers(-noise, noise + 1, picture.shape), 0, 255).astype(np.uint8)


def random_case(rng):
    """The keywords of a small picture or volume, sometimes masked, sometimes with regions of its own."""
    volume = rng.random() < 0.3
    shape = tuple(rng.integers(1, 8 if volume else 24, 2 + volume).tolist())
    image = patches(rng, shape, rng.choice([1, 2, 3, 3, 5]), rng.choice([0, 12, 120]))
    mask = rng.random(shape) < rng.choice([0.55, 0.9, 1, 1])
    mask.flat[0] = True
    initial = rng.integers(-3, 25, shape) if rng.random() < 0.3 else None
    return {
        "image": image,
        "channel_axis": -1,
        "volume": volume,
        "mask": mask,
        "initial": initial,
        "basin": int(rng.integers(2, 9)),
    }


def dots(rng, side, kind):
    """A background that touches side² dots, and their regions."""
    y, x = np.mgrid[: 4 * side, : 4 * side]
    dot = y // 4 * side + x // 4
    widths = rng.integers(1, 4, side * side) if kind in ("sizes", "colours") else np.full(side * side, 3)
    regions = np.where((y % 4 < 3) & (x % 4 < widths[dot]), dot + 1, 0)
    if kind == "noise":
        return rng.integers(0, 256, regions.shape, np.uint8), regions
    if kind == "colours":
        return rng.integers(0, 256, (side * side + 1, 3), np.uint8)[regions], regions
    if kind == "speckled":
        return (np.where(regions > 0, 150, 90) + rng.normal(0, 15, regions.shape)).astype(np.uint8), regions
    return np.where(regions > 0, 0 if kind == "flat" else 200, 0).astype(np.uint8), regions


DOTS = ("copies", "sizes", "flat", "noise", "speckled", "colours")
