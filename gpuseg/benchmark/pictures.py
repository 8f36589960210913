"""Seeded test pictures of any size, so that a benchmark needs no data."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from gpuseg.errors import InputError
from gpuseg.io.images import read_image
from gpuseg.jobs.outputs.own_results import pictures_in

_ROWS_AT_ONCE = 256  # which keeps an 80-megapixel picture's floats small
NUCLEUS_RADIUS = 12  # pixels


def photograph(height: int, width: int, seed: int = 0) -> np.ndarray:
    """RGB "dead leaves": shapes of all sizes that hide each other, under shading, texture and sensor noise.

    Nothing repeats, and the shapes scale with the picture, as a scene's do with the camera's resolution.
    """
    rng = np.random.default_rng(seed)
    canvas = Image.new("RGB", (width, height), (110, 130, 150))
    draw = ImageDraw.Draw(canvas)
    radii = 0.004 / rng.uniform(0.01, 1, 8000) * np.sqrt(height * width)
    colours = np.clip(rng.normal(115, 42, (radii.size, 1)) + rng.normal(0, 16, (radii.size, 3)), 0, 255).astype(int)
    centres = rng.random((radii.size, 2)) * (width, height)
    halves = radii[:, None] * rng.uniform(0.3, 1, (radii.size, 2))
    boxes = np.hstack([centres - halves, centres + halves])
    for box, colour in zip(boxes.tolist(), colours.tolist(), strict=True):
        draw.ellipse(box, tuple(colour))
    picture = np.array(canvas.resize((width, height), Image.Resampling.BILINEAR, (0.5, 0.5, width, height)))
    shading = _field(rng, height, width, 200)
    texture = _field(rng, height, width, 4)
    for top in range(0, height, _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        light = (shading[rows] - np.float32(128)) * 0.25 + (texture[rows] - np.float32(128)) * 0.15
        grain = rng.integers(-2, 3, picture[rows].shape, np.int8)
        picture[rows] = np.clip(picture[rows] + light[..., None] + grain, 0, 255)
    return picture


def _field(rng: np.random.Generator, height: int, width: int, cell: int) -> np.ndarray:
    """Smooth `uint8` noise that varies over about `cell` pixels."""
    coarse = rng.integers(0, 256, (height // cell + 2, width // cell + 2), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def flat(height: int, width: int, seed: int = 0) -> np.ndarray:
    return np.full((height, width, 3), np.random.default_rng(seed).integers(0, 256, 3), np.uint8)


def noise(height: int, width: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def checkerboard(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Black and white, in squares of one pixel."""
    return _black_and_white((np.arange(height)[:, None] % 2 == 0) ^ ((np.arange(width) + seed) % 2 == 0))


