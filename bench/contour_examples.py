"""The pictures that the contour criterion is fitted to, as tallies of their basins beside the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.segmentation import find_boundaries

from gpuseg import backends, metrics
from gpuseg.inputs.guides import as_guides
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods import merging
from gpuseg.methods.hierarchy.building import tally_contours
from gpuseg.methods.hierarchy.contour import scales
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.tallies import BasinTallies

DRAWINGS = 300
# Their borders stray from the true ones, and a network that has learnt from those finds more nuclei on good basins too.
WITH_THE_PAPERS_BASINS = ("nuclei", "photographs, resized")
LARGEST_VARIANT = 1_000_000  # pixels


class Example(NamedTuple):
    source: int  # variants of one picture share it, and are held out together
    kind: str
    tallied: BasinTallies
    overlaps: list[metrics.Overlap]  # of the basins with each annotation


def example(source, kind, image, truths, stretch=1.0, features=None, edges=None, spacing=None) -> Iterator[Example]:
    """Nothing, if there is little to merge. `stretch` multiplies the measured scale, as a user's might."""
    picture = as_picture(image, channel_axis=-1 if image.ndim > truths[0].ndim else None, volume=truths[0].ndim == 3)

    def work(cpu):
        intensities = to_intensities(picture, None, cpu)
        view = scales.view_of(intensities, None, cpu, spacing)
        view = view._replace(scale=stretch * view.scale)
        initial = None
        if kind.startswith(WITH_THE_PAPERS_BASINS) and features is None and edges is None:
            order = cpu.edges.edge_map(intensities, 1)
            initial = merging.basins(intensities, order, scales.basin_for(*view), cpu)[0].view(np.uint32)
        guides = as_guides(features, edges, spacing, picture)[0]
        return tally_contours(intensities, initial, guides, TreeOptions(scale=view.scale), cpu)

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


def recomposed(samples) -> Iterator[Example]:
    """Crops in another light. With only a hundred photographs, a network would otherwise learn each by heart."""
    rng = np.random.default_rng(8)
    for source, (_, image, truths) in enumerate(samples):
        for _ in range(4):
            sides = np.rint(np.multiply(image.shape[:2], rng.uniform(0.65, 1, 2))).astype(int)
            top, left = rng.integers(0, image.shape[:2] - sides + 1)
            box = np.s_[top : top + sides[0], left : left + sides[1]]
            luma = image[box].mean(axis=2, keepdims=True)
            tinted = (luma + rng.uniform(0.6, 1.5) * (image[box] - luma)) * rng.uniform(0.85, 1.1, 3)
            relit = np.uint8(255 * (tinted.clip(0, 255) / 255) ** np.exp(rng.uniform(-0.45, 0.45)))
            variant = mirrored(relit, [truth[box] for truth in truths], rng.uniform(1, 1.3))
            yield from example(source, "photographs, recomposed", *variant)


def nuclei(samples) -> Iterator[Example]:
    rng = np.random.default_rng(1)
    for source, (_, image, truths) in enumerate(samples):
        yield from example(source, "nuclei", image, truths)
        yield from example(source, "nuclei, altered", *mirrored(image, truths, 0.9), rng.uniform(0.7, 1.5))
        if truths[0].size < LARGEST_VARIANT:
            yield from example(source, "nuclei, unevenly lit", unevenly_lit(image, rng), truths)
        other = grey(image) if image.ndim == 3 else image
        if source % 3 == 0:
            other = 255 - other
        elif source % 3 == 1 and image.ndim == 2:  # a stain's colour
            other = np.rint(other[..., None] * rng.permutation([1, rng.random(), 0])).astype(np.uint8)
        if image.ndim == 2 and (truths[0] > 0).mean() > 0.08:
            yield from example(source, "nuclei, stained", stained(image, rng), truths)
        times = min(rng.uniform(0.8, 2.2), np.sqrt(LARGEST_VARIANT / truths[0].size))
        yield from example(source, "nuclei, altered", *mirrored(other, truths, times))


