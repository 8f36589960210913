"""`Tree`: a dendrogram of merges as flat arrays, with its cuts, its contour map, and saving and loading."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.grids import Grid
from gpuseg.data.numbers import as_number
from gpuseg.data.picture import Array
from gpuseg.errors import InputError
from gpuseg.io.trees import read_tree, write_tree
from gpuseg.methods.hierarchy.dendrogram import markers as marking
from gpuseg.methods.hierarchy.dendrogram import merge_lists
from gpuseg.methods.hierarchy.options import check_level, check_whole
from gpuseg.runtime.stages import stage
from gpuseg.typing import Labels

MOST_RANKED = 50
COUNTED_AT_ONCE = 1 << 21  # pixels
LEAST_COST = 1e-12
ROOT_LEVEL = 2.0  # in a linkage matrix, where the trees of a forest are joined
FINER = "lower basin (--basin), or use superpixels (--criterion ward), which chooses it"


class Significant(NamedTuple):
    regions: int
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A dendrogram: the nested partitions of one picture, from its basins up to the whole.

    Attributes
    ----------
    basins : int32 array of the picture's shape
        The finest partition: labels 1..N, and 0 where masked. On the device if the picture was.
    merges : int32 array of shape (M, 2)
        The labels of the two regions in each merge, in order. The union keeps the first, which is the lower.
    costs : float64 array of shape (M,)
    forced : bool array of shape (M,)
        The merges that the scale order forced.
    levels : float64 array of shape (M,)
        Above 0, at most 1, and never falling.
    finest : int
        N. It is M + 1, unless a mask splits the picture.
    automatic : int
        The number of regions that `cut()` gives.
    criterion : str
    spacing : tuple of float or None
        A pixel's size along each axis, if `hierarchy` was given one. Markers' distances are measured with it.

    See Also
    --------
    hierarchy : Build a tree from a picture.
    Tree.load : Read one that was saved.
    Tree.cut : Take one partition from it.
    Tree.linkage : The same dendrogram, for `scipy.cluster.hierarchy`.

    References
    ----------
    .. [1] Calderero and Marques, "Region merging techniques using information theory statistical measures", IEEE
       Transactions on Image Processing, 2010. It defines the scale order and the index of `significant`.
    .. [2] Arbeláez, Maire, Fowlkes and Malik, "Contour detection and hierarchical image segmentation", TPAMI 2011. It
       shows a hierarchy as an ultrametric contour map, as `contours` does.
    """

    basins: Labels
    merges: NDArray[np.int32]
    costs: NDArray[np.float64]
    forced: NDArray[np.bool_]
    levels: NDArray[np.float64]
    finest: int
    automatic: int
    criterion: str
    spacing: tuple[float, ...] | None = None
    _grid: Grid | None = None  # where the picture said that it lies, to line markers up with it; not saved

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # compiled code indexes by them unchecked

    def __repr__(self) -> str:
        return f"<Tree of {self.finest} to {self.coarsest} regions, {self.criterion}, shape {self.basins.shape}>"

    @property
    def coarsest(self) -> int:
        """The number of regions after the last merge: the connected components of the mask."""
        return self.finest - len(self.merges)

    def count(self, level: float | None = None, *, size: float | None = None) -> int:
        """The number of regions in `cut(level=level)`, in `cut(size=size)`, or with neither in `cut()`."""
        if level is None and size is None:
            return self.automatic
        if size is None:
            check_level(level)
            return self.finest - int(np.searchsorted(self.levels, np.float64(level), side="right"))
        if level is not None:
            raise InputError("count takes a level or a size, not both")
        if not self.can_cut(size=size):
            mean = self._component_sizes.sum() / self.finest
            raise InputError(f"cannot cut at size {size}: the basins have {mean:.3g} pixels on average; {FINER}")
        return int(shares_of_size(size, self._component_sizes).sum())

    def can_cut(self, regions: int | None = None, *, size: float | None = None) -> bool:
        """Whether there are enough basins for so many regions, or for regions of this size."""
        wanted = shares_of_size(size, self._component_sizes).sum() if regions is None else regions
        return bool(wanted <= self.finest)

    def cut(
        self, regions: int | None = None, *, level: float | None = None, size: float | None = None, markers: Any = None
    ) -> Labels:
        """One partition, chosen by at most one of the parameters.

        With none, it has `automatic` regions.

        Parameters
        ----------
        regions : int, optional
            Exactly so many regions, from `coarsest` to `finest`.
        level : float, optional
            Apply the merges at or below this level: none at 0, all at 1.
        size : float, optional
            The regions' mean size. Each connected component of the mask adds its pixels over this to their number,
            rounded, and at least one. They are even with `criterion="ward"`.
        markers : integer array of the picture's shape, optional
            Seeds, and 0 elsewhere. Every pixel gets one of their values, and each marked pixel keeps its own.
            Several strokes may share a value.

        Returns
        -------
        int32 array of the picture's shape
            Labels 1..n in raster order of each region's first pixel, or the markers' values; and 0 where masked.

        Examples
        --------
        >>> from gpuseg import hierarchy
        >>> tree = hierarchy(np.uint8([[0, 0, 10, 10, 250, 250]]), initial=[[0, 0, 1, 1, 2, 2]])
        >>> tree.cut(markers=[[7, 0, 0, 0, 0, 3]])
        array([[7, 7, 7, 7, 3, 3]], dtype=int32)
        """
        if sum(choice is not None for choice in (regions, level, size, markers)) > 1:
            raise InputError(
                "cut takes a number of regions or a level, not both; or else a size alone, or markers alone"
            )
        if markers is not None:
            with stage("cut"), self._working() as (backend, basins):
                grid = self._grid or Grid(self.basins.shape)
                seeds = marking.as_markers(markers, grid, self.basins).reshape(basins.shape)
                return marking.cut(basins, seeds, self._layout, backend, self.spacing).reshape(self.basins.shape)
        table = self.owners(self.count(level, size=size) if regions is None else regions)
        with stage("cut"), self._working() as (backend, basins):
            return backend.painting.look_up(basins, table).reshape(self.basins.shape)

    def owners(self, regions: int) -> Labels:
        """Each basin's label in the cut at `regions`, so that `owners(n)[basins]` is `cut(n)`."""
        if isinstance(regions, float):
            raise InputError(f"the number of regions must be a whole number, not {regions!r}; for a level, use level=")
        check_whole("the number of regions", regions, min(self.finest, 1))
        if regions < self.coarsest:
            raise InputError(
                f"cannot cut at {regions}: the mask leaves {self.coarsest} parts that do not touch, "
                f"so there are at least {self.coarsest} regions"
            )
        if regions > self.finest:
            raise InputError(f"cannot cut at {regions}: the finest partition has {self.finest} regions; {FINER}")
        return merge_lists.owners(self.merges[: self.finest - int(regions)], self.finest)

    def significant(self, count: int = 5, max_regions: int = MOST_RANKED) -> list[Significant]:
        """The partitions that come just before the sharpest rises in cost, by Calderero and Marques's index.

        Parameters
        ----------
        count : int
            How many to give, at most.
        max_regions : int
            Leave out finer partitions, whose costs near zero would otherwise win.

        Returns
        -------
        list of (regions, score)
            Best first, and ties go to fewer regions.
        """
        check_whole("count", count, 1)
        check_whole("max_regions", max_regions, 1)
        return rank(self.costs, self.forced, self.finest, max_regions)[:count]

    def contours(self) -> NDArray[np.float64]:
        """The ultrametric contour map.

        Returns
        -------
        float64 array of the picture's shape
            The level at which each pixel has joined its next neighbour along every axis; 0 inside basins and at
            masked pixels. So `contours() > x` marks the borders of `cut(level=x)`, one pixel wide.
        """
        parents, levels = merge_lists.balanced(self.merges, self.levels, self.finest)
        with self._working() as (backend, basins):
            return backend.painting.contours(basins, parents, levels).reshape(self.basins.shape)

    def linkage(self) -> NDArray[np.float64]:
        """The hierarchy as a SciPy linkage matrix of shape (N − 1, 4).

        Observation i is basin i + 1, and distances are levels. SciPy needs one root, so parts of the picture that
        do not touch are joined last, at distance 2.
        """
        roots = np.setdiff1d(np.arange(2, self.finest + 1, dtype=np.int32), self.merges[:, 1])
        merges = np.concatenate([self.merges, np.stack([np.ones_like(roots), roots], axis=1)])
        return merge_lists.linkage(merges, np.append(self.levels, np.full(len(roots), ROOT_LEVEL)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tree to one .npz file, under exactly this name. It holds a format version and no pickle."""
        saved = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "_grid"}
        write_tree(path, {name: value for name, value in saved.items() if value is not None})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Tree":
        """Read what `save` wrote, into host memory."""
        return cls(**read_tree(path))

    @cached_property
    def _component_sizes(self) -> np.ndarray:
        """The pixels of each connected component of the mask."""
        with self._working() as (backend, basins):
            if self.coarsest < 2:
                return np.array([int(backend.xp.count_nonzero(basins))])
            owners = self.owners(self.coarsest)
            sizes = np.zeros(self.coarsest + 1, np.int64)
            for start in range(0, basins.size, COUNTED_AT_ONCE):  # the basins may lie on disk
                components = backend.painting.look_up(basins.ravel()[start : start + COUNTED_AT_ONCE], owners)
                sizes += backend.to_host(backend.xp.bincount(components, minlength=len(sizes)))
        return sizes[1:]

    @cached_property
    def _layout(self) -> marking.TreeGraph:
        with self._working() as (backend, basins):
            return marking.lay_out(basins, self.finest, self.merges, self.costs, backend)

    @contextmanager
    def _working(self) -> Iterator[tuple[Backend, Array]]:
        """The back end that holds the basins, and the basins with three axes."""
        basins = self.basins.reshape(-1, *self.basins.shape[-2:])
        backend = backends.holding(basins)
        with backend.working_on(basins):
            yield backend, basins


def regions_of_size(size: Any, pixels: int) -> int:
    """How many regions of about `size` make up so many pixels."""
    return int(shares_of_size(size, np.array(pixels)))


def shares_of_size(size: Any, pixels: np.ndarray) -> np.ndarray:
    """As `regions_of_size`, for each of several connected components."""
    if not as_number(size) >= 1:
        raise InputError(f"size must be a number of pixels, 1 or more, not {size!r}")
    return np.maximum(np.rint(pixels / float(size)), np.minimum(pixels, 1)).astype(np.int64)


def rank(costs: np.ndarray, forced: np.ndarray, finest: int, max_regions: int = MOST_RANKED) -> list[Significant]:
    """The partitions of at most `max_regions` that have a significance, best first."""
    steps = np.flatnonzero(~forced)
    highest = np.maximum.accumulate(costs[steps])
    lowest = np.maximum(np.minimum.accumulate(costs[steps][::-1])[::-1], LEAST_COST)
    regions = finest - steps[1:]
    scores = np.diff(highest) / lowest[:-1]
    few = regions <= max_regions
    ranked = map(Significant, regions[few].tolist(), scores[few].tolist())
    return sorted(ranked, key=lambda partition: (-partition.score, partition.regions))
