"""`mean_features` of a ViT's 37 × 37 × 384 features over 600 superpixels of 518 × 518, against plain PyTorch."""

from functools import partial
from statistics import median

import pytest

import gpuseg
from gpuseg.benchmark import pictures, timing

torch = pytest.importorskip("torch")


def by_enlarging(labels, features):
    enlarged = torch.nn.functional.interpolate(features.permute(2, 0, 1)[None], labels.shape, mode="bilinear")
    pixels = enlarged[0].permute(1, 2, 0).reshape(labels.numel(), -1)
    rows = labels.reshape(-1, 1).long() - 1
    sums = features.new_zeros(600, pixels.shape[1]).scatter_add(0, rows.expand_as(pixels), pixels)
    return sums / torch.bincount(rows[:, 0])[:, None]


def test_against_enlarging(backend, figure):
    labels = torch.as_tensor(gpuseg.superpixels(pictures.photograph(518, 518), 600), device=backend)
    features = torch.randn(37, 37, 384, device=backend)
    torch.testing.assert_close(
        gpuseg.mean_features(labels, features), by_enlarging(labels, features), atol=1e-4, rtol=0
    )

    def finished(pool):
        return float(pool(labels, features)[0, 0])

    ours, theirs = (
        median(timing.latencies(partial(finished, pool), 5)) for pool in (gpuseg.mean_features, by_enlarging)
    )
    figure(f"mean_features, {backend}", ours * 1e3, "ms")
    figure(f"mean_features, {backend}: speed over enlarging and scatter_add", theirs / ours, "×", at_least=10)
