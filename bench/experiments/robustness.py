"""Nielsen and Nock, sections 6.2 and 6.3: `srm` under occlusion and heavy noise."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

import gpuseg
from bench.datasets import Sample
from bench.experiments import corruption
from bench.experiments.output import Panel, plot, table
from gpuseg import metrics
from gpuseg.benchmark import peers

PROBABILITIES = (0, 0.05, 0.1, 0.2, 0.4, 0.6)
NOISES = {"transmission": corruption.transmission, "salt and pepper": corruption.salt_and_pepper}
STRIP_COLOUR = (255, 0, 255)

METHODS = {
    "srm": partial(gpuseg.srm, q=32),
    "srm, Δ = 2": partial(gpuseg.srm, q=32, delta=2),
    "srm, Δ = 4": partial(gpuseg.srm, q=32, delta=4),
    "Felzenszwalb": partial(peers.opencv, sigma=0.8, k=500, min_size=1),
    "Felzenszwalb, min_size 200": partial(peers.opencv, sigma=0.8, k=500, min_size=200),
}


def noise(samples: Iterable[Sample], path: Path) -> None:
    overlaps, counts, undivided = defaultdict(list), defaultdict(list), []
    for sample in samples:
        undivided.append(metrics.overlap(np.zeros_like(sample.truths[0]), sample.truths))
        rng = corruption.generator(sample.name)
        for kind, spoil in NOISES.items():
            for probability in PROBABILITIES:
                image = spoil(sample.image, probability, rng)
                for method, segment in METHODS.items():
                    labels = segment(image)
                    overlaps[kind, method, probability].append(metrics.overlap(labels, sample.truths))
                    counts[kind, method, probability].append(np.ptp(labels) + 1)

    def curves(kind, results, summary):
        return {method: [summary(results[kind, method, it]) for it in PROBABILITIES] for method in METHODS}

    panels = [Panel(f"covering, {kind}", curves(kind, overlaps, _covering)) for kind in NOISES]
    panels += [Panel(f"median regions, {kind}", curves(kind, counts, np.median), log=True) for kind in NOISES]
    plot(path, "probability", PROBABILITIES, panels)
    table("for scale", ["covering"], {"the whole picture as one region": [_covering(undivided)]})


def _covering(overlaps: list) -> float:
    return metrics.pool(overlaps, ["covering"])["covering"]


def three_objects(seed: int) -> Sample:
    """A ring and a disc on a ground, with sensor noise. It stands in for the paper's hand, which has three objects."""
    y, x = np.mgrid[:321, :481]
    from_centre = np.hypot(y - 160, x - 140)
    truth = ((from_centre > 45) & (from_centre < 110)) + 2 * (np.hypot(y - 160, x - 370) < 85)
    colours = np.array([(40, 50, 45), (225, 170, 130), (130, 110, 60)])
    image = np.clip(np.random.default_rng(seed).normal(colours[truth], 8), 0, 255).astype(np.uint8)
    return Sample(f"three objects {seed}", image, [truth])


def strips(samples: Iterable[Sample], _path: Path) -> None:
    rows = _under_strips("three objects", map(three_objects, range(100))) | _under_strips("BSDS500", samples)
    table("pictures", ["hidden, %", "covering", "strips in one region, %", "median regions"], rows)


def _under_strips(name: str, samples: Iterable[Sample]) -> dict[str, list[float]]:
    """Covering counts the same visible pixels with strips and without."""
    overlaps, facts = defaultdict(list), defaultdict(list)
    for sample in samples:
        hidden = corruption.strips(*sample.image.shape[:2], corruption.generator(sample.name))
        spoilt = np.where(hidden[..., None], np.uint8(STRIP_COLOUR), sample.image)
        for case, image, occlusion in (
            ("no strips", sample.image, False),
            ("no strips, `occlusion`", sample.image, True),
            ("strips", spoilt, False),
            ("strips, `occlusion`", spoilt, True),
        ):
            labels = gpuseg.srm(image, 32, occlusion=occlusion)
            overlaps[case].append(metrics.overlap(labels, sample.truths, mask=~hidden))
            together = np.bincount(labels[hidden]).max() / hidden.sum()
            facts[case].append(
                (hidden.mean(), together, labels.max()) if image is spoilt else (0, np.nan, labels.max())
            )
    rows = {}
    for case, values in facts.items():
        share, together, regions = np.transpose(values)
        rows[f"{name}, {case}"] = [
            100 * share.mean(),
            _covering(overlaps[case]),
            100 * together.mean(),
            np.median(regions),
        ]
    return rows
