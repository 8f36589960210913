"""Scores of a segmentation against the truth.

Every value in a label image is a region, 0 included, connected or not. `mask` is True for the pixels to score.
`truth` is one label image, or several annotations of the same picture as a list or a stack, whose scores are averaged.
"""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuseg.analysis.auction import best_shared
from gpuseg.analysis.boundaries import boundary_map, matched
from gpuseg.data.grids import Grid
from gpuseg.data.picture import on_host
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image, label_overlay
from gpuseg.inputs.overlays import as_mask

__all__ = [
    "SCORES",
    "BoundaryCounts",
    "Overlap",
    "boundaries",
    "boundary_counts",
    "correct_segmentation",
    "covering",
    "global_consistency_error",
    "local_consistency_error",
    "overlap",
    "oversegmentation",
    "pool",
    "pool_boundaries",
    "rand_index",
    "scores",
    "symmetric_distance",
    "undersegmentation",
    "variation_of_information",
]

CORRECT_SHARE = 0.75
TOLERANCE = 0.0075  # of the picture's diagonal, as in the Berkeley benchmark


class Overlap(NamedTuple):
    """The entries of an overlap table that are not 0, and its margins. Each score is a method."""

    segments: np.ndarray  # each entry's row, in order
    regions: np.ndarray  # each entry's column
    shared: np.ndarray  # its pixels
    segment_sizes: np.ndarray
    region_sizes: np.ndarray

    @classmethod
    def tally(cls, segments: np.ndarray, regions: np.ndarray, pixels: np.ndarray) -> "Overlap":
        """The table of groups of `pixels` pixels that each lie in one segment and one true region, of any names."""
        rows, columns = (np.unique(names, return_inverse=True)[1] for names in (segments, regions))
        table = sparse.coo_array((pixels.astype(np.float64), (rows, columns))).tocsr().tocoo()
        return cls(table.row, table.col, table.data, np.bincount(rows, pixels), np.bincount(columns, pixels))

    @property
    def pixels(self) -> float:
        return float(self.region_sizes.sum())

    def covering(self) -> float:
        a, b = self._sizes()
        return float(self.region_sizes @ _greatest(self.regions, self.shared / (a + b - self.shared))) / self.pixels

    def rand_index(self) -> float:
        split = self.shared @ (sum(self._sizes()) - 2 * self.shared)  # ordered pairs that only one partition joins
        return 1 - float(split) / max(self.pixels * (self.pixels - 1), 1)

    def variation_of_information(self) -> float:
        a, b = self._sizes()
        return float(self.shared @ np.log2(a / self.shared * (b / self.shared))) / self.pixels

    def undersegmentation(self) -> float:
        return 1 - float(_greatest(self.segments, self.shared).sum()) / self.pixels

    def oversegmentation(self) -> float:
        return 1 - float(_greatest(self.regions, self.shared).sum()) / self.pixels

    def symmetric_distance(self) -> float:
        return 1 - best_shared(self.segments, self.regions, self.shared) / self.pixels

    def correct_segmentation(self) -> float:
        return 100 * float(self.shared[self.shared >= CORRECT_SHARE * np.maximum(*self._sizes())].sum()) / self.pixels

    def global_consistency_error(self) -> float:
        return min(float(self.shared @ (1 - self.shared / sizes)) for sizes in self._sizes()) / self.pixels

    def local_consistency_error(self) -> float:
        return float(self.shared @ (1 - self.shared / np.minimum(*self._sizes()))) / self.pixels

    def _sizes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.segment_sizes[self.segments], self.region_sizes[self.regions]


SCORES: dict[str, Callable[[Overlap], float]] = {
    score.__name__: score
    for score in (
        Overlap.covering,
        Overlap.rand_index,
        Overlap.variation_of_information,
        Overlap.undersegmentation,
        Overlap.oversegmentation,
        Overlap.symmetric_distance,
        Overlap.correct_segmentation,
        Overlap.global_consistency_error,
        Overlap.local_consistency_error,
    )
}


