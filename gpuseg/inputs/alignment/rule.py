"""The one rule for which pixel of an overlay belongs to each pixel of its picture."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from gpuseg.data.grids import Grid
from gpuseg.errors import InputError
from gpuseg.inputs.alignment.locating import Locator

TIE = 1e-3  # pixels; a centre this near the border of two pixels goes to the later one, however it was rounded
PROBES = 48  # along each axis, at which grids that are oblique to each other are compared
LARGEST_THUMBNAIL = 0.9  # of the picture's sides; a mask that is larger, and not exactly in proportion, is a crop
PROPORTION_SLACK = 1.05
CLEARLY_FINER = 1.2  # times as many pixels; another projection alone changes their number a little
FINEST_CELLS = 4  # of an overlay that keeps its resolution, along one pixel of the picture


# The shapes that an overlay may have where positions do not settle it: the picture's; also those of a mask, which may
# be flat or smaller in proportion; or any, as features that span the picture and keep their own resolution.
Sizes = Literal["equal", "mask", "any"]


class Change(NamedTuple):
    """What brought an overlay onto its picture's grid."""

    how: Literal["reordered", "enlarged", "resampled", "reprojected", "rasterized"]
    covered: float  # the share of the picture that the overlay covers

    def __str__(self) -> str:
        percent = min(max(100 * self.covered, 0.1), 99.9)
        return f"{self.how} to fit the picture" + (f" (covering {percent:.3g}% of it)" if self.covered < 1 else "")


class Found(NamedTuple):
    """The overlay's pixels for a mesh of the picture's. The arrays broadcast to the mesh."""

    indices: list[np.ndarray]  # for each of the overlay's axes; those outside it are moved to its edge
    inside: list[np.ndarray]  # all are True where the overlay has a pixel


