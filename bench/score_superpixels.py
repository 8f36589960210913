"""Score superpixels on BSDS500, beside those of the peers that are installed.

python -m bench.score_superpixels BSDS500/data
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer

import gpuseg
from bench.datasets import Sample, bsds500
from gpuseg import metrics
from gpuseg.benchmark.peers import PEERS


def scores(method: Callable[[np.ndarray, int], np.ndarray], count: int, sample: Sample) -> tuple[float, ...]:
    """The accuracy, the largest region's share of the picture, the number of regions, and the boundary counts."""
    labels = np.asarray(method(sample.image, count)) + 1
    errors = [metrics.undersegmentation(labels, truth) for truth in sample.truths]
    sizes = np.bincount(labels.ravel())
    counts = metrics.boundary_counts(labels, sample.truths)
    return 1 - float(np.mean(errors)), sizes.max() / labels.size, np.count_nonzero(sizes), *counts


def main(data: Path, split: str = "val") -> None:
    methods = {
        "superpixels": gpuseg.superpixels,
        "ward": lambda image, count: gpuseg.hierarchy(image, criterion="ward").cut(count),
        **{name: peer.segment for name, peer in PEERS.items() if peer.rival_of == "superpixels" and peer.installed()},
    }
    samples = list(bsds500(data, split))
    for name, method in methods.items():
        for count in (200, 600):
            accuracy, largest, made, *counts = np.mean([scores(method, count, sample) for sample in samples], axis=0)
            boundary = metrics.pool_boundaries([metrics.BoundaryCounts(*counts)])
            print(
                f"{name}, {count}: accuracy {accuracy:.4f}, boundary recall {boundary['recall']:.4f} and F "
                f"{boundary['f']:.4f}, largest {largest:.2%}, {made:.0f} regions",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
