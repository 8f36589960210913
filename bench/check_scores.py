"""Score the Berkeley benchmark's own sample, for comparison with the eval_*.txt files that come with it.

    python -m bench.check_scores SAMPLE

SAMPLE holds segs/*.mat and groundTruth/*.mat.
"""

import sys
from itertools import starmap
from pathlib import Path

from gpuseg import metrics
from gpuseg.io.label_images import read_annotations

if __name__ == "__main__":
    root = Path(sys.argv[1])
    images = []
    for path in sorted((root / "segs").glob("*.mat")):
        truths = read_annotations(root / "groundTruth" / path.name)
        images.append([(labels, truths) for labels in read_annotations(path)])
    for number, pairs in enumerate(zip(*images, strict=True), 1):
        scores = metrics.pool(starmap(metrics.overlap, pairs), ["covering", "rand_index", "variation_of_information"])
        scores |= metrics.pool_boundaries(starmap(metrics.boundary_counts, pairs))
        print(number, *(f"{name} {value:.6g}" for name, value in scores.items()))
