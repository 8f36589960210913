"""`gpuseg score`, which compares a segmentation with the truth."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpuseg.cli import terminal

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
    from gpuseg.inputs.overlay_files import FileOnGrid, Role, overlays_in
    from gpuseg.io.label_images import read_label_image

    segments = read_label_image(labels)
    grid = overlays_in(labels, "truth")[0].grid

    def on_grid(path: Path, role: Role) -> Iterator[Any]:
        for overlay in overlays_in(path, role) if role == "truth" else [None]:
            file = FileOnGrid(path, role, grid, overlay=overlay)
            if file.change is not None:
                terminal.warn(f"{path} was {file.change}")
            yield file.read()

    kept = None if mask is None else next(on_grid(mask, "mask"))
    annotations = [annotation for path in truths for annotation in on_grid(path, "truth")]
    of_boundaries = metrics.boundaries(segments, annotations, mask=kept) if boundaries else {}
    scores = metrics.scores(segments, annotations, mask=kept)
    scores |= {f"boundary_{name}": value for name, value in of_boundaries.items()}
    for line in [json.dumps(scores)] if as_json else (f"{_TITLES[name]:<40}{scores[name]:9.4f}" for name in scores):
        terminal.say(line)