def overlap(labels: Any, truth: Any, *, mask: Any = None) -> list[Overlap]:
    """The sparse overlap table of `labels` with each annotation in `truth`."""
    segments, annotations = _checked(labels, truth, mask)
    tables = []
    for regions, keep in annotations:
        one, other = (image.ravel() if keep is None else image[keep] for image in (segments, regions))
        starts = np.flatnonzero(np.append(True, (one[1:] != one[:-1]) | (other[1:] != other[:-1])))
        tables.append(Overlap.tally(one[starts], other[starts], np.diff(starts, append=len(one))))
    return tables


def scores(labels: Any, truth: Any, *, mask: Any = None) -> dict[str, float]:
    """Every score, under the name of its function in this module.

    Parameters
    ----------
    labels : array
        The segmentation, of any shape.
    truth : array of the same shape, or several
    mask : bool array, optional
        True for the pixels to score.

    See Also
    --------
    pool : The same for a data set.
    boundaries : Scores of the borders between the regions.

    References
    ----------
    .. [1] Arbeláez, Maire, Fowlkes and Malik, "Contour detection and hierarchical image segmentation", TPAMI 2011.

    Examples
    --------
    >>> scores([[1, 1, 2, 2]], [[1, 1, 1, 2]])["symmetric_distance"]
    0.25
    """
    return pool([overlap(labels, truth, mask=mask)])


def pool(images: Iterable[list[Overlap]], names: Iterable[str] = tuple(SCORES)) -> dict[str, float]:
    """The scores of a data set, as the Berkeley benchmark combines them.

    Parameters
    ----------
    images : what `overlap` gives for each image
    names : the scores wanted

    Returns
    -------
    dict
        Covering pools the pixels of all (image, annotation) pairs. The rest are means over each image's annotations,
        and then over the images.
    """
    weighted = [(table, 1 / len(tables)) for tables in images for table in tables]
    if not weighted:
        raise InputError("there is no image to score")
    pooled = {}
    for name in names:
        if name not in SCORES:
            raise InputError(f"there is no score named {name!r}; the scores are {', '.join(SCORES)}")
        weights = [table.pixels if name == "covering" else share for table, share in weighted]
        pooled[name] = float(np.average([SCORES[name](table) for table, _ in weighted], weights=weights))
    return pooled


class BoundaryCounts(NamedTuple):
    """The boundary pixels of one picture."""

    drawn: int  # in the segmentation
    correct: int  # those of them that are matched in at least one annotation
    true: int  # in all the annotations together
    found: int  # those of them that are matched


def boundaries(labels: Any, truth: Any, *, mask: Any = None, tolerance: float | None = None) -> dict[str, float]:
    """Boundary precision, recall and F, as the Berkeley benchmark (BSDS500) defines them.

    Boundaries are thinned to lines, and their pixels are matched one to one with those of each annotation.

    Parameters
    ----------
    labels : array of shape (H, W)
    truth : array of the same shape, or several
    mask : bool array, optional
        True for the pixels to score. A boundary counts only between two of them.
    tolerance : float, optional
        How far apart two matched pixels may be, in pixels. By default 0.75% of the picture's diagonal.

    Returns
    -------
    dict
        `precision`, the share of the drawn pixels that some annotation matches; `recall`, the share of the annotations'
        pixels that are matched; and `f`, their harmonic mean. 1 is best, and a share of no pixels is 1.

    See Also
    --------
    pool_boundaries : The same for a data set.
    scores : Scores of the regions' areas.

    References
    ----------
    .. [1] Arbeláez, Maire, Fowlkes and Malik, "Contour detection and hierarchical image segmentation", TPAMI 2011.

    Examples
    --------
    >>> boundaries([[1, 1, 2, 2, 2, 3]], [[1, 2, 2, 2, 2, 2]], tolerance=1)
    {'precision': 0.5, 'recall': 1.0, 'f': 0.6666666666666666}
    """
    return pool_boundaries([boundary_counts(labels, truth, mask=mask, tolerance=tolerance)])


