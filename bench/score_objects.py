"""Score `objects` beside a threshold and a watershed, on folders of NAME.png with NAME.truth.png.

python -m bench.score_objects NUCLEI/val TISSUE
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import color, filters

import gpuseg
from bench import datasets
from bench.objects import mean_f1s
from gpuseg import metrics
from gpuseg.benchmark.peers import split_at_necks


def threshold_and_watershed(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The usual recipe, on a stain's haematoxylin. It is told which way up the objects lie, and how wide they are."""
    grey = filters.gaussian(color.rgb2hed(image)[..., 0] if image.ndim == 3 else image, 1)
    signal = grey if grey[truth > 0].mean() > grey[truth == 0].mean() else -grey
    inside = ndimage.binary_opening(ndimage.binary_fill_holes(signal > filters.threshold_otsu(signal)), iterations=2)
    return split_at_necks(inside, np.sqrt(np.median(np.bincount(truth.ravel())[1:]) / np.pi))


METHODS = {"objects": lambda image, _truth: gpuseg.objects(image), "threshold and watershed": threshold_and_watershed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        samples = list(datasets.nuclei(folder.parent, folder.name))
        for name, method in METHODS.items():
            tables = [metrics.overlap(method(image, truth) + 1, [truth + 1])[0] for _, image, (truth,) in samples]
            print(f"{folder}, {name}:", ", ".join(f"{title} {score:.3f}" for title, score in mean_f1s(tables).items()))


if __name__ == "__main__":
    main()
