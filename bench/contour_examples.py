"""The pictures that the contour criterion is fitted to, as tallies of their basins beside the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.segmentation import find_boundaries

from gpuseg import backends, metrics
from gpuseg.inputs.guides import as_guides
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.tones import to_tones
from gpuseg.methods.trees import scales
from gpuseg.methods.trees.building import tally_contours
from gpuseg.methods.trees.options import TreeOptions
from gpuseg.methods.trees.tallies import BasinTallies

DRAWINGS = 240
LARGEST_VARIANT = 1_000_000  # pixels


class Example(NamedTuple):
    source: int  # variants of one picture share it, and are held out together
    kind: str
    tallied: BasinTallies
    overlaps: list[metrics.Overlap]  # of the basins with each annotation


def example(source, kind, image, truths, stretch=1.0, features=None, edges=None) -> Iterator[Example]:
    """Nothing, if there is little to merge. `stretch` multiplies the measured scale, as a user's might."""
    picture = as_picture(image, channel_axis=-1 if image.ndim > truths[0].ndim else None, volume=truths[0].ndim == 3)

    def work(cpu):
        tones = to_tones(picture, None, cpu)
        options = TreeOptions(scale=stretch * scales.measure(tones, cpu))
        return tally_contours(tones, None, as_guides(features, edges, None, picture), options, cpu)

    basins, count, tallied = backends.run("cpu", picture, work)
    if count > 2:
        yield Example(source, kind, tallied, metrics.overlap(basins.reshape(picture.shape), [t + 1 for t in truths]))


def mirrored(image: np.ndarray, truths: list[np.ndarray], times: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """At another size too, so that the basins fall differently."""
    size = round(times * image.shape[1]), round(times * image.shape[0])

    def resized(array, how):
        return np.asarray(Image.fromarray(array).resize(size, how))[:, ::-1]

    nearest = Image.Resampling.NEAREST
    return resized(image, Image.Resampling.BICUBIC), [resized(np.int32(truth), nearest) for truth in truths]


def grey(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(image).convert("L"))


def photographs(samples) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for source, (_, image, truths) in enumerate(samples):
        yield from example(source, "photographs", image, truths)
        yield from example(source, "photographs, resized", *mirrored(image, truths, 0.93))
        yield from example(source, "photographs, in grey", grey(image), truths)
        other, times = grey(image) if source % 4 < 1 else image, rng.uniform(0.35, 0.7) if source % 3 else 2.5
        yield from example(source, "photographs, resized", *mirrored(other, truths, times))


def nuclei(samples) -> Iterator[Example]:
    rng = np.random.default_rng(1)
    for source, (_, image, truths) in enumerate(samples):
        yield from example(source, "nuclei", image, truths)
        yield from example(source, "nuclei, altered", *mirrored(image, truths, 0.9), rng.uniform(0.7, 1.5))
        other = grey(image) if image.ndim == 3 else image
        if source % 3 == 0:
            other = 255 - other
        elif source % 3 == 1 and image.ndim == 2:  # a stain's colour
            other = np.rint(other[..., None] * rng.permutation([1, rng.random(), 0])).astype(np.uint8)
        times = min(rng.uniform(0.8, 2.2), np.sqrt(LARGEST_VARIANT / truths[0].size))
        yield from example(source, "nuclei, altered", *mirrored(other, truths, times))


def drawings() -> Iterator[Example]:
    """Flat boxes and discs under some blur and noise, or noise alone. Photographs have no edges as clean as theirs."""
    rng = np.random.default_rng(2)
    for source in range(DRAWINGS):
        axes, channels = 3 if source % 6 == 0 else 2, rng.choice([1, 1, 3, 3, 6])
        side = int(rng.choice([32, 48, 64] if axes == 3 else [64, 128, 200, 320, 480, 640]))
        truth, many = np.zeros((side,) * axes, int), source % 4 == 1 and side > 64
        radius, places = rng.uniform(5, side / 12 + 5), np.ogrid[(slice(side),) * axes]
        shapes = min(int(rng.uniform(0.02, 0.1) * (side / radius) ** 2) + 2, 100) if many else rng.integers(1, 12)
        for shape in range(1, 1 + shapes * (source % 11 > 0)):
            radii = radius * rng.uniform(0.8, 1.2, axes) if many else side * rng.uniform(0.04, 0.45, axes)
            gaps = [abs(place - side * rng.random()) / length for place, length in zip(places, radii, strict=True)]
            power = 2 if rng.random() < 0.5 else 64
            truth[sum(gap**power for gap in gaps) < 1] = shape
        colours = rng.uniform(30, 225, (truth.max() + 1, channels))
        if many:  # all unlike their background
            colours[1:] = 128 + (colours[1:] - 128) / 3 - 50 * np.sign(colours[0] - 128)
        image = ndimage.gaussian_filter(colours[truth], rng.choice([0, 0, 1]), axes=range(axes))
        image += rng.normal(0, rng.choice([0, 2, 5, 10, 20] if truth.any() else [1, 5, 30]), image.shape)
        yield from example(source, "drawings", np.clip(image, 0, 255).astype(np.uint8), [truth])


def with_features(samples, features_of) -> Iterator[Example]:
    for source, (name, image, truths) in enumerate(samples):
        features = features_of(name, image)
        yield from example(source, "photographs", image, truths, features=features)
        for times in (0.9, 1.15):
            variant = mirrored(image, truths, times)
            yield from example(source, "photographs, resized", *variant, features=features[:, ::-1])


def blurred_borders(truths: list[np.ndarray], sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(np.mean([find_boundaries(truth) for truth in truths], axis=0), sigma)


def with_edges(samples, kind: str) -> Iterator[Example]:
    """Maps as a good network might give them: the true borders, blurred, and in most with gaps and clutter."""
    rng = np.random.default_rng(3)
    for source, (_, image, truths) in enumerate(samples):
        edges, faults = blurred_borders(truths, rng.uniform(0.7, 2.5)), rng.choice([0, 0.15, 0.3])
        gaps, haze = (ndimage.gaussian_filter(rng.normal(0, 14, edges.shape), 4) for _ in range(2))
        clutter = ndimage.gaussian_gradient_magnitude(np.float32(grey(image)), 1.5)
        edges = edges / edges.max() * (1 + faults * gaps) + faults * (clutter / clutter.max() + abs(haze) / 4)
        yield from example(source, kind, image, truths, edges=edges.clip(0, 1))
