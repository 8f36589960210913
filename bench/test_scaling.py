"""`srm`'s memory and time on the CPU, at 3840 × 2160 and at ten times the pixels."""

from functools import partial
from statistics import mean, median

import numpy as np
import pytest

import gpuseg
from gpuseg.benchmark import cases, pictures, timing

srm = partial(gpuseg.srm, backend="cpu")


@pytest.fixture(scope="module")
def tenfold(photos):
    """83 megapixels, and 4K pictures of the same content: five photographs and their mirror images, if there are."""
    if len(photos) < 5:
        return pictures.photograph(6831, 12143), [pictures.photograph(2160, 3840)]
    five = list(photos.values())[:5]
    return np.vstack([np.hstack([photo, photo[:, ::-1]]) for photo in five]), five


def test_memory(photos, figure):
    peaks = [cases.bytes_per_pixel("srm", photo) for photo in photos.values()]
    figure("srm, cpu, peak memory", peaks, "bytes a pixel", at_most=40, every=True)


def test_memory_at_ten_times(tenfold, figure):
    figure("srm, cpu, 83 MP, peak memory", cases.bytes_per_pixel("srm", tenfold[0]), "bytes a pixel", at_most=40)


def test_time_at_ten_times(tenfold, timed, figure):
    large, parts = tenfold
    seconds = timed(srm, [large], rounds=2)
    usual = mean(median(timing.latencies(partial(srm, part))) for part in parts)
    figure("srm, cpu, 83 MP", seconds, "s")
    figure("srm, cpu, 83 MP: time over 4K's", seconds / usual, "×", at_most=14)
