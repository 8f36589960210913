"""Reduce a picture to one *signal* in which its objects are bright, and measure that signal's levels."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.objects.box_means import box_means

LEAST_NOISE = 0.3  # intensities: that of rounding
DARKEST, GROUND, BRIGHTEST = 5, 20, 99.9  # percentiles
EVERY = 3  # of the blurred pixels, as their neighbours tell little more
STAIN_SHARE = 0.5  # of the widest channel's deviation, which the red one must have to stand for a nuclear stain


class Levels(NamedTuple):
    """In intensities of the signal."""

    ground: float
    median: float
    contrast: float  # from the ground to the brightest objects
    noise: float  # of one pixel
    roughness: float  # of the darker half, after a blur
    skew: float  # without a unit


class Mixture(NamedTuple):
    """How channels make the signal: it is the greatest of them, each counted from its own ground."""

    bright: bool  # or else each is inverted first
    channels: tuple[int, ...]
    offsets: tuple[int, ...]

    def signal_of(self, values: np.ndarray) -> np.ndarray:
        """Of uint8 `values` with their channels last."""
        signal = np.zeros(values.shape[:-1], np.uint8)
        for channel, offset in zip(self.channels, self.offsets, strict=True):
            own = values[..., channel] if self.bright else ~values[..., channel]
            np.maximum(signal, np.maximum(own, offset) - offset if offset else own, out=signal)
        return signal


def mixture_for(pixels: np.ndarray, bright: bool, is_rgb: bool) -> Mixture:
    """From a sample of the picture, with a row for each pixel.

    Dark objects in colour are taken from the red channel if it shows enough: haematoxylin and the other nuclear stains
    absorb red light, which eosin and blood let through.
    """
    deviations = pixels.std(axis=0)
    if is_rgb and not bright and deviations[0] >= STAIN_SHARE * deviations.max():
        return Mixture(bright, (0,), (0,))
    channels = np.flatnonzero(deviations).tolist() or [0]
    grounds = np.percentile(pixels[:, channels] if bright else ~pixels[:, channels], DARKEST, axis=0).astype(int)
    return Mixture(bright, tuple(channels), tuple((grounds - grounds.min()).tolist()))


def levels_of(signals: list[np.ndarray], masks: list[np.ndarray]) -> Levels:
    """From windows of the signal, of which at least one pixel is unmasked."""
    smooth, differences = [], []
    for signal, mask in zip(signals, masks, strict=True):
        fill = 0 if mask.all() else np.median(signal[mask])
        smooth.append(box_means(signal, None if mask.all() else mask, (1, 3, 3), fill)[mask][::EVERY])
        differences.append(np.diff(signal.astype(np.int16))[mask[..., 1:] & mask[..., :-1]][::EVERY])
    values = np.concatenate(smooth)
    darkest, ground, median, brightest = np.percentile(values, [DARKEST, GROUND, 50, BRIGHTEST]).tolist()
    noise = max(_noise(np.abs(np.concatenate(differences))), LEAST_NOISE)
    deviations = values - values.mean(dtype=np.float64)
    squares = np.square(deviations)
    skew = float(np.mean(squares * deviations) / (np.mean(squares) + 1e-9) ** 1.5)
    return Levels(ground, median, max(brightest - ground, noise), noise, median - darkest, skew)


def _noise(differences: np.ndarray) -> float:
    """From the smaller nine tenths of the differences between neighbours, which leave out the outlines."""
    counts = np.bincount(differences, minlength=1)
    kept = np.diff(np.minimum(np.cumsum(counts), 0.9 * len(differences)), prepend=0)
    return float(np.sqrt(kept @ np.arange(len(counts)) ** 2 / max(kept.sum(), 1) / (2 * 0.62)))  # as in white noise
