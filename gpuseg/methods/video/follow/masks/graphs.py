"""A frame's superpixels as a graph: their ties to each other, and to those of the frame that was labelled last."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from gpuseg.methods.video.follow.masks import appearance
from gpuseg.methods.video.follow.masks.appearance import Units
from gpuseg.methods.video.follow.masks.describing import Description

BORDER_COLOUR = 20.0  # intensities; a border between superpixels that differ by as much ties them half as strongly
BORDER_MOTION = 1.5  # cells of the optical flow; likewise
LINK_COLOUR = 20.0  # intensities; a link between superpixels that differ by as much counts a quarter
LEAP = 0.75  # of an object's width
NEAREST = 6  # superpixels
MOTION_STEPS = 6  # classes of motion to either side of the scene's, along each axis
MOTION_CLASSES = (2 * MOTION_STEPS + 1) ** 3


class Graph(NamedTuple):
    area: np.ndarray
    place: np.ndarray
    vectors: np.ndarray
    ties: csr_array  # to each neighbour; a row adds up to 1 in a flat area, and to less at edges


class Transition(NamedTuple):
    """From the frame that was labelled last, which is the one before or the one after."""

    shares: csr_array  # of each superpixel that come from each of that frame's
    confidence: np.ndarray  # from 0 for what has just been uncovered, to 1
    displacement: np.ndarray  # since that frame
    motion_class: np.ndarray  # of that, relative to the scene's


def graph_of(frame: Description, units: Units) -> Graph:
    count = len(frame.area)
    colours = appearance.colours_of(frame, units)
    own, other = np.hstack([frame.neighbours, frame.neighbours[::-1]])
    lengths = np.tile(frame.border_lengths, 2)
    shares = csr_array((lengths / np.bincount(own, lengths)[own], (own, other)), (count, count))

    own = np.repeat(np.arange(count), np.diff(shares.indptr))
    contrast = _squared_distances(colours[:, :3], own, colours[:, :3], shares.indices) / BORDER_COLOUR**2
    parting = _squared_distances(frame.motion, own, frame.motion, shares.indices) / BORDER_MOTION**2
    ties = csr_array((shares.data / (1 + contrast) / (1 + parting), shares.indices, shares.indptr), shares.shape)
    return Graph(frame.area, frame.place, appearance.vectors_of(frame, colours, shares, units), ties)


def transition(frame: Description, last: Description, backwards: bool, widths: np.ndarray, units: Units) -> Transition:
    """Within a shot. `widths` is by superpixel of the `last` frame: that of its object, or infinite."""
    count = len(frame.area)
    colours, last_colours = (appearance.colours_of(it, units)[:, :3] for it in (frame, last))

    def weighed(own: np.ndarray, source: np.ndarray, areas: np.ndarray) -> tuple[csr_array, np.ndarray]:
        weights = areas / (1 + _squared_distances(colours, own, last_colours, source) / LINK_COLOUR**2) ** 2
        totals = np.bincount(own, weights, count)
        shares = csr_array((weights / totals[own], (own, source)), (count, len(widths)))
        return shares, np.minimum(totals / frame.area, 1)

    own, source = last.links[::-1] if backwards else frame.links
    areas = last.link_areas if backwards else frame.link_areas
    shares, confidence = weighed(own, source, areas)
    motion = shares @ last.motion if backwards else -frame.motion
    scene = _scene_motion(frame.place, motion, confidence * (shares @ np.isinf(widths) > 0.9))

    # The flow may take an object for its twin. What it would carry further than the object is wide, or does not reach
    # at all, has more likely stayed in its place if something like it was there.
    leaps = np.zeros(count)
    link_motion = last.motion[source] if backwards else motion[own]
    np.maximum.at(leaps, own, np.linalg.norm((link_motion - scene[own]) * frame.cell, axis=1) / LEAP)
    leaps[np.diff(shares.indptr) == 0] = np.inf
    doubted = np.flatnonzero(leaps > widths.min(initial=np.inf))
    if len(doubted):
        places = (frame.place - scene * frame.cell)[doubted]
        alike, stayed_from = _alike_nearby(places, colours[doubted], last.place, last_colours)
        width = np.full(count, np.inf)
        np.minimum.at(width, own, widths[source])
        chosen = alike & (leaps[doubted] > np.minimum(width[doubted], widths[stayed_from]))
        stayed = doubted[chosen]
        kept = ~np.isin(own, stayed)
        links = (own[kept], stayed), (source[kept], stayed_from[chosen]), (areas[kept], frame.area[stayed])
        shares, confidence = weighed(*map(np.concatenate, links))
        motion[stayed] = scene[stayed]
    return Transition(shares, confidence, motion * frame.cell, _motion_classes(motion - scene))


def _alike_nearby(
    places: np.ndarray, colours: np.ndarray, last_places: np.ndarray, last_colours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether one of the last frame's superpixels around each place has its colour, and the nearest that has."""
    nearest = np.arange(min(NEAREST, len(last_places))) + 1
    rows = KDTree(last_places, balanced_tree=False, compact_nodes=False).query(places, nearest)[1]
    alike = np.square(last_colours[rows] - colours[:, None]).sum(axis=2) < LINK_COLOUR**2
    return alike.any(axis=1), rows[np.arange(len(rows)), alike.argmax(axis=1)]


def _motion_classes(motion: np.ndarray) -> np.ndarray:
    """Faster motion falls into wider classes."""
    steps = np.rint(2 * np.sign(motion) * np.log1p(np.abs(motion))).clip(-MOTION_STEPS, MOTION_STEPS)
    return np.ravel_multi_index(tuple(steps.T.astype(np.int64) + MOTION_STEPS), (2 * MOTION_STEPS + 1,) * 3)


def _squared_distances(one: np.ndarray, rows: np.ndarray, other: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    differences = one.take(rows, axis=0) - other.take(other_rows, axis=0)
    return np.einsum("ij,ij->i", differences, differences)


def _scene_motion(place: np.ndarray, motion: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At each place: the affine motion that most of the background has, by reweighted least squares."""
    terms = np.column_stack([np.ones(len(place)), place])
    fitted = np.zeros_like(motion)
    trust = weights
    for _ in range(3):
        weighted = terms.T * trust
        fitted = terms @ np.linalg.solve(weighted @ terms + 1e-6 * np.eye(4), weighted @ motion)
        trust = weights / (1 + np.square(motion - fitted).sum(axis=1))
    return fitted
