"""A frame's superpixels as a graph: their ties to each other, and to those of the frame that was labelled last."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuseg.methods.video.follow.masks import appearance
from gpuseg.methods.video.follow.masks.appearance import Units
from gpuseg.methods.video.follow.masks.describing import Description

BORDER_COLOUR = 20.0  # intensities; a border between superpixels that differ by as much ties them half as strongly
BORDER_MOTION = 1.5  # cells of the optical flow; likewise
LINK_COLOUR = 20.0  # intensities; a link between superpixels that differ by as much counts a quarter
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


def transition(
    frame: Description, last: Description, backwards: bool, was_background: np.ndarray, units: Units
) -> Transition:
    """Within a shot. `was_background` is by superpixel of the `last` frame."""
    count = len(frame.area)
    own, source = last.links[::-1] if backwards else frame.links
    areas = last.link_areas if backwards else frame.link_areas
    colours, last_colours = (appearance.colours_of(it, units)[:, :3] for it in (frame, last))
    weights = areas / (1 + _squared_distances(colours, own, last_colours, source) / LINK_COLOUR**2) ** 2
    totals = np.bincount(own, weights, count)
    shares = csr_array((weights / totals[own], (own, source)), (count, len(last.area)))
    confidence = np.minimum(totals / frame.area, 1)

    motion = shares @ last.motion if backwards else -frame.motion
    own_motion = motion - _scene_motion(frame.place, motion, confidence * (shares @ was_background > 0.9))
    steps = np.rint(2 * np.sign(own_motion) * np.log1p(np.abs(own_motion))).clip(-MOTION_STEPS, MOTION_STEPS)
    classes = np.ravel_multi_index(tuple(steps.T.astype(np.int64) + MOTION_STEPS), (2 * MOTION_STEPS + 1,) * 3)
    return Transition(shares, confidence, motion * frame.cell, classes)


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