def boundary_counts(labels: Any, truth: Any, *, mask: Any = None, tolerance: float | None = None) -> BoundaryCounts:
    """The counts behind `boundaries`, which takes the same arguments."""
    if tolerance is not None and not (isinstance(tolerance, Real) and float(tolerance) >= 0):
        raise InputError(f"tolerance must be a number of pixels, 0 or more, not {tolerance!r}")
    segments, annotations = _checked(labels, truth, mask)
    if segments.ndim != 2:
        raise InputError(f"boundaries are scored in pictures of shape (H, W), but the labels have {segments.shape}")
    reach = TOLERANCE * math.hypot(*segments.shape) if tolerance is None else float(tolerance)
    kept = [keep for _, keep in annotations if keep is not None]
    drawn = boundary_map(segments, np.any(kept, axis=0) if len(kept) == len(annotations) else None)

    correct = np.zeros(np.count_nonzero(drawn), bool)
    true = found = 0
    for regions, keep in annotations:
        lines = boundary_map(regions, keep)
        matches = matched(drawn, lines, reach)
        correct |= matches
        true += int(lines.sum())
        found += int(matches.sum())
    return BoundaryCounts(len(correct), int(correct.sum()), true, found)


def pool_boundaries(images: Iterable[BoundaryCounts]) -> dict[str, float]:
    """`boundaries` for a data set, from each image's `boundary_counts`. The benchmark adds up the counts."""
    counts = list(images)
    if not counts:
        raise InputError("there is no image to score")
    drawn, correct, true, found = map(sum, zip(*counts, strict=True))
    precision = correct / drawn if drawn else 1.0
    recall = found / true if true else 1.0
    return {"precision": precision, "recall": recall, "f": 2 * precision * recall / (precision + recall or 1)}


def _function(name: str, summary: str) -> Callable[..., float]:
    def score(labels: Any, truth: Any, *, mask: Any = None) -> float:
        return pool([overlap(labels, truth, mask=mask)], [name])[name]

    score.__name__ = score.__qualname__ = name
    score.__doc__ = f"{summary}\n\nThe arguments are those of `scores`."
    return score


covering = _function("covering", "Each true region's best intersection over union, averaged by area. 1 is best.")
rand_index = _function("rand_index", "The share of pixel pairs on which the partitions agree. 1 is best.")
variation_of_information = _function("variation_of_information", "The two conditional entropies, in bits. 0 is best.")
undersegmentation = _function("undersegmentation", "The share of pixels outside their segment's main true region.")
oversegmentation = _function("oversegmentation", "The share of pixels outside their true region's main segment.")
symmetric_distance = _function("symmetric_distance", "The share of pixels outside the best one-to-one matching.")
correct_segmentation = _function("correct_segmentation", "CS: the percentage of pixels in pairs that overlap by 75%.")
global_consistency_error = _function("global_consistency_error", "GCE: 0 if one partition refines the other.")
local_consistency_error = _function("local_consistency_error", "LCE: 0 if, at each pixel, one region holds the other.")


def _checked(labels: Any, truth: Any, mask: Any) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray | None]]]:
    """The labels, and each annotation with the pixels in which it is scored, on the host."""
    grid = label_overlay(labels, "the labels").grid
    chosen = None if mask is None else as_mask(mask, grid, "the mask")
    segments, shown = _on_host(labels, "the labels", grid, chosen)
    annotations = [_on_host(one, "the truth", grid, shown) for one in _annotations(truth, segments.ndim)]
    if not annotations:
        raise InputError("truth holds no annotation")
    if segments.size == 0 or any(keep is not None and not keep.any() for _, keep in annotations):
        raise InputError("there is no pixel to score")
    return segments, annotations


def _on_host(image: Any, what: str, grid: Grid, mask: Any) -> tuple[np.ndarray, np.ndarray | None]:
    values, keep = as_label_image(image, what, grid=grid, mask=mask, names="any", zero_is_region=True)
    return on_host(values), None if keep is None else on_host(keep)


def _annotations(truth: Any, dimensions: int) -> Iterable[Any]:
    if isinstance(truth, list | tuple):
        return truth if not truth or len(label_overlay(truth[0], "the truth").grid.shape) == dimensions else [truth]
    return truth if getattr(truth, "ndim", dimensions) == dimensions + 1 else [truth]


def _greatest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    greatest = np.zeros(groups.max() + 1)
    np.maximum.at(greatest, groups, values)
    return greatest
