"""Score `srm` with its automatic settings, or at a fixed Q.

python -m bench.score_srm --bsds500 BSDS500 --nuclei NUCLEI [--split val] [-q 32]
"""

import argparse
from itertools import starmap
from pathlib import Path

import numpy as np

import gpuseg
from bench import datasets
from bench.objects import mean_f1s
from gpuseg import metrics

BORDER = 20  # pixels


def with_hot_cluster(image: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = image.astype(np.uint16) * 16 + 100
    counts[10:16, 10:16] = 65535
    return counts, truth


def with_fill(image: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    widths = [(BORDER, BORDER), (BORDER, BORDER), (0, 0)][: image.ndim]
    return np.pad(image.astype(np.float32), widths, constant_values=-9999), np.pad(truth, BORDER)


VARIANTS = {
    "as they are": lambda image, truth: (image, truth),
    "as 16-bit with a hot cluster": with_hot_cluster,
    "as floats with a border of -9999": with_fill,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bsds500", type=Path, help="the folder that holds images/ and groundTruth/")
    parser.add_argument("--nuclei", type=Path, help="the folder that holds the nuclei's splits")
    parser.add_argument("--split", default="val")
    parser.add_argument("-q", type=float)
    arguments = parser.parse_args()
    q = arguments.q or "auto"

    if arguments.nuclei:
        samples = list(datasets.nuclei(arguments.nuclei, arguments.split))
        for name, variant in VARIANTS.items():
            pairs = (variant(image, truth) for _, image, (truth,) in samples)
            scores = mean_f1s([metrics.overlap(gpuseg.srm(image, q), [truth + 1])[0] for image, truth in pairs])
            print(f"nuclei {name}:", ", ".join(f"{title} {score:.3f}" for title, score in scores.items()))
    if arguments.bsds500:
        samples = list(datasets.bsds500(arguments.bsds500, arguments.split))
        pairs = [(gpuseg.srm(image, q), truths) for _, image, truths in samples]
        covering = metrics.pool(starmap(metrics.overlap, pairs), ["covering"])["covering"]
        boundary_f = metrics.pool_boundaries(starmap(metrics.boundary_counts, pairs))["f"]
        chosen = [arguments.q or gpuseg.settings(image)["q"] for _, image, _ in samples]
        print(f"BSDS500: covering {covering:.3f}, boundary F {boundary_f:.3f}")
        print(f"BSDS500: Q is {np.median(chosen):g} at the median, and at most {max(chosen):g}")


if __name__ == "__main__":
    main()
