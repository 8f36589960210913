"""The pictures that the networks of `objects` are fitted to: annotated nuclei, and generated cells, grains and tissue.

Each is a signal in which the objects are bright, with its truth.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from bench.contour_examples import mirrored, shading
from gpuseg.methods.objects.signal import mixture_for


class Example(NamedTuple):
    kind: str
    signal: np.ndarray  # uint8 with three axes
    truth: np.ndarray
    spacing: tuple[float, float, float] = (1.0, 1.0, 1.0)


def flat_example(kind: str, signal: np.ndarray, truth: np.ndarray) -> Example:
    return Example(kind, np.ascontiguousarray(signal[None]), np.ascontiguousarray(truth[None], np.int32))


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def nuclei(samples) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for _, image, (truth,) in samples:
        values = np.atleast_3d(image)
        bright = values[truth > 0].mean() > values[truth == 0].mean()
        signal = mixture_for(values.reshape(truth.size, -1), bright, image.ndim == 3).signal_of(values)
        yield flat_example("nuclei", signal, truth)
        for variant in range(5):
            crop = np.s_[:360, :360] if variant % 2 else np.s_[-360:, -360:]
            resized, (names,) = mirrored(signal[crop], [truth[crop]], np.exp(rng.uniform(-0.35, 0.35)))
            yield flat_example("nuclei, altered", degraded(resized, rng) if variant > 1 else resized, names)
        if rng.random() < 0.3:
            yield flat_example("the wrong way up", 255 - signal[:256, :256], np.zeros_like(truth[:256, :256]))


def degraded(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a worse microscope would show it."""
    low, high = np.percentile(signal, [5, 99.9])
    values = ((signal - low) / (high - low + 1)).clip(0) ** np.exp(rng.uniform(-0.25, 0.25))
    values += rng.choice([0, 0.1, 0.25]) * (1 + shading(rng, signal.shape))
    values += rng.normal(0, rng.choice([0, 0.02, 0.06, 0.15]), signal.shape)
    return as_bytes(20 + 140 * values)


