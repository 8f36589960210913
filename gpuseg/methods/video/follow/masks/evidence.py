"""The log odds that superpixels belong to one object, from the optical flow, looks, motion and neighbours."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.video.follow.masks import subgraphs
from gpuseg.methods.video.follow.masks.appearance import ALIKE, Examples, nearest
from gpuseg.methods.video.follow.masks.graphs import MOTION_CLASSES, Graph, Transition
from gpuseg.methods.video.follow.masks.objects import Background, MarkedObject

# The weights of the cues. bench/score_masks.py scores them.
MARKED_LOOKS = 1.0  # in the marked frames alone, which no mistake can spoil
ALL_LOOKS = 3.5
MOTION = 0.5
NEIGHBOURS = 3.0
SMOOTHING_ROUNDS = 5

FLOW_DOUBT = 0.05  # the chance that the flow misleads, where the colours agree
RARE_MOTION = 0.02  # the share of an object, or of its surroundings, that any motion is granted
UNKNOWN = 150.0  # intensities; what lies further than this from the object is new, and joins the background
ELSEWHERE = 30.0  # intensities; an example of the background that lay anywhere counts as so much further off
SUREST_LOOKS = 2.0  # before weighing; other things may look the same
CARRIED = 0.2  # a connected component is old if the flow brings this share of it from the object
SPECKS = 0.04  # of the usual area


class Odds(NamedTuple):
    rows: np.ndarray  # superpixels; the object has none of the others
    log_odds: np.ndarray


def carried(known: MarkedObject, graph: Graph, transition: Transition) -> tuple[MarkedObject, np.ndarray]:
    """The object where the flow takes it, and each superpixel's share that comes from it."""
    last = np.zeros(transition.shares.shape[1])
    last[known.rows] = known.probabilities
    shares = transition.shares @ last
    if known.centre is None:
        return known, shares
    rows = np.flatnonzero(shares > 0.5)
    weights = graph.area[rows] * transition.confidence[rows]
    velocity = known.velocity
    if weights.any() and not known.is_mostly_hidden:  # a remnant's flow is that of what hides it
        velocity = np.average(transition.displacement[rows], axis=0, weights=weights)
    return known._replace(centre=known.centre + velocity, velocity=velocity), shares


def odds_for(
    known: MarkedObject, graph: Graph, shares: np.ndarray, transition: Transition | None, background: Background
) -> Odds:
    """`shares` says how much of each superpixel is expected to be the object."""
    rows = known.nearby(graph)
    if not len(rows):
        return Odds(rows, np.zeros(0))
    shares = shares[rows]
    log_odds = np.log((shares + FLOW_DOUBT) / (1 - shares + FLOW_DOUBT))
    if transition is not None:
        confidence = transition.confidence[rows]
        log_odds *= np.sqrt(confidence)
        log_odds += MOTION * _by_motion(transition.motion_class[rows], shares, confidence)
    superpixels = Examples(graph.vectors[rows], (graph.place[rows] - known.centre).astype(np.float32))
    log_odds += _by_looks(known, superpixels, background)
    return Odds(rows, _without_lookalikes(_smoothed(log_odds, rows, graph), rows, shares, known.usual_area, graph))


def _by_looks(known: MarkedObject, superpixels: Examples, background: Background) -> np.ndarray:
    """By the distance from the nearest example of the surroundings, over that from the nearest of the object."""
    inside = np.full(len(superpixels.vectors), 1e12)
    around = np.full(len(superpixels.vectors), UNKNOWN**2)
    log_odds = np.zeros(len(inside))
    sources = (known.marked_views, background.marked, MARKED_LOOKS), (known.recent_views, background.recent, ALL_LOOKS)
    for views, elsewhere, weight in sources:
        inside = np.minimum(inside, nearest(superpixels, [view.inside for view in views]))
        around = np.minimum(around, nearest(superpixels, [view.around for view in views]))
        around = np.minimum(around, nearest(superpixels, elsewhere, by_place=False) + ELSEWHERE**2)
        log_odds += weight * np.log((around + ALIKE**2) / (inside + ALIKE**2)).clip(max=SUREST_LOOKS)
    return log_odds


def _by_motion(classes: np.ndarray, shares: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """By how common each one's motion is on the object, over how common it is around it."""
    inside, around = (np.bincount(classes, part * confidence, MOTION_CLASSES) for part in (shares, 1 - shares))
    inside, around = (counts[classes] / (counts.sum() + 1e-9) for counts in (inside, around))
    return np.log((inside + RARE_MOTION) / (around + RARE_MOTION))


def _smoothed(own: np.ndarray, rows: np.ndarray, graph: Graph) -> np.ndarray:
    """Mean-field inference, in which neighbours that look and move alike pull each other to their side."""
    sides = np.full(len(graph.area), -1.0)
    log_odds = own
    for _ in range(SMOOTHING_ROUNDS):
        sides[rows] = np.tanh(log_odds / 2)
        log_odds = own + NEIGHBOURS * subgraphs.products(graph.ties, rows, sides)
    return log_odds


def _without_lookalikes(
    log_odds: np.ndarray, rows: np.ndarray, shares: np.ndarray, usual_area: float, graph: Graph
) -> np.ndarray:
    """What is detached and has no past can only be a part that was hidden, so it must fit into the missing area.

    Nor are a few specks the object.
    """
    won = np.flatnonzero(log_odds > 0)
    members = rows[won]
    components = subgraphs.components(graph.ties, members)
    areas = np.bincount(components, graph.area[members])
    is_new = np.bincount(components, graph.area[members] * shares[won]) < CARRIED * areas
    if areas.sum() < SPECKS * usual_area:
        log_odds[won] = np.log(FLOW_DOUBT)
    elif not is_new.all():
        too_large = is_new & (areas + areas[~is_new].sum() > usual_area)
        log_odds[won[too_large[components]]] = np.log(FLOW_DOUBT)
    return log_odds
