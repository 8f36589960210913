"""Score the masks that `follow` carries through real clips, by DAVIS's J.

python -m bench.score_masks FOLDER [--features dinov2] [--every 10]

The folder holds each clip as NAME.mp4, with its true masks as the pages of NAME.truth.tif.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

import gpuseg
from tests.clips import decode


def clips(folder: Path) -> Iterator[tuple[str, list[np.ndarray], np.ndarray]]:
    """Each one's name, its frames, and where its object is."""
    for path in sorted(folder.glob("*.mp4")):
        yield path.stem, decode(path)[1], tifffile.imread(path.with_suffix(".truth.tif")) != 0


def mean_overlap(found: np.ndarray, truth: np.ndarray, marked: list[int]) -> float:
    """The mean IoU over the frames that were not marked. It is 1 where both are empty."""
    shared, either = (np.delete(part.sum(axis=(1, 2)), marked) for part in (found & truth, found | truth))
    return float(np.mean(np.where(either, shared / np.maximum(either, 1), 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--features", help="a model, such as dinov2")
    parser.add_argument("--every", type=int, help="mark frames this far apart, and not only the first")
    arguments = parser.parse_args()

    scores = []
    for name, frames, truth in clips(arguments.folder):
        markers = {number: truth[number] for number in range(0, len(frames), arguments.every or len(frames))}
        report: dict = {}
        found = np.array(list(gpuseg.follow(frames, markers=markers, features=arguments.features, report=report))) == 1
        scores.append(mean_overlap(found, truth, list(markers)))
        as_drawn = sum(np.array_equal(found[number], mask) for number, mask in markers.items())
        lost = sum(span["last"] - span["first"] + 1 for span in report["lost"])
        print(
            f"{name}: J {scores[-1]:.3f}; {as_drawn} of {len(markers)} marked frames as drawn; "
            f"{len(report['scene_cuts'])} scene cuts; lost in {lost} frames"
        )
    if not scores:
        parser.error(f"{arguments.folder} holds no .mp4 file")
    print(f"mean J of {len(scores)} clips: {np.mean(scores):.3f}")


if __name__ == "__main__":
    main()