def spiral(height: int, width: int, seed: int = 0) -> np.ndarray:
    """A white and a black line, one pixel wide, that wind from the rim to the centre."""
    rows, columns = np.arange(height), np.arange(width)
    even_ring = np.minimum.outer(*(np.minimum(axis, axis[::-1]).astype(np.int32) for axis in (rows, columns))) % 2 == 0
    steps = np.arange((min(height, width) - 1) // 2)
    even_ring[steps + 1, steps] ^= True  # cuts each ring, and joins it to the one two further in
    return _black_and_white(even_ring ^ bool(seed % 2))


def _black_and_white(white: np.ndarray) -> np.ndarray:
    return np.repeat(white[..., None] * np.uint8(255), 3, axis=2)


def screenshot(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Overlapping windows of flat colour, filled with anti-aliased text."""
    rng = np.random.default_rng(seed)
    canvas = Image.new("RGB", (width, height), (40, 70, 110))
    draw = ImageDraw.Draw(canvas)
    font = ImageFont.load_default(14)
    words = [Image.new("L", (64, 18)) for _ in range(200)]
    for word in words:
        letters = rng.integers(ord("a"), ord("z") + 1, rng.integers(2, 9), np.uint8)
        ImageDraw.Draw(word).text((0, 0), letters.tobytes().decode(), 255, font)
    for _ in range(12):
        left, top = (rng.random(2) * (width, height) * 0.7).astype(int).tolist()
        right, bottom = ((left, top) + rng.uniform(0.25, 0.5, 2) * (width, height)).astype(int).tolist()
        paper, ink = ((250, 250, 248), (20, 20, 20)) if rng.random() < 0.6 else ((30, 32, 36), (200, 210, 200))
        draw.rectangle((left, top, right, bottom), paper, (128, 128, 128))
        draw.rectangle((left, top, right, top + 24), tuple(rng.integers(60, 220, 3).tolist()))
        for y in range(top + 32, bottom - 18, 20):
            for x in range(left + 8, left + int(rng.random() * (right - left)) - 64, 60):
                draw.bitmap((x, y), words[rng.integers(len(words))], ink)
    return np.array(canvas)


def microscopy(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Grey `uint16`: glowing cells on a dark ground, with shot noise and a hot pixel, from a 12-bit camera."""
    rng = np.random.default_rng(seed)
    cells = _field(rng, height, width, 30)
    picture = np.empty((height, width), np.uint16)
    for top in range(0, height, _ROWS_AT_ONCE):
        photons = 120 + 40 * np.clip(cells[top : top + _ROWS_AT_ONCE] - np.float32(190), 0, 50)
        picture[top : top + _ROWS_AT_ONCE] = photons + np.sqrt(photons) * rng.standard_normal(photons.shape, np.float32)
    picture[height // 2, width // 2] = 65535
    return picture


def nuclei(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Grey `uint8`: oval nuclei that cover a fifth of a dark, noisy ground. Many touch, and some overlap."""
    rng = np.random.default_rng(seed)
    canvas = Image.new("L", (width, height), 20)
    draw = ImageDraw.Draw(canvas)
    step = 4 * NUCLEUS_RADIUS
    cells = np.mgrid[0:width:step, 0:height:step].reshape(2, -1).T
    centres = cells + rng.uniform(0.1, 0.9, cells.shape) * step
    halves = rng.uniform(0.8, 1.2, cells.shape) * NUCLEUS_RADIUS
    boxes = np.hstack([centres - halves, centres + halves])
    for box, brightness in zip(boxes.tolist(), rng.integers(110, 200, len(boxes)).tolist(), strict=True):
        draw.ellipse(box, brightness)
    return ndimage.gaussian_filter(np.asarray(canvas), 1) + rng.integers(0, 12, (height, width), np.uint8)


def volume(height: int, width: int, seed: int = 0) -> np.ndarray:
    """A grey cube with about `height * width` voxels: three noisy materials, as in a CT scan."""
    rng = np.random.default_rng(seed)
    side = max(round((height * width) ** (1 / 3)), 1)
    keys = [_field(rng, side, side, 24).astype(np.float32) for _ in range(side // 24 + 2)]
    cube = np.empty((side, side, side), np.uint8)
    for z in range(side):
        key, blend = divmod(z / 24, 1)
        density = keys[int(key)] * (1 - blend) + keys[int(key) + 1] * blend
        cube[z] = 40 + 80 * np.digitize(density, (110, 160)) + rng.integers(-12, 13, density.shape)
    return cube


def many_channels(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Sixteen `uint8` bands, channels last: each mixes the colours of `photograph` differently."""
    rng = np.random.default_rng(seed)
    colours = photograph(height, width, seed)
    mixes = rng.dirichlet((0.5, 0.5, 0.5), 16).T.astype(np.float32)
    bands = np.empty((height, width, 16), np.uint8)
    for top in range(0, height, _ROWS_AT_ONCE):
        bands[top : top + _ROWS_AT_ONCE] = colours[top : top + _ROWS_AT_ONCE] @ mixes
    return bands


GENERATED: dict[str, Callable[..., np.ndarray]] = {
    "photograph": photograph,
    "flat": flat,
    "noise": noise,
    "checkerboard": checkerboard,
    "spiral": spiral,
    "screenshot": screenshot,
    "microscopy": microscopy,
    "nuclei": nuclei,
    "volume": volume,
    "channels": many_channels,
}

# What `srm` and `hierarchy` must be told about the pictures whose shape does not speak for itself.
LAYOUTS: dict[str, dict[str, int]] = {"volume": {"volume": True}, "channels": {"channel_axis": 2}}


def grey(picture: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(picture).convert("L"))


def fit(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """The top left `height` × `width` pixels of a picture, which is first enlarged if it is too small."""
    scale = max(height / picture.shape[0], width / picture.shape[1])
    if scale > 1:
        size = (max(round(picture.shape[1] * scale), width), max(round(picture.shape[0] * scale), height))
        picture = np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))
    return np.array(picture[:height, :width])


def read_photographs(paths: Iterable[Path]) -> dict[str, np.ndarray]:
    """Path → RGB pixels, for these files and for the pictures in these folders."""
    photographs = {}
    for path in paths:
        files = pictures_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: the folder holds no pictures")
        for file in files:
            pixels = read_image(file).pixels
            if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3):
                raise InputError(f"{file}: not an 8-bit grey or colour photograph")
            photographs[str(file)] = np.repeat(pixels, 3 // pixels.shape[2], axis=2)
    return photographs


def seeds(shape: tuple[int, ...], count: int = 64) -> np.ndarray:
    """Markers: single pixels, each with its own value."""
    markers = np.zeros(shape, np.int32)
    markers.flat[np.random.default_rng(0).integers(0, markers.size, count)] = np.arange(1, count + 1)
    return markers


def edge_strengths(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A stand-in for a network's edge map, as `uint8`: the first channel's range around each pixel."""
    spread = ndimage.morphological_gradient(picture.reshape(*shape, -1)[..., 0], 3)
    return (spread * np.float32(255 / max(spread.max(), 1))).astype(np.uint8)


def sway(picture: np.ndarray) -> list[np.ndarray]:
    """Frames in which the picture moves along its second axis and back, so that they can be played in a loop."""
    there = [np.roll(picture, 6 * step, axis=1) for step in range(3)]
    return [*there, there[1]]
