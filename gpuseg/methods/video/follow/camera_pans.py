"""Find a pan of the camera that is too fast for block matching, by correlating two thumbnails at every shift."""

import numpy as np
from scipy import fft

LEAST_OVERLAP = 0.4  # of the frame
LEAST_CORRELATION = 0.5


def find(now: np.ndarray, before: np.ndarray) -> tuple[int, ...] | None:
    """The step back along z, y and x, in cells, at which the unmasked cells agree best, if they agree at all."""
    shape = [fft.next_fast_len(2 * length - 1, real=True) for length in now.shape[:3]]

    def spectra(thumbnail: np.ndarray) -> list[np.ndarray]:
        grey = thumbnail[..., :3].sum(axis=-1, dtype=np.float64)
        return [fft.rfftn(part, shape) for part in (thumbnail[..., 3].astype(np.float64), grey, grey**2)]

    def summed(power: int, other_power: int) -> np.ndarray:
        """Of the products of these powers over the overlap. They are whole numbers, so rounding makes them exact."""
        return np.rint(fft.irfftn(own[power].conj() * other[other_power], shape))

    own, other = spectra(now), spectra(before)
    cells = summed(0, 0)
    own_sums, other_sums = summed(1, 0), summed(0, 1)
    variances = (cells * summed(2, 0) - own_sums**2) * (cells * summed(0, 2) - other_sums**2)
    correlation = (cells * summed(1, 1) - own_sums * other_sums) / np.sqrt(np.maximum(variances, 1))
    correlation[cells < LEAST_OVERLAP * np.count_nonzero(now[..., 3])] = 0
    if correlation.max() < LEAST_CORRELATION:
        return None
    steps = zip(np.unravel_index(correlation.argmax(), shape), now.shape[:3], shape, strict=True)
    return tuple(int(step if step < length else step - period) for step, length, period in steps)


def overlap(shape: tuple[int, ...], pan: tuple[int, ...]) -> np.ndarray:
    """Which cells of a thumbnail were in view before the pan."""
    inside = np.zeros(shape[:3], bool)
    inside[tuple(slice(max(-step, 0), length - step) for step, length in zip(pan, shape[:3], strict=True))] = True
    return inside
