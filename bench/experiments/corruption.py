"""The ways in which the papers spoil a picture. Each acts on every channel of every pixel separately."""

import zlib

import numpy as np
from PIL import Image, ImageDraw


def generator(name: str) -> np.random.Generator:
    """Seeded by the picture's name, so that `--limit` changes no picture's noise."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def transmission(image: np.ndarray, probability: float, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(image.shape) < probability, rng.integers(0, 256, image.shape, np.uint8), image)


def salt_and_pepper(image: np.ndarray, probability: float, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(image.shape) < probability, 255 * rng.integers(0, 2, image.shape, np.uint8), image)


def gaussian(image: np.ndarray, decibels: float, rng: np.random.Generator) -> np.ndarray:
    """`decibels` is the picture's variance over the noise's."""
    return _levels(rng.normal(image, image.std() / 10 ** (decibels / 20)))


def poisson(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _levels(rng.poisson(image))


def _levels(values: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def strips(height: int, width: int, rng: np.random.Generator, count: int = 30) -> np.ndarray:
    """True under strips of random place, direction and width. Thirty hide about 45% of a picture, as in the paper."""
    canvas = Image.new("1", (width, height))
    for _ in range(count):
        centre, angle = rng.random(2) * (width, height), rng.uniform(0, np.pi)
        reach = (height + width) * np.array([np.cos(angle), np.sin(angle)])
        thickness = round(rng.uniform(0.01, 0.033) * np.sqrt(height * width))
        ImageDraw.Draw(canvas).line([*(centre - reach), *(centre + reach)], 1, thickness)
    return np.asarray(canvas.convert("L")) > 0
