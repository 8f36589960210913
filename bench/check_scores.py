"""Score the Berkeley benchmark's own sample, for comparison with the eval_*.txt files that come with it.

    python -m bench.check_scores SAMPLE

SAMPLE holds segs/*.mat and groundTruth/*.mat.
"""

import sys
from pathlib import Path

from gpuseg import metrics
from gpuseg.io.label_images import read_annotations

if __name__ == "__main__":
    root, images = Path(sys.argv[1]), []
    for path in sorted((root / "segs").glob("*.mat")):
        truths = read_annotations(root / "groundTruth" / path.name)
        images.append([metrics.overlap(labels, truths) for labels in read_annotations(path)])
    for number, tables in enumerate(zip(*images, strict=True), 1):
        scores = metrics.pool(tables, ["covering", "rand_index", "variation_of_information"])
        print(number, *(f"{name} {value:.6g}" for name, value in scores.items()))
