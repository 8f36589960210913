"""Score cuts by markers, with clicks that are made from the truth, beside scikit-image's watershed.

python -m bench.score_markers BSDS500/data nuclei
"""

from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage
from skimage import filters, segmentation

import gpuseg
from bench import datasets, objects
from gpuseg import metrics

CLEARANCE = 6  # pixels between an outline and the marked background

Pairs = list[tuple[np.ndarray, np.ndarray]]  # each picture's labels and truth


def clicks(truth: np.ndarray) -> np.ndarray:
    """A click in each object, as far from any outline as can be. The background, 0, is marked 1 where it is clear."""
    clear = np.pad(~segmentation.find_boundaries(truth), 1)  # the picture's rim is an outline too
    clearance = ndimage.distance_transform_edt(clear)[1:-1, 1:-1]
    markers = np.where(truth == 0, clearance > CLEARANCE, 0).astype(np.int32)
    names = np.setdiff1d(truth, 0)
    markers[*np.transpose(ndimage.maximum_position(clearance, truth, names))] = names + 1
    return markers


def by_tree(image: np.ndarray, markers: np.ndarray, **options: int) -> np.ndarray:
    return gpuseg.hierarchy(image, **options).cut(markers=markers)


def by_watershed(image: np.ndarray, markers: np.ndarray) -> np.ndarray:
    smooth = filters.gaussian(np.atleast_3d(image), 1, channel_axis=-1)
    return segmentation.watershed(np.linalg.norm(filters.sobel(smooth, axis=(0, 1)), axis=-1), markers)


def of_nuclei(pairs: Pairs) -> dict[str, float]:
    return objects.mean_f1s([metrics.overlap(labels, [truth + 1])[0] for labels, truth in pairs])


def of_photographs(pairs: Pairs) -> dict[str, float]:
    covering = float(np.mean([metrics.covering(*pair) for pair in pairs]))
    return {"covering": covering, "boundary F": metrics.pool_boundaries(starmap(metrics.boundary_counts, pairs))["f"]}


def report(title: str, samples: list[datasets.Sample], score: Callable[[Pairs], dict], **options: int) -> None:
    cases = [(image, clicks(np.int32(truths[0])), truths[0]) for _, image, truths in samples]
    for name, method in (("gpuseg", partial(by_tree, **options)), ("watershed", by_watershed)):
        scores = score([(method(image, markers), truth) for image, markers, truth in cases])
        print(f"{title}, {name}:", ", ".join(f"{kind} {value:.4f}" for kind, value in scores.items()), flush=True)


def main(bsds500: Path, nuclei: Path, split: str = "val") -> None:
    report("nuclei", list(datasets.nuclei(nuclei, split)), of_nuclei, basin=12)
    photographs = list(datasets.bsds500(bsds500, split))
    report("BSDS500", photographs, of_photographs)
    report("BSDS500 with basin=12", photographs, of_photographs, basin=12)


if __name__ == "__main__":
    typer.run(main)
