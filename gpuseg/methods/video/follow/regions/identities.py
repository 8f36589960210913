"""Merge a frame's basins and give the regions their ids. This is the part that must wait for the frame before."""

from typing import NamedTuple

import numpy as np

from gpuseg.analysis.tracking.matching import assign_new_ids, inherit, summed
from gpuseg.methods.hierarchy.building import new_tree
from gpuseg.methods.hierarchy.contour import agglomeration as contour
from gpuseg.methods.hierarchy.contour import temporal_prior
from gpuseg.methods.hierarchy.contour.temporal_prior import NO_PRIOR, TemporalPrior, Weights
from gpuseg.methods.hierarchy.dendrogram.tree import Tree
from gpuseg.methods.hierarchy.graph.adjacency import new_merges
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.methods.video.follow.comparing import colour_ranges
from gpuseg.methods.video.follow.regions import tracks
from gpuseg.methods.video.follow.regions.observations import Measurements, Observations
from gpuseg.methods.video.follow.regions.tracks import NO_TRACKS, Tracks

WEIGHTS = Weights()
LINK_COLOUR = 12.0  # intensities; a link between basins that differ by as much, noise aside, counts a quarter
FULL_VOTE = 16  # votes are whole numbers
LEAST_SUPPORT = 0.05  # the votes, as a share of the smaller area, with which a region inherits an id
PARENT_SUPPORT = 0.4  # and those, as a share of its own area, with which it has come from that id


class Identities(NamedTuple):
    """A frame's ids, and what is remembered of each."""

    ids: np.ndarray  # by basin
    colours: np.ndarray  # by basin; NaN where a change of range left a channel unknown
    tracks: Tracks
    last_id: int

    def rescaled(self, old: np.ndarray, new: np.ndarray) -> "Identities":
        """With its colours, which were intensities of the `old` ranges, as those of the `new`."""
        if np.array_equal(old, new):
            return self
        was_clipped = (self.colours <= 0) | (self.colours >= 255)
        colours = np.where(was_clipped, np.nan, _rescaled_colours(self.colours, old, new))
        track_colours = _rescaled_colours(self.tracks.colour, old, new)
        return self._replace(colours=colours, tracks=self.tracks._replace(colour=track_colours))


class Votes(NamedTuple):
    """A row for each overlap of a basin with one of the frame before."""

    basin: np.ndarray
    id: np.ndarray  # that the earlier basin had
    weight: np.ndarray


NO_IDENTITIES = Identities(np.zeros(1, np.int32), np.zeros((1, 3)), NO_TRACKS, 0)


def _rescaled_colours(colours: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    low, high = colour_ranges(old)
    new_low, new_high = colour_ranges(new)
    span = np.where(new_high > new_low, new_high - new_low, np.inf)
    intensities = ((colours * (high - low) + 255 * (low - new_low)) / span).clip(0, 255)
    return np.where((colours > 0) & (colours < 255), intensities, colours)  # what was clipped is unknown


def tree_of(tallied: BasinTallies | None, count: int, prior: TemporalPrior = NO_PRIOR) -> Tree:
    """The merges alone, with no label image of the basins."""
    merges = new_merges(0) if tallied is None else contour.agglomerate(tallied, prior=prior)
    return new_tree(np.zeros((0, 0), np.int32), count, merges, "contour")


def owners_at(tree: Tree, level: float) -> np.ndarray:
    """Each basin's region in the cut at this level."""
    return tree.owners(tree.count(level))


def all_new(observed: Observations, owners: np.ndarray, last_id: int) -> Identities:
    """New ids for the regions in `owners`."""
    regions = observed.basins.pooled(owners)
    ids = np.zeros(len(regions.area), np.int32)
    last_id = assign_new_ids(ids[1:], last_id)
    known = tracks.updated(NO_TRACKS, regions, ids)
    return Identities(ids[owners], observed.basins.colour, known, last_id)


def propagated(before: Identities, observed: Observations, tallied: BasinTallies | None, level: float) -> Identities:
    """The ids of a frame that goes on with a shot."""
    votes = _votes(before, observed)
    prior = _prior(observed, votes)
    owners = owners_at(tree_of(tallied, len(observed.motion) - 1, prior), level)
    regions = observed.basins.pooled(owners)
    known = before.tracks.predicted()

    ids, parents = _matched(votes, owners, regions, known)
    pairs = np.zeros((0, 2), np.int32) if tallied is None else owners[tallied.borders.pairs]
    ids = tracks.reidentified(known, regions, ids, parents, pairs[pairs[:, 0] != pairs[:, 1]])
    last_id = assign_new_ids(ids[1:], before.last_id)
    known = tracks.updated(known, regions, ids)
    return Identities(ids[owners], observed.basins.colour, known, last_id)


def _votes(before: Identities, observed: Observations) -> Votes:
    """The links, weighed by likeness of colour: what has just been uncovered, or has just arrived, has no past."""
    basin, earlier, shared = observed.links
    differences = observed.basins.colour.take(basin, axis=0) - before.colours.take(earlier, axis=0)
    distances = np.square(np.nan_to_num(differences)) @ np.full(3, 1 / 3)
    # Noise, or a change of light.
    usual = np.quantile(distances, 0.5, weights=shared, method="inverted_cdf") if len(shared) else 0.0
    counts = (FULL_VOTE * shared / np.square(1 + distances / (LINK_COLOUR**2 + 4 * usual))).astype(np.int64)
    cast = counts > 0
    return Votes(basin[cast], before.ids[earlier[cast]], counts[cast])


def _prior(observed: Observations, votes: Votes) -> TemporalPrior:
    sizes = observed.probe_area * observed.basins.area[1:]
    prior = temporal_prior.blank(len(sizes), WEIGHTS)
    prior.sums[:, temporal_prior.SIZE] = sizes
    prior.sums[:, temporal_prior.MOTION :] = sizes[:, None] * observed.motion[1:]
    temporal_prior.cast_votes(prior, votes.basin - 1, votes.id, votes.weight * (observed.probe_area / FULL_VOTE))
    return prior


def _matched(votes: Votes, owners: np.ndarray, regions: Measurements, known: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """By region, or 0: the id that it inherits, one to one, and the id that most of it has come from."""
    region, voted, counts = summed(owners[votes.basin].astype(np.int64) << 32 | votes.id, votes.weight)
    support = counts / FULL_VOTE
    smaller_area = np.minimum(regions.area[region], known.area[np.searchsorted(known.ids, voted)])
    firm = support >= LEAST_SUPPORT * smaller_area
    ids = np.zeros(len(regions.area), np.int32)
    matched, partners = inherit(region[firm], voted[firm], counts[firm])
    ids[matched] = partners

    strongest_last = np.argsort(counts, kind="stable")
    clear = strongest_last[(support >= PARENT_SUPPORT * regions.area[region])[strongest_last]]
    parents = np.zeros_like(ids)
    parents[region[clear]] = voted[clear]
    return ids, parents
