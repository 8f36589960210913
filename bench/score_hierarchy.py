"""Score a criterion on BSDS500, through the public interface.

python -m bench.score_hierarchy BSDS500 [--split val] [--enlarge 4] [--grey] [--criterion kl] [--model markov]
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import gpuseg
from bench import datasets
from gpuseg import metrics

LEVELS = np.linspace(0.2, 0.8, 25)
NAMES = ("covering", "rand_index", "variation_of_information")


def overlaps_by_count(tree: gpuseg.Tree, truths: list[np.ndarray]):
    """A function from a region count to that cut's overlap tables. It adds up those of the basins."""
    finest = metrics.overlap(tree.basins, truths)

    @cache
    def at(regions: int) -> list[metrics.Overlap]:
        owners = tree.owners(regions)[1:]
        return [metrics.Overlap.tally(owners[table.segments], table.regions, table.shared) for table in finest]

    return at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bsds500", type=Path, help="the folder that holds images/ and groundTruth/")
    parser.add_argument("--split", default="val")
    parser.add_argument("--enlarge", type=int, default=1, metavar="TIMES")
    parser.add_argument("--grey", action="store_true")
    parser.add_argument("--criterion", default="contour")
    parser.add_argument("--model", default="iid")
    arguments = parser.parse_args()

    automatic, by_level = [], []
    for sample in datasets.bsds500(arguments.bsds500, arguments.split):
        _, image, truths = datasets.enlarged(sample, arguments.enlarge)
        picture = Image.fromarray(image).convert("L") if arguments.grey else image
        tree = gpuseg.hierarchy(picture, criterion=arguments.criterion, model=arguments.model)
        at = overlaps_by_count(tree, truths)
        automatic.append(metrics.overlap(tree.cut(), truths))
        by_level.append([at(tree.count(level)) for level in LEVELS])

    levels = list(zip(*by_level, strict=True))
    best = np.argmax([metrics.pool(images, ["covering"])["covering"] for images in levels])
    for title, images in (("cut()", automatic), (f"the best level, {LEVELS[best]:.3f}", levels[best])):
        regions = np.percentile([len(tables[0].segment_sizes) for tables in images], [10, 50, 90])
        scores = ", ".join(f"{name} {value:.4f}" for name, value in metrics.pool(images, NAMES).items())
        print(f"{title}: {scores}; regions {regions[1]:.0f} (10% to 90%: {regions[0]:.0f} to {regions[2]:.0f})")


if __name__ == "__main__":
    main()
