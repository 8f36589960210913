"""The part of a frame that waits for the one before: merge its basins, and give the regions their ids."""

from typing import NamedTuple

import numpy as np

from gpuseg.analysis.tracking.matching import inherit, name_the_rest, summed
from gpuseg.methods.hierarchy.building import new_tree
from gpuseg.methods.hierarchy.contour import agglomeration as contour
from gpuseg.methods.hierarchy.contour import temporal_prior
from gpuseg.methods.hierarchy.contour.temporal_prior import NO_MEMORY, Memory, Weights
from gpuseg.methods.hierarchy.dendrogram.tree import Tree
from gpuseg.methods.hierarchy.graph.adjacency import new_merges
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.methods.video.follow import tracks
from gpuseg.methods.video.follow.observations import Sighting
from gpuseg.methods.video.follow.tracks import NO_TRACKS, Tracks

WEIGHTS = Weights()
MARKED_WEIGHTS = Weights(apart=3.0, speck=0.0)  # the user's borders are no mistakes to be forgotten
LINK_COLOUR = 12.0  # intensities; a link between basins that differ by as much, noise aside, counts a quarter
FULL_VOTE = 16  # votes are whole numbers
LEAST_SUPPORT = 0.05  # the votes, as a share of the smaller area, with which a region inherits an id
HEIR = 0.4  # and those, as a share of its own area, with which it has come from that id


class Names(NamedTuple):
    """What a frame hands on to the next."""

    ids: np.ndarray  # by basin
    colours: np.ndarray  # by basin
    tracks: Tracks
    last_id: int
    background: int  # the marker of whatever is new

    def shown(self, by_marker: bool) -> np.ndarray:
        """Each basin's value in the result."""
        if not by_marker:
            return self.ids
        return np.append(np.int32(0), self.tracks.marker[np.searchsorted(self.tracks.ids, self.ids[1:])])

    def rescaled(self, old: np.ndarray, new: np.ndarray) -> "Names":
        """With its colours, which were intensities of the `old` ranges, as those of the `new`."""
        if np.array_equal(old, new):
            return self
        (low, high), (new_low, new_high) = (
            np.transpose([it[slot % len(it) :: 3].mean(0) for slot in range(3)]) for it in (old, new)
        )

        def rescale(colours: np.ndarray) -> np.ndarray:
            span = np.where(new_high > new_low, new_high - new_low, np.inf)
            intensities = ((colours * (high - low) + 255 * (low - new_low)) / span).clip(0, 255)
            return np.where((colours > 0) & (colours < 255), intensities, colours)  # what was clipped is unknown

        return self._replace(
            colours=rescale(self.colours), tracks=self.tracks._replace(colour=rescale(self.tracks.colour))
        )


NO_NAMES = Names(np.zeros(1, np.int32), np.zeros((1, 3)), NO_TRACKS, 0, 0)


def tree_of(tallied: BasinTallies | None, count: int, remembered: Memory = NO_MEMORY) -> Tree:
    """The merges alone, with no map of the basins."""
    merges = new_merges(0) if tallied is None else contour.agglomerate(tallied, remembered=remembered)
    return new_tree(np.zeros((0, 0), np.int32), count, merges, "contour")


def owners_at(tree: Tree, level: float) -> np.ndarray:
    return tree.owners(tree.count(level))


def afresh(seen: Sighting, owners: np.ndarray, last_id: int, markers: np.ndarray | None = None) -> Names:
    """New ids for the regions in `owners`. `markers`, if any, are by region."""
    regions = seen.basins.pooled(owners)
    ids = np.zeros(len(regions.area), np.int32)
    last_id = name_the_rest(ids[1:], last_id)
    markers = np.zeros_like(ids) if markers is None else markers
    values, ranks = np.unique(markers, return_inverse=True)
    background = int(values[np.bincount(ranks, regions.area).argmax()]) if markers[1:].all() else 0
    return Names(ids[owners], seen.basins.colour, tracks.updated(NO_TRACKS, regions, ids, markers), last_id, background)


def carried_on(before: Names, seen: Sighting, tallied: BasinTallies | None, level: float, by_marker: bool) -> Names:
    basin, earlier, votes = _votes(before, seen)
    voted = before.ids[earlier]
    remembered = _memory(seen, basin, voted, votes, MARKED_WEIGHTS if by_marker else WEIGHTS)
    tree = tree_of(tallied, len(seen.steps) - 1, remembered)
    owners = owners_at(tree, level)
    regions, known = seen.basins.pooled(owners), before.tracks.moved()

    region, name, votes = summed(owners[basin].astype(np.int64) << 32 | voted, votes)
    rows, support = np.searchsorted(known.ids, name), votes / FULL_VOTE
    firm = support >= LEAST_SUPPORT * np.minimum(regions.area[region], known.area[rows])
    ids, heirs = np.zeros((2, len(regions.area)), np.int32)
    partnered, partners = inherit(region[firm], name[firm], votes[firm])
    ids[partnered] = partners
    strongest_last = np.argsort(votes, kind="stable")
    clear = strongest_last[(support >= HEIR * regions.area[region])[strongest_last]]
    heirs[region[clear]] = name[clear]

    pairs = np.zeros((0, 2), np.int32) if tallied is None else owners[tallied.borders.pairs]
    ids = tracks.claims(known, regions, ids, heirs, pairs[pairs[:, 0] != pairs[:, 1]])
    markers, origins = np.full(len(ids), before.background, np.int32), np.where(ids, ids, heirs)
    markers[origins != 0] = known.marker[np.searchsorted(known.ids, origins[origins != 0])]
    last_id = name_the_rest(ids[1:], before.last_id)
    return Names(
        ids[owners], seen.basins.colour, tracks.updated(known, regions, ids, markers), last_id, before.background
    )


def _votes(before: Names, seen: Sighting) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The links, weighed by likeness of colour: what has just been uncovered, or has just arrived, has no past."""
    basin, earlier, shared = seen.links
    differences = seen.basins.colour.take(basin, axis=0) - before.colours.take(earlier, axis=0)
    unlike = np.square(differences) @ np.full(3, 1 / 3)
    # Noise, or a change of light.
    usual = np.quantile(unlike, 0.5, weights=shared, method="inverted_cdf") if len(shared) else 0.0
    votes = (FULL_VOTE * shared / np.square(1 + unlike / (LINK_COLOUR**2 + 4 * usual))).astype(np.int64)
    return basin[votes > 0], earlier[votes > 0], votes[votes > 0]


def _memory(seen: Sighting, basin: np.ndarray, voted: np.ndarray, votes: np.ndarray, weights: Weights) -> Memory:
    sizes = seen.probe * seen.basins.area[1:]
    remembered = temporal_prior.blank(len(sizes), weights)
    remembered.sums[:, temporal_prior.SIZE], remembered.sums[:, temporal_prior.MOTION :] = (
        sizes,
        sizes[:, None] * seen.steps[1:],
    )
    temporal_prior.cast_votes(remembered, basin - 1, voted, votes * (seen.probe / FULL_VOTE))
    return remembered