def shading(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uneven light, from −1 to 1: a few long waves."""
    places = np.ogrid[tuple(slice(length) for length in shape)]
    phases = (sum(rng.normal(0, 3) * place / max(shape) for place in places) for _ in range(3))
    return sum(np.cos(phase + rng.uniform(0, 7)) for phase in phases) / 3


def unevenly_lit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    light = np.ptp(image) * rng.uniform(0.1, 0.4) * (1 + shading(rng, image.shape[:2]))
    lit = image + (light if image.ndim == 2 else light[..., None]) + rng.normal(0, 0.7, image.shape)
    return np.uint8(np.clip(lit * min(255 / lit.max(), 1), 0, 255))


def stained(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bright nuclei as dark ones in a mottled tissue. The data has few pictures as cluttered as a slide."""
    nuclei = np.clip((image - np.median(image)) / (np.percentile(image, 99) - np.median(image) + 1), 0, 1)
    mottle = ndimage.gaussian_filter(rng.normal(size=(2, *image.shape)), rng.uniform(0.8, 2.5, 2), axes=(1, 2))
    mottle *= rng.uniform(0.08, 0.22) / mottle.std()
    tissue, dark = rng.uniform([170, 100, 160], [220, 160, 210]), rng.uniform([50, 20, 90], [100, 60, 140])
    mixed = tissue + (nuclei + mottle[0] * (1 - nuclei / 2))[..., None] * (dark - tissue)
    return np.clip(mixed + mottle[1, ..., None] * [40, -30, -30], 0, 255).astype(np.uint8)


def shapes(rng: np.random.Generator, axes: int, many: bool) -> np.ndarray:
    """Boxes and discs on a background of 0: a few that overlap, or a field of small ones."""
    side = int(rng.choice([40, 56, 72] if axes == 3 else [64, 128, 200, 320, 480, 640][many:]))
    truth, radius, places = (
        np.zeros((side,) * axes, int),
        rng.uniform(5, side / 12 + 5),
        np.ogrid[(slice(side),) * axes],
    )
    count = min(int(rng.uniform(0.04, 0.2) / axes * (side / radius) ** axes) + 2, 100) if many else rng.integers(1, 12)
    for shape in range(1, 1 + count):
        radii = radius * rng.uniform(0.8, 1.2, axes) if many else side * rng.uniform(0.04, 0.45, axes)
        gaps = [abs(place - side * rng.random()) / length for place, length in zip(places, radii, strict=True)]
        power = 2 if rng.random() < (0.8 if many else 0.5) else 64
        truth[sum(gap**power for gap in gaps) < 1] = shape
    return truth


def painted(rng: np.random.Generator, truth: np.ndarray, many: bool = False) -> np.ndarray:
    """In flat colours, under some blur and noise. Some have uneven light, or a grain in their shapes."""
    colours = rng.uniform(30, 225, (truth.max() + 1, rng.choice([1, 1, 3, 3, 6])))
    if many:  # all unlike their background
        colours[1:] = 128 + (colours[1:] - 128) / 3 - 50 * np.sign(colours[0] - 128)
    image = ndimage.gaussian_filter(np.float32(colours)[truth], rng.choice([0, 0, 0.7, 1]), axes=range(truth.ndim))
    image += rng.choice([0, 20, 50] if many else [0, 0, 15]) * shading(rng, truth.shape)[..., None]
    if many and rng.random() < 0.4:
        grain = ndimage.gaussian_filter(rng.normal(size=truth.shape), 1)
        image += (rng.uniform(5, 20) / grain.std() * grain * (truth > 0))[..., None]
    image += rng.normal(0, rng.choice([0, 2, 5, 10, 20] if truth.any() else [1, 5, 30]), image.shape)
    return np.clip(image, 0, 255).astype(np.uint8)


def drawings() -> Iterator[Example]:
    """Photographs have no edges as clean as these, and no thick slices."""
    rng = np.random.default_rng(2)
    for source in range(DRAWINGS):
        axes, many = (3, rng.random() < 0.6) if source % 3 == 0 else (2, rng.random() < 0.35)
        truth = shapes(rng, axes, many) * (source % 11 > 0)
        image, step = painted(rng, truth, many), int(rng.choice([1, 1, 2, 3, 4, 5])) if axes == 3 else 1
        yield from example(source, "drawings", image[::step], [truth[::step]], spacing=(step, 1, 1)[-axes:])


def noise() -> Iterator[Example]:
    rng = np.random.default_rng(7)
    for source in range(DRAWINGS // 6):
        shape = (*(int(rng.choice([48, 64, 100, 200, 400, 1000])),) * 2, rng.choice([1, 3, 3]))
        values = rng.integers(0, 256, shape) if source % 3 else rng.poisson(rng.choice([0.5, 5, 50]), shape)
        yield from example(source, "drawings, of noise", np.uint8(values), [np.zeros(shape[:2], int)])


def hidden_cells(seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pictures that hide their cells' borders, and may show others, so that only a network's output can tell."""
    rng = np.random.default_rng(seed)
    for source in range(DRAWINGS // 4):
        shape = (int(rng.choice([32, 48])),) * 3 if source % 6 == 0 else (int(rng.choice([64, 128, 256])),) * 2
        apart = np.ones(shape, bool)
        apart.flat[rng.integers(0, apart.size, rng.choice([2, 2, 4, 10, 30]))] = False
        nearest = np.ravel_multi_index(ndimage.distance_transform_edt(apart, None, False, True), shape)
        truth = np.unique(nearest, return_inverse=True)[1].reshape(shape)
        stripes = np.indices(shape)[source % 2] * rng.choice([1, 1, 3, 5]) // shape[0]
        yield painted(rng, truth % rng.choice([1, 2]) + 2 * stripes), truth


def with_features(photographs, nuclei, features_of) -> Iterator[Example]:
    for source, (_, image, truths) in enumerate(photographs):
        features = features_of(image)
        yield from example(source, "features", image, truths, features=features)
        for times in (0.9, 1.15):
            variant = mirrored(image, truths, times)
            yield from example(source, "features, resized", *variant, features=features[:, ::-1])
    for source, (_, image, truths) in enumerate(nuclei[::3]):
        yield from example(source, "nuclei", image, truths, features=features_of(image))
    rng = np.random.default_rng(4)
    for source, (image, truth) in enumerate(hidden_cells(5)):
        step = rng.choice([1, 2, 4, 8])
        features = rng.normal(size=(truth.max() + 1, 8))[truth[(slice(step // 2, None, step),) * truth.ndim]]
        features += rng.normal(0, rng.uniform(0, 0.3), features.shape)
        yield from example(source, "drawings", image, [truth], features=features)


def blurred_borders(truths: list[np.ndarray], sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(np.mean([find_boundaries(truth) for truth in truths], axis=0), sigma)


def with_edges(photographs, nuclei) -> Iterator[Example]:
    """Maps as a good network might give them: the true borders, blurred, and in some with gaps and clutter."""
    rng, hidden = np.random.default_rng(3), [("", image, [truth]) for image, truth in hidden_cells(6)]
    for kind, samples in (("edges", 2 * photographs), ("nuclei", nuclei), ("drawings", hidden)):
        for source, (_, image, truths) in enumerate(samples):
            edges, faults = blurred_borders(truths, rng.uniform(0.7, 2.5)), rng.choice([0, 0, 0, 0.08, 0.2])
            gaps, haze = (ndimage.gaussian_filter(rng.normal(size=edges.shape), 4) for _ in range(2))
            clutter = ndimage.gaussian_gradient_magnitude(image.reshape(*edges.shape, -1).mean(-1), 1.5)
            clutter = clutter / (clutter.max() + 1) + abs(haze) / (4 * haze.std())
            edges = edges / (edges.max() or 1) * (1 + faults * gaps / gaps.std()) + faults * clutter
            yield from example(source % len(photographs), kind, image, truths, edges=edges.clip(0, 1))
