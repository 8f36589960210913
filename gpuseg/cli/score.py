"""`gpuseg score`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuseg.cli import terminal
from gpuseg.errors import InputError

_TITLES = {
    "covering": "covering (1 is best)",
    "rand_index": "probabilistic Rand index (1 is best)",
    "variation_of_information": "variation of information, VI, in bits",
    "undersegmentation": "under-segmentation",
    "oversegmentation": "over-segmentation",
    "symmetric_distance": "symmetric distance",
    "correct_segmentation": "correct segmentation, CS (100 is best)",
    "global_consistency_error": "global consistency error, GCE",
    "local_consistency_error": "local consistency error, LCE",
    "boundary_precision": "boundary precision (1 is best)",
    "boundary_recall": "boundary recall (1 is best)",
    "boundary_f": "boundary F (1 is best)",
}


def command(
    labels: Annotated[Path, Argument(metavar="LABELS", help="The segmentation: a label picture, or a .npy file.")],
    truths: Annotated[
        list[Path], Argument(metavar="TRUTH...", help="Annotations of the same picture; also Berkeley .mat files.")
    ],
    mask: Annotated[Path | None, Option(metavar="FILE", help="Score only where this picture is not black.")] = None,
    boundaries: Annotated[
        bool, Option("--boundaries", help="Add boundary precision, recall and F, as in BSDS500. Not for volumes.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a segmentation against the truth.

    Every value or colour is a region, 0 included. Scores are averaged over the annotations, and 0 is best unless
    the line says otherwise.
    """
    from gpuseg import metrics
    from gpuseg.io.label_images import read_annotations, read_label_image
    from gpuseg.io.masks import read_mask

    segments = read_label_image(labels)
    kept = None if mask is None else read_mask(mask, segments.shape)
    annotations = []
    for path in truths:
        for annotation in read_annotations(path):
            if annotation.shape != segments.shape:
                raise InputError(f"{labels} has shape {segments.shape}, but {path} has shape {annotation.shape}")
            annotations.append(annotation)
    of_boundaries = metrics.boundaries(segments, annotations, mask=kept) if boundaries else {}
    scores = metrics.scores(segments, annotations, mask=kept)
    scores |= {f"boundary_{name}": value for name, value in of_boundaries.items()}
    for line in [json.dumps(scores)] if as_json else (f"{_TITLES[name]:<40}{scores[name]:9.4f}" for name in scores):
        terminal.say(line)
