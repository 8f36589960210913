"""Remember each id as it last looked whole, so that what comes out from behind something can be re-identified."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.video.follow.regions.observations import Measurements

LONGEST_UNSEEN = 25  # frames for which an id is kept with nothing of it in sight
LONGEST_IN_PART = 50  # frames; whatever is then left of it counts as the whole
LONGEST_SPLIT = 15  # frames for which a new border through it is taken for a passing shadow
WHOLE = 0.9  # of the remembered area
SHRINKING = 0.99  # the remembered area may fall by this factor in a frame
GREATEST_AREA = 1.3  # the pieces of an id together have at most this many times the remembered area
LIKE_COLOUR = 20.0  # intensities, in the mean channel
INERTIA = 0.7  # the old velocity's share in the new
MOST_CANDIDATES = 256  # only the largest regions and ids are compared, which bounds the time


class Tracks(NamedTuple):
    """A row for each id, in order. Its place is where it would be by now, had it kept its velocity."""

    ids: np.ndarray
    area: np.ndarray
    centre: np.ndarray
    colour: np.ndarray
    radius: np.ndarray  # from the centre to the furthest side of its bounding box, along each axis
    velocity: np.ndarray  # NaN until it has been seen whole twice
    in_part: np.ndarray  # frames since it was whole
    unseen: np.ndarray  # frames since any of it was in sight

    def rows(self, chosen: np.ndarray) -> "Tracks":
        return Tracks(*(column[chosen] for column in self))

    def predicted(self) -> "Tracks":
        """One frame later."""
        centre = self.centre + np.nan_to_num(self.velocity)
        return self._replace(centre=centre, in_part=self.in_part + 1, unseen=self.unseen + 1)


def _new_tracks(regions: Measurements, chosen: np.ndarray, ids: np.ndarray) -> Tracks:
    centre = regions.centre[chosen]
    radius = np.maximum(np.maximum(regions.high[chosen] - centre, centre - regions.low[chosen]), 0)
    velocity = np.full((len(chosen), 3), np.nan)
    in_part, unseen = np.zeros((2, len(chosen)), np.int64)
    return Tracks(ids, regions.area[chosen], centre, regions.colour[chosen], radius, velocity, in_part, unseen)


NO_TRACKS = _new_tracks(Measurements(np.zeros(0), *np.zeros((4, 0, 3))), np.zeros(0, int), np.zeros(0, np.int32))


def reidentified(
    tracks: Tracks, regions: Measurements, ids: np.ndarray, parents: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """`ids`, where each region without one has that of a hidden thing if it may be a piece of it.

    It must lie where that thing would be, fit into its missing area, and either have its colour or have come from it,
    as `parents` says by region. It may touch the part in sight only if it has just split from that. `neighbours` holds
    pairs of regions that touch.
    """
    has_id = ids != 0
    in_sight = np.bincount(np.searchsorted(tracks.ids, ids[has_id]), regions.area[has_id], len(tracks.ids))
    rows = _largest(tracks.area, in_sight < WHOLE * tracks.area)
    new = _largest(regions.area, ~has_id)
    if not (len(rows) and len(new)):
        return ids
    hidden = tracks.rows(rows)
    uncertainty = 0.5 * hidden.in_part[:, None] * np.abs(np.nan_to_num(hidden.velocity))
    inside = (np.abs(regions.centre[new, None] - hidden.centre) <= 1.25 * hidden.radius + uncertainty).all(axis=-1)
    fits = regions.area[new, None] + in_sight[rows] <= GREATEST_AREA * hidden.area
    is_child = parents[new, None] == hidden.ids
    distances = np.square(regions.colour[new, None] - hidden.colour).mean(axis=-1) * ~is_child

    own, other = np.concatenate([neighbours, neighbours[:, ::-1]]).T
    touching = (own.astype(np.int64) << 32 | ids[other])[~has_id[own]]
    apart = ~np.isin(new[:, None] << 32 | hidden.ids, touching)
    just_split = is_child & (hidden.in_part <= LONGEST_SPLIT)
    distances[~(inside & fits & (apart | just_split))] = np.inf
    found = ids.copy()
    found[new] = np.where(distances.min(axis=1) <= LIKE_COLOUR**2, hidden.ids[distances.argmin(axis=1)], 0)
    return found


def updated(tracks: Tracks, regions: Measurements, ids: np.ndarray) -> Tracks:
    """With a frame's regions, by their `ids`. An id in several pieces is judged by the largest."""
    largest_first = 1 + np.argsort(-regions.area[1:], kind="stable")
    distinct, first = np.unique(ids[largest_first], return_index=True)
    seen = _new_tracks(regions, largest_first[first], distinct)
    known = np.count_nonzero(distinct <= tracks.ids.max(initial=0))  # new ids are higher than all the old
    rows = np.searchsorted(tracks.ids, distinct[:known])
    now = seen.rows(np.arange(known))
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
    return rows[np.argsort(-areas[rows], kind="stable")[:MOST_CANDIDATES]]
