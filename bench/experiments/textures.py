"""Calderero and Marques, experiments 6 and 7: the Prague texture mosaics."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

import gpuseg
from bench.datasets import Sample
from bench.experiments import corruption
from bench.experiments.methods import PAPER
from bench.experiments.output import table
from gpuseg import metrics

SCORES = {
    "CS": "correct_segmentation",
    "under": "undersegmentation",
    "over": "oversegmentation",
    "GCE": "global_consistency_error",
    "LCE": "local_consistency_error",
}
NOISES: dict[str, Callable] = {
    "none": lambda image, rng: image,
    **{f"Gaussian, {it} dB": partial(corruption.gaussian, decibels=it) for it in (10, 5, 0, -5, -10)},
    "Poisson": corruption.poisson,
    **{f"salt and pepper, {it}": partial(corruption.salt_and_pepper, probability=it) for it in (0.01, 0.1, 0.2, 0.5)},
}


def _true_and_automatic(image: np.ndarray, truth: np.ndarray, options: dict) -> tuple[dict, dict]:
    """The scores at the true number of regions, and at the tree's own choice."""
    tree = gpuseg.hierarchy(image, **options)
    return metrics.scores(tree.cut(np.unique(truth).size), truth), metrics.scores(tree.cut(), truth)


def clean(samples: Iterable[Sample], _path: Path) -> None:
    rows = defaultdict(list)
    for sample in samples:
        for name, options in (PAPER | {"contour": {}}).items():
            given, chosen = _true_and_automatic(sample.image, sample.truths[0], options)
            rows[name].append([*(given[score] for score in SCORES.values()), chosen[SCORES["CS"]]])
    table("method", [*SCORES, "CS, automatic"], {name: np.mean(values, axis=0) for name, values in rows.items()})


def noisy(samples: Iterable[Sample], _path: Path) -> None:
    """The paper reports KL alone. M-BHAT was its runner-up on the clean mosaics."""
    methods, rows = ("KL", "M-BHAT"), defaultdict(list)
    for sample in samples:
        rng = corruption.generator(sample.name)
        for noise, spoil in NOISES.items():
            image = spoil(sample.image, rng=rng)
            cuts = [cut for name in methods for cut in _true_and_automatic(image, sample.truths[0], PAPER[name])]
            rows[noise].append([scores[SCORES["CS"]] for scores in cuts])
    headings = [f"{name}{cut}" for name in methods for cut in ("", ", automatic")]
    table("CS under noise", headings, {noise: np.mean(values, axis=0) for noise, values in rows.items()})
