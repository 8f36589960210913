"""Remember each id as it last looked whole, so that what comes out from behind something can claim it back."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.video.follow.observations import Footprints

LONGEST_UNSEEN = 25  # frames for which an id is kept with nothing of it in sight
LONGEST_IN_PART = 50  # frames; whatever is then left of it counts as the whole
LONGEST_SPLIT = 15  # frames for which a new border through it is taken for a passing shadow
WHOLE = 0.9  # of the remembered area
SHRINKING = 0.99  # the remembered area may fall by this factor in a frame
ROOM = 1.3  # the pieces of an id together have at most this many times the remembered area
LIKE_COLOUR = 20.0  # intensities, in the mean channel
INERTIA = 0.7  # the old velocity's share in the new
MOST_CLAIMS = 256  # only the largest regions and ids are compared, which bounds the time


class Tracks(NamedTuple):
    """A row for each id, in order. Its place is where it would be by now, had it kept its velocity."""

    ids: np.ndarray
    area: np.ndarray
    centre: np.ndarray
    colour: np.ndarray
    reach: np.ndarray  # from the centre to the furthest side of its box, along each axis
    velocity: np.ndarray  # NaN until it has been seen whole twice
    in_part: np.ndarray  # frames since it was whole
    unseen: np.ndarray  # frames since any of it was in sight
    marker: np.ndarray

    def rows(self, chosen: np.ndarray) -> "Tracks":
        return Tracks(*(column[chosen] for column in self))

    def moved(self) -> "Tracks":
        """One frame later."""
        centre = self.centre + np.nan_to_num(self.velocity)
        return self._replace(centre=centre, in_part=self.in_part + 1, unseen=self.unseen + 1)


def _starting(regions: Footprints, chosen: np.ndarray, ids: np.ndarray, markers: np.ndarray) -> Tracks:
    centre, never = regions.centre[chosen], np.zeros(len(chosen), np.int64)
    reach = np.maximum(np.maximum(regions.high[chosen] - centre, centre - regions.low[chosen]), 0)
    unknown = np.full((len(chosen), 3), np.nan)
    return Tracks(
        ids, regions.area[chosen], centre, regions.colour[chosen], reach, unknown, never, never.copy(), markers
    )


NO_TRACKS = _starting(Footprints(np.zeros(0), *np.zeros((4, 0, 3))), np.zeros(0, int), *np.zeros((2, 0), np.int32))


def claims(
    tracks: Tracks, regions: Footprints, ids: np.ndarray, heirs: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """`ids`, where each region without one has that of a hidden thing if it may be a piece of it.

    It must lie where that thing would be, fit into its missing area, and either have its colour or have come from it,
    as `heirs` says by region. It may touch the part in sight only if it has just split from that. `neighbours` holds
    pairs of regions that touch.
    """
    named = ids != 0
    in_sight = np.bincount(np.searchsorted(tracks.ids, ids[named]), regions.area[named], len(tracks.ids))
    rows, new = _largest(tracks.area, in_sight < WHOLE * tracks.area), _largest(regions.area, ~named)
    if not (len(rows) and len(new)):
        return ids
    hidden = tracks.rows(rows)
    doubt = 0.5 * hidden.in_part[:, None] * np.abs(np.nan_to_num(hidden.velocity))
    inside = (np.abs(regions.centre[new, None] - hidden.centre) <= 1.25 * hidden.reach + doubt).all(axis=-1)
    fits = regions.area[new, None] + in_sight[rows] <= ROOM * hidden.area
    is_heir = heirs[new, None] == hidden.ids
    unlike = np.square(regions.colour[new, None] - hidden.colour).mean(axis=-1) * ~is_heir

    own, other = np.concatenate([neighbours, neighbours[:, ::-1]]).T
    touching = (own.astype(np.int64) << 32 | ids[other])[~named[own]]
    apart = ~np.isin(new[:, None] << 32 | hidden.ids, touching) | (is_heir & (hidden.in_part <= LONGEST_SPLIT))
    unlike[~(inside & fits & apart)] = np.inf
    claimed = ids.copy()
    claimed[new] = np.where(unlike.min(axis=1) <= LIKE_COLOUR**2, hidden.ids[unlike.argmin(axis=1)], 0)
    return claimed


def updated(tracks: Tracks, regions: Footprints, ids: np.ndarray, markers: np.ndarray) -> Tracks:
    """With a frame's regions, by their `ids` and `markers`. An id in several pieces is judged by the largest."""
    largest_first = 1 + np.argsort(-regions.area[1:], kind="stable")
    names, first = np.unique(ids[largest_first], return_index=True)
    seen = _starting(regions, largest_first[first], names, markers[largest_first[first]])
    known = np.count_nonzero(names <= tracks.ids.max(initial=0))  # new ids are higher than all the old
    rows, now = np.searchsorted(tracks.ids, names[:known]), seen.rows(np.arange(known))
    old = tracks.rows(rows)

    whole = (now.area >= WHOLE * old.area) | (old.in_part > LONGEST_IN_PART)
    steady = (old.in_part == 1) & (WHOLE * now.area <= old.area)  # a merge moves the centre too
    miss = now.centre - old.centre
    velocity = np.where(np.isnan(old.velocity), miss, old.velocity + (1 - INERTIA) * miss)
    area = np.where(old.in_part > LONGEST_IN_PART, now.area, np.maximum(now.area, SHRINKING * old.area))
    now = now._replace(area=area, velocity=np.where(steady[:, None], velocity, old.velocity))

    merged = Tracks(*(np.concatenate([column, added[known:]]) for column, added in zip(tracks, seen, strict=True)))
    for column, fresh in zip(merged, now, strict=True):
        column[rows[whole]] = fresh[whole]
    merged.unseen[rows] = 0
    return merged.rows(merged.unseen <= LONGEST_UNSEEN)


def _largest(areas: np.ndarray, among: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(among & (areas > 0))
    return rows[np.argsort(-areas[rows], kind="stable")[:MOST_CLAIMS]]
