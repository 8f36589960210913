"""Calderero and Marques, experiments 1 to 5, with BSDS500 in place of their hundred Corel images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

import gpuseg
from bench.datasets import Sample
from bench.experiments.methods import PAPER, STYLES
from bench.experiments.output import Panel, plot, table
from bench.score_hierarchy import overlaps_by_count
from gpuseg import metrics

COUNTS = (2, 3, 5, 7, 10, 15, 20, 30, 40, 50)
ERRORS = ("undersegmentation", "oversegmentation")
METHODS = {name: options | {"bins": 5} for name, options in PAPER.items()}  # as in the paper's figures


def _gather(samples: Iterable[Sample], methods: dict[str, dict], measure: Callable) -> dict[str, np.ndarray]:
    """Each method's mean over the images of `measure(tree, truths)`."""
    results = defaultdict(list)
    for sample in samples:
        for name, options in methods.items():
            results[name].append(measure(gpuseg.hierarchy(sample.image, **options), sample.truths))
    return {name: np.mean(values, axis=0) for name, values in results.items()}


def _scores(tree: gpuseg.Tree, truths: list, counts: Sequence[int], names: Sequence[str]) -> np.ndarray:
    """A row for each number of regions, and a column for each score."""
    overlaps = overlaps_by_count(tree, truths)
    return np.array([list(metrics.pool([overlaps(min(max(it, 1), tree.finest))], names).values()) for it in counts])


def _curves(samples: Iterable[Sample], methods: dict[str, dict]) -> list[Panel]:
    means = _gather(samples, methods, lambda tree, truths: _scores(tree, truths, COUNTS, ERRORS))
    return [Panel(error, {name: it[:, index] for name, it in means.items()}) for index, error in enumerate(ERRORS)]


def criteria(samples: Iterable[Sample], path: Path) -> None:
    plot(path, "regions", COUNTS, _curves(samples, METHODS | {"contour": {}}), STYLES)


def bins(samples: Iterable[Sample], path: Path) -> None:
    counts, shown = (2, 3, 5, 10, 20, 40), ("BHAT", "M-BHAT")
    both = _curves(samples, {(name, it): PAPER[name] | {"bins": it} for name in shown for it in counts})
    panels = [
        Panel(f"{panel.title}, {name}", {f"{it} bins": panel.lines[name, it] for it in counts})
        for name in shown
        for panel in both
    ]
    plot(path, "regions", COUNTS, panels)


def alpha(samples: Iterable[Sample], path: Path) -> None:
    methods = {
        f"α = {it}": METHODS["BHAT, unweighted"] | {"alpha": it} for it in (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
    }
    plot(path, "regions", COUNTS, _curves(samples, methods))


def symmetric(samples: Iterable[Sample], _path: Path) -> None:
    """Each annotation is compared with the cut that has as many regions."""

    def distance(tree, truths):
        return np.mean([_scores(tree, [it], [np.unique(it).size], ["symmetric_distance"])[0] for it in truths], axis=0)

    table("method", ["symmetric distance"], _gather(samples, METHODS | {"contour": {}}, distance))


def significance(samples: Iterable[Sample], _path: Path) -> None:
    """Under-segmentation one merge before the most significant partition, at it, and one merge after it."""

    def around(tree, truths):
        chosen = tree.automatic
        return [chosen, *_scores(tree, truths, (chosen + 1, chosen, chosen - 1), ERRORS)[:, 0]]

    rows = {
        name: [regions, before, at, after, 100 * (at / before - 1), 100 * (after / at - 1)]
        for name, (regions, before, at, after) in _gather(samples, METHODS, around).items()
    }
    table("method", ["mean regions", "before", "at", "after", "rise into it, %", "rise out of it, %"], rows)
