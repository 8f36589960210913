"""Scores of a segmentation against the truth.

Every value in a label image is a region, 0 included, connected or not. `mask` is True for the pixels to score.
`truth` is one label image, or several annotations of the same picture as a list or a stack, whose scores are averaged.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuseg.analysis.auction import best_shared
from gpuseg.data.picture import on_host
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image
from gpuseg.inputs.pictures import as_array, as_mask

__all__ = [
    "SCORES",
    "Overlap",
    "correct_segmentation",
    "covering",
    "global_consistency_error",
    "local_consistency_error",
    "overlap",
    "oversegmentation",
    "pool",
    "rand_index",
    "scores",
    "symmetric_distance",
    "undersegmentation",
    "variation_of_information",
]

CORRECT_SHARE = 0.75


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
    shape = as_array(labels, "the labels").shape
    chosen = None if mask is None else as_mask(mask, shape, "the mask")
    segments, shown = _on_host(labels, "the labels", shape, chosen)
    tables = []
    for annotation in _annotations(truth, segments.ndim):
        regions, keep = _on_host(annotation, "the truth", shape, shown)
        one, other = (image.ravel() if keep is None else image[keep] for image in (segments, regions))
        if one.size == 0:
            raise InputError("there is no pixel to score")
        starts = np.flatnonzero(np.append(True, (one[1:] != one[:-1]) | (other[1:] != other[:-1])))
        tables.append(Overlap.tally(one[starts], other[starts], np.diff(starts, append=len(one))))
    if not tables:
        raise InputError("truth holds no annotation")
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


def _on_host(image: Any, what: str, shape: tuple[int, ...], mask: Any) -> tuple[np.ndarray, np.ndarray | None]:
    values, keep = as_label_image(image, what, shape=shape, mask=mask, names="any")
    return on_host(values), None if keep is None else on_host(keep)


def _annotations(truth: Any, dimensions: int) -> Iterable[Any]:
    if isinstance(truth, list | tuple):
        return truth if not truth or as_array(truth[0], "the truth").ndim == dimensions else [truth]
    return truth if getattr(truth, "ndim", dimensions) == dimensions + 1 else [truth]


def _greatest(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    greatest = np.zeros(groups.max() + 1)
    np.maximum.at(greatest, groups, values)
    return greatest