def grain(rng: np.random.Generator, shape: tuple[int, ...], sigma) -> np.ndarray:
    """Smooth noise with a deviation of 1."""
    step = max(int(np.min(sigma) / 1.5), 1)
    coarse = ndimage.gaussian_filter(rng.standard_normal([-(-n // step) + 1 for n in shape], np.float32), sigma / step)
    values = ndimage.zoom(coarse, step, order=1) if step > 1 else coarse
    return values[tuple(map(slice, shape))] / coarse.std()


def blobs(rng, shape, width, *, cover, spread, stretch, crowding, lumps) -> tuple[np.ndarray, np.ndarray]:
    """Ellipsoids that give way to each other where they meet, and each pixel's distance from its centre, in radii.

    `crowding` is how far two may overlap, and `spread` and `stretch` the deviations of log size and log elongation.
    """
    axes = len(shape)
    truth, radii = np.zeros(shape, np.int32), np.full(shape, 1.0, np.float32)
    warp = 1 + lumps * grain(rng, shape, max(width / 5, 1)) if lumps else np.ones(shape, np.float32)
    wanted = max(int(cover * np.prod(shape) / (np.pi / (2 * axes) * width**axes)), 1)
    centres, reaches, clustering = np.empty((0, axes)), np.empty(0), rng.choice([0, 0.3, 0.7])
    for _ in range(8 * wanted):
        halves = width / 2 * np.exp(rng.normal(0, spread) + (logs := rng.normal(0, stretch, axes)) - logs.mean())
        reach, centre = (halves.min() + halves.mean()) / 2, rng.uniform(0, shape)
        if len(centres) and rng.random() < clustering:
            beside, way = rng.integers(len(centres)), rng.normal(size=axes)
            centre = centres[beside] + way / np.linalg.norm(way) * (reach + reaches[beside]) * rng.uniform(
                1 - crowding, 1.2
            )
        if (np.linalg.norm(centres - centre, axis=1) < (1 - crowding) * (reaches + reach)).any():
            continue
        box = tuple(
            slice(max(int(at - 1.3 * halves.max()), 0), max(int(at + 1.3 * halves.max()) + 2, 0)) for at in centre
        )
        offsets = np.moveaxis(np.indices(truth[box].shape), 0, -1) + [part.start for part in box] - centre
        turned = offsets @ np.linalg.qr(rng.normal(size=(axes, axes)))[0]
        own = np.linalg.norm(turned / halves, axis=-1) * warp[box]
        centres, reaches = np.vstack([centres, centre]), np.append(reaches, reach)
        truth[box][own < radii[box]] = len(centres)
        radii[box] = np.minimum(own, radii[box])
        if len(centres) == wanted:
            break
    return truth, radii


def cells(rng: np.random.Generator, axes: int) -> Example:
    """Fluorescent cells, or plain grains that only their shapes tell apart."""
    width = np.exp(rng.uniform(np.log(7), np.log(70 if axes == 2 else 34)))
    shape = (int(np.clip(width * rng.uniform(6, 14), 96, 380) if axes == 2 else np.clip(3.2 * width, 44, 84)),) * axes
    is_plain = rng.random() < 0.4
    truth, radii = blobs(
        *(rng, shape, width),
        cover=rng.choice([0.03, 0.1, 0.25, 0.45, 0.9]),
        spread=rng.choice([0, 0.1, 0.25]),
        stretch=rng.choice([0, 0, 0.15] if is_plain else [0.1, 0.2, 0.3]),
        crowding=rng.choice([-0.2, 0, 0.12, 0.2]),
        lumps=0 if is_plain else rng.uniform(0, 0.06),
    )
    brightness = np.exp(rng.normal(0, rng.choice([0, 0, 0.1] if is_plain else [0.1, 0.2, 0.4]), truth.max() + 1))
    values = brightness[truth] * (truth > 0)
    if not is_plain:
        values *= 1 - rng.choice([-0.4, 0, 0.2, 0.4]) * radii**3
        values *= np.exp(rng.uniform(0, 0.3) * grain(rng, shape, width * rng.uniform(0.03, 0.1)))
        values += rng.choice([0, 0.2, 0.5]) * ndimage.gaussian_filter(values, width / 3)  # light from out of focus
        values += rng.choice([0, 0, 0.1, 0.3]) * (1 + shading(rng, shape))
    step = float(rng.choice([1, 1, 2, 3])) if axes == 3 and width > 14 else 1.0
    blur = rng.choice([0, 0.7, 1, 0.05 * width, 0.1 * width])
    values = ndimage.gaussian_filter(values, (blur * rng.choice([1, 1, 1.5]), blur, blur)[-axes:])
    noise = rng.choice([0, 0.01, 0.02, 0.05, 0.12, 0.25])
    values += noise * rng.standard_normal(shape) * np.sqrt(1 if is_plain else 0.3 + values.clip(0))
    signal = as_bytes(rng.uniform(5, 40) + rng.uniform(30, 130) * values)
    if axes == 2:
        return flat_example("grains" if is_plain else "cells", signal, truth)
    return Example("volumes", signal[:: int(step)].copy(), truth[:: int(step)].copy(), (step, 1.0, 1.0))


def tissue(rng: np.random.Generator) -> Example:
    """The red light that a stained section absorbs: dense and pale nuclei among cytoplasm, fibres and empty glass."""
    width = np.exp(rng.uniform(np.log(10), np.log(34)))
    shape = (int(np.clip(13 * width, 200, 340)),) * 2
    truth, radii = blobs(
        *(rng, shape, width),
        cover=rng.uniform(0.1, 0.5),
        spread=rng.uniform(0.15, 0.3),
        stretch=rng.uniform(0.15, 0.4),
        crowding=rng.uniform(0, 0.15),
        lumps=rng.uniform(0.03, 0.08),
    )
    glass = ndimage.gaussian_filter(np.float32(grain(rng, shape, 2 * width) > rng.uniform(0.5, 3)), 1)
    truth[np.isin(truth, truth[glass > 0.5])] = 0

    fibres = ndimage.rotate(
        grain(rng, (2 * shape[0],) * 2, width * np.array([0.05, 0.4])), rng.uniform(0, 180), reshape=False, order=1
    )
    stroma = rng.uniform(0.03, 0.1) * (
        grain(rng, shape, width * rng.uniform(0.06, 0.15)) + grain(rng, shape, width * 0.3)
    )
    stroma += rng.uniform(0, 0.12) * fibres[shape[0] // 2 :, shape[1] // 2 :][: shape[0], : shape[1]]
    stroma += rng.uniform(0, 0.1) * grain(rng, shape, 1.5 * width) + rng.uniform(0.2, 0.5)
    membranes = 1 - np.abs(grain(rng, shape, width * rng.uniform(0.1, 0.3))) / rng.uniform(0.2, 0.6)
    stroma += rng.choice([0, 0.1, 0.2]) * membranes.clip(0)
    halos = ndimage.binary_dilation(truth, iterations=2) * (grain(rng, shape, width / 2) > rng.uniform(-0.5, 2))
    stroma *= 1 - 0.6 * halos  # where a nucleus has shrunk from its cell
    crowd = ndimage.gaussian_filter(np.float32(truth > 0), width / 2)
    stroma += rng.uniform(0, 0.35) * crowd  # cytoplasm
    gaps = (grain(rng, shape, width * rng.uniform(0.1, 0.3)) - rng.uniform(0.8, 2.5)).clip(0, 0.5) * 2
    stroma = stroma.clip(0) * (1 - gaps) * (1 - glass)

    areas = np.maximum(np.bincount(truth.ravel()), 1) / (np.pi / 4 * width**2)
    pallor = (rng.uniform(0, 0.5) + 0.3 * np.log(areas) + rng.normal(0, 0.2, len(areas))).clip(0, 0.8)[truth]
    under = ndimage.gaussian_filter(stroma, width)
    lead = rng.uniform(0.4, 1.1) * (1 - pallor * (1 - rng.uniform(0.3, 1) * radii**6))  # a pale nucleus keeps a rim
    chromatin = grain(rng, shape, width * rng.uniform(0.04, 0.08)) + (grain(rng, shape, width * 0.09) - 1.3).clip(0) * 3
    values = np.where(truth > 0, under + lead + rng.uniform(0.03, 0.1) * (0.5 + 1.5 * pallor) * chromatin, stroma)
    values = ndimage.gaussian_filter(values, rng.uniform(0.6, 1.5) * max(width / 20, 0.8))
    absorbed = 1 - np.exp(-rng.uniform(0.6, 1.3) * values)
    return flat_example("tissue", compressed(as_bytes(15 + 240 * absorbed + rng.normal(0, 2, shape)), rng), truth)


def compressed(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(signal).save(file, "JPEG", quality=int(rng.integers(60, 100)))
    return np.asarray(Image.open(file))


def noise(rng: np.random.Generator) -> Example:
    shape = (48,) * 3 if rng.random() < 0.2 else (200, 200)
    match rng.integers(4):
        case 0:
            values = rng.integers(0, 256, shape)
        case 1:
            values = rng.poisson(rng.choice([0.1, 0.5, 3, 30]), shape) * rng.choice([1, 4])
        case _:
            values = 100 + rng.choice([0.5, 3, 20]) * grain(rng, shape, rng.choice([0.01, 0.5, 1, 2, 3]))
    signal = as_bytes(values + rng.choice([0, 0, 1, 5]) * np.std(values) * (1 + shading(rng, shape)))
    if len(shape) == 3:
        return Example("noise", signal, np.zeros(shape, np.int32))
    return flat_example("noise", compressed(signal, rng) if rng.random() < 0.3 else signal, np.zeros(shape, np.int32))


def generated() -> Iterator[Example]:
    rng = np.random.default_rng(1)
    for number in range(200):
        made = [cells(rng, 2), tissue(rng)]
        made += [cells(rng, 3), noise(rng)] if number % 2 else []
        yield from made
        if number % 5 == 0:
            other = made[number // 5 % len(made)]
            yield other._replace(kind="the wrong way up", signal=255 - other.signal, truth=np.zeros_like(other.truth))