class Match:
    """Which pixel of an overlay belongs to each pixel of a picture."""

    def __init__(
        self,
        picture: Grid,
        overlay: Grid,
        locator: Locator | None,
        pairs: dict[int, int],
        keeps_resolution: bool = False,
    ) -> None:
        """`pairs` gives the picture's axis for those of the overlay's that `locator` does not place.

        With `keeps_resolution`, the result's grid spans the picture in pixels of about the overlay's size.
        """
        self.picture = picture
        self.overlay = overlay
        self._locator = locator
        self._pairs = pairs
        self.shape = self._own_resolution() if keeps_resolution else picture.shape  # of the result
        probe = self.find([np.zeros(2, int)] * len(picture.shape))
        followed = [axis for along in probe.indices for axis in np.flatnonzero(np.array(along.shape) > 1)]
        is_thin = all(along.size <= 2 for along in (*probe.indices, *probe.inside))
        self.is_separable = is_thin and len(set(followed)) == len(followed)  # each axis follows at most one other
        self._probes = [np.arange(length) if self.is_separable else _spread(length) for length in self.shape]
        self._found = self.find(self._probes)

    def find(self, wanted: Sequence[np.ndarray]) -> Found:
        """For the result's pixels at these indices along each axis."""
        mesh = np.ix_(*wanted)
        shape = self.overlay.shape
        indices = [np.zeros([1] * len(mesh), np.int32)] * len(shape)
        inside = []
        for own, theirs in self._pairs.items():
            indices[own] = (2 * mesh[theirs] + 1) * shape[own] // (2 * self.shape[theirs])
        if self._locator is not None:
            for axis, along in zip(self._locator.target_axes, self._locator(self._in_picture(mesh)), strict=True):
                length = 1 if axis is None else shape[axis]
                nearest = np.floor(along + (0.5 + TIE))
                inside.append((nearest >= 0) & (nearest < length))
                if axis is not None:
                    indices[axis] = np.fmin(np.fmax(nearest, 0), length - 1).astype(np.int32)
        return Found(indices, inside)

    def _in_picture(self, mesh: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        if self.shape == self.picture.shape:
            return mesh
        axes = zip(mesh, self.picture.shape, self.shape, strict=True)
        return [(along + 0.5) * length / cells - 0.5 for along, length, cells in axes]

    @property
    def covered(self) -> float:
        """The share of the picture. For oblique grids it is that of the probes."""
        if self.is_separable:
            return math.prod(float(inside.mean()) for inside in self._found.inside)
        return float(np.logical_and.reduce(np.broadcast_arrays(*self._found.inside)).mean())

    @property
    def is_identity(self) -> bool:
        pairs = zip(self._found.indices, np.ix_(*self._probes), strict=False)
        return self.shape == self.overlay.shape and self.covered == 1 and all((a == b).all() for a, b in pairs)

    @property
    def change(self) -> Change | None:
        if self.is_identity or self._only_spreads():
            return None
        if self._locator is not None and self._locator.reprojects:
            return Change("reprojected", self.covered)
        lengths = zip(self._found.indices, self.overlay.shape, strict=True)
        takes_each_once = all(np.array_equal(np.sort(along, axis=None), np.arange(n)) for along, n in lengths)
        if self.is_separable and self.covered == 1 and takes_each_once:
            return Change("reordered", 1.0)
        return Change("enlarged" if self._locator is None else "resampled", self.covered)

    def _only_spreads(self) -> bool:
        """Whether the overlay is read in its own order, though axes of length 1 are added or left out."""
        if not self.is_separable or self.covered < 1:
            return False
        lengths = zip(self._found.indices, self.overlay.shape, strict=True)
        followed = [int(np.argmax(along.shape)) for along in self._found.indices if along.size > 1]
        return followed == sorted(followed) and all(np.array_equal(along.ravel(), np.arange(n)) for along, n in lengths)

    def _own_resolution(self) -> tuple[int, ...]:
        """How many of the overlay's pixels would span each of the picture's axes."""
        shape = self.picture.shape
        counts = list(shape)
        for own, theirs in self._pairs.items():
            counts[theirs] = self.overlay.shape[own]
        if self._locator is None:
            return tuple(counts)
        for axis in filter(None, self._locator.source_axes):
            line = [np.array([length // 2]) for length in shape]
            line[axis] = np.array([-0.5, shape[axis] - 0.5])
            distance = math.hypot(*(np.ptp(along) for along in self._locator(np.ix_(*line))))
            if math.isfinite(distance):
                counts[axis] = min(max(round(distance), 1), FINEST_CELLS * shape[axis])
        return tuple(counts)


def match(picture: Grid, overlay: Grid, what: str, sizes: Sizes = "equal") -> Match:
    """Match two grids by their positions if both have one, and otherwise by their shapes."""
    _check_tie_points(picture, overlay, what)
    return _by_position(picture, overlay, what, sizes) or _by_shape(picture, overlay, None, what, sizes)


def is_same_grid(picture: Grid, overlay: Grid, what: str) -> bool:
    """Whether the two match pixel for pixel."""
    if picture.is_plain or overlay.is_plain:
        return picture.shape == overlay.shape
    return picture.shape == overlay.shape and match(picture, overlay, what).is_identity


def is_finer(one: Grid, other: Grid, what: str) -> bool:
    """Whether `one`, which errors call `what`, has clearly more pixels on the same ground."""
    if len(one.shape) != len(other.shape):
        return len(one.shape) > len(other.shape)
    return math.prod(match(other, one, what, "any").shape) > CLEARLY_FINER * math.prod(other.shape)


def _by_position(picture: Grid, overlay: Grid, what: str, sizes: Sizes) -> Match | None:
    forward = Locator.between(picture, overlay)
    backward = Locator.between(overlay, picture)
    if forward is None or backward is None or picture.position is None or overlay.position is None:
        return None
    if picture.position.is_bare and overlay.position.is_bare:
        return None
    found = _by_shape(picture, overlay, forward, what, sizes)
    if found.covered == 1 and not overlay.position.is_bare:
        return found
    within = Match(overlay, picture, backward, {}).covered  # the share of the overlay that lies in the picture
    if overlay.position.is_bare:
        # It is a position only if it fits: the picture was cropped from it or flipped, or the other way round.
        fits = min if picture.shape == overlay.shape else max
        return found if fits(found.covered, within) == 1 else None
    if found.covered or within:
        return found
    if picture.position.is_bare and picture.position.space != "scanner":  # a NIfTI's code says that it is meant
        return None
    raise InputError(f"{what} and the picture do not overlap, going by where each says that it lies")


def _by_shape(picture: Grid, overlay: Grid, locator: Locator | None, what: str, sizes: Sizes) -> Match:
    """Pair the axes that `locator` leaves: by their names, and then in order."""
    own = [axis for axis in range(-len(overlay.shape), 0) if locator is None or axis not in locator.target_axes]
    theirs = [axis for axis in range(-len(picture.shape), 0) if locator is None or axis not in locator.source_axes]
    pairs = {axis: other for axis, other in _namesakes(picture, overlay).items() if axis in own and other in theirs}
    own = [axis for axis in own if axis not in pairs]
    theirs = [axis for axis in theirs if axis not in pairs.values()]
    for axis in [axis for axis in own if overlay.shape[axis] == 1]:
        is_flat = sizes == "mask" and axis == -3
        if len(own) > len(theirs) or is_flat:
            own.remove(axis)
    pairs |= dict(zip(reversed(own), reversed(theirs), strict=False))

    unpaired = [axis for axis in theirs if axis not in pairs.values() and picture.shape[axis] > 1]
    may_be_flat = sizes == "mask" and min(len(overlay.shape), len(picture.shape) - len(unpaired)) >= 2
    lengths = [(overlay.shape[axis], picture.shape[other]) for axis, other in sorted(pairs.items())]
    fits = sizes == "any" or all(small == large for small, large in lengths)
    fits = fits or (sizes == "mask" and locator is None and _is_reduced(lengths))
    if not fits or len(own) > len(theirs) or (unpaired and not may_be_flat) or not all(overlay.shape):
        raise InputError(f"the pixels have shape {_described(picture)}, but {what} has shape {_described(overlay)}")
    return Match(picture, overlay, locator, pairs, keeps_resolution=sizes == "any")


def _namesakes(picture: Grid, overlay: Grid) -> dict[int, int]:
    """The picture's axis for each of the overlay's that has the same name."""
    own, theirs = overlay.names or (), picture.names or ()
    # xarray numbers the axes that have no name, and the numbers shift when there is a channel axis.
    names = [name for name in own if name in theirs and (not name.startswith("dim_") or set(own) == set(theirs))]
    return {own.index(name) - len(own): theirs.index(name) - len(theirs) for name in names}


def _is_reduced(lengths: Sequence[tuple[int, int]]) -> bool:
    """Whether one factor, and one way of rounding, gives each of the smaller lengths. A volume may keep its slices."""
    if len(lengths) == 3 and lengths[0][0] == lengths[0][1]:
        lengths = lengths[1:]
    ratios = [Fraction(small, large) for small, large in lengths]
    if len(ratios) < 2 or not 0 < min(ratios) <= max(ratios) < 1:
        return False
    if min(ratios) == max(ratios):
        return True
    if max(ratios) > LARGEST_THUMBNAIL or max(ratios[-2:]) > PROPORTION_SLACK * min(ratios[-2:]):
        return False
    return any(
        max((small - lost) / large for small, large in lengths)
        < min((small - lost + 1) / large for small, large in lengths)
        for lost in (0, 0.5, 1)  # rounded down, to the nearest, and up
    )


def _check_tie_points(picture: Grid, overlay: Grid, what: str) -> None:
    """Control points and RPCs place a raster only roughly, so they can show two grids to be the same, but no more."""
    if not (picture.tie_points or overlay.tie_points):
        return
    if not all(grid.tie_points or (grid.position and grid.position.crs) for grid in (picture, overlay)):
        return
    ours, theirs = picture.tie_points, overlay.tie_points
    if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-9, atol=0):
        raise InputError(
            f"{what} lies on another grid than the picture, and control points or RPCs are too rough to line them up; "
            "warp both to map coordinates first, for instance with gdalwarp"
        )


def _spread(length: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, PROBES).round().astype(int))


def _described(grid: Grid) -> str:
    return f"{grid.shape}" + (f" along ({', '.join(grid.names)})" if grid.names else "")
