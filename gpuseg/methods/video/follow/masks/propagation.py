"""Carry the marked objects from one frame to the next, forwards or backwards, and let them compete for superpixels."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.video.follow.masks import evidence, graphs, objects, recognition
from gpuseg.methods.video.follow.masks.appearance import Examples, Units, nearest, sampled, units_of
from gpuseg.methods.video.follow.masks.describing import Description
from gpuseg.methods.video.follow.masks.evidence import Odds
from gpuseg.methods.video.follow.masks.graphs import Graph
from gpuseg.methods.video.follow.masks.objects import Background, MarkedObject

BACKGROUND_EXAMPLES = 1000  # of each marked frame that is remembered
BACKGROUND_VIEWS = 2
CERTAIN = 12.0  # log odds


class Belief(NamedTuple):
    """What one pass through the clip makes of a frame."""

    labels: list[int]  # of the objects in sight
    odds: list[Odds]  # for each of them
    background: int  # the label of everything else
    in_shot: bool  # whether no scene cut lies between the frame and the marked one that the pass set out from


class Tracker(NamedTuple):
    """A pass through the clip, as it stands after a frame."""

    frame: Description
    objects: list[MarkedObject]
    background: Background
    in_shot: bool
    units: Units | None  # None until a marked frame has shown an object

    def knowing(self, other: "Tracker") -> "Tracker":
        """With the views of its objects in the marked frame at which the `other` stands."""
        views = {it.label: it.marked_views[-1:] for it in other.objects if it.area}
        known = [it._replace(marked_views=it.marked_views + views.get(it.label, ())) for it in self.objects]
        return self._replace(objects=known)


def started(frame: Description, marked: np.ndarray, before: Tracker | None) -> Tracker:
    """At a marked frame. Of the tracker `before`, only what the user marked is kept."""
    if not marked.any() and (before is None or before.units is None):
        return Tracker(frame, [], Background(0, [], [], 0), True, None)
    units = before.units if before and before.units else units_of(frame)
    graph = graphs.graph_of(frame, units)
    labels, ranks = np.unique(marked, return_inverse=True)
    background = 0
    if len(labels) > 1 and labels[0] != 0:  # the background was marked too
        largest = int(labels[np.bincount(ranks, frame.area).argmax()])
        background = before.background.label if before and before.background.label in labels else largest

    known = {it.label: it._replace(recent_views=()).out_of_sight() for it in (before.objects if before else [])}
    for label in labels.tolist():
        if label != background:
            views = known[label].marked_views if label in known else ()
            known[label] = objects.marked(label, views, graph, np.flatnonzero(marked == label))
    known.pop(background, None)
    unmarked = sampled(graph.vectors, graph.place, np.flatnonzero(marked == background), BACKGROUND_EXAMPLES)
    marked_views = [*(before.background.marked if before else []), unmarked][-BACKGROUND_VIEWS:]
    objects_in_order = [known[label] for label in sorted(known)]
    return Tracker(frame, objects_in_order, Background(background, marked_views, [], 0), True, units)


def advanced(tracker: Tracker, frame: Description, backwards: bool = False) -> tuple[Tracker, Belief]:
    """One frame on."""
    frame = frame.as_if(tracker.frame.fineness)
    is_cut = tracker.frame.starts_shot if backwards else frame.starts_shot
    in_shot = tracker.in_shot and not is_cut
    if tracker.units is None:
        return tracker._replace(frame=frame, in_shot=in_shot), Belief([], [], 0, in_shot)
    graph = graphs.graph_of(frame, tracker.units)
    if is_cut:
        known = [it.out_of_sight() for it in tracker.objects]
        odds = [Odds(it.rows, np.zeros(0)) for it in known]
    else:
        known, odds = _by_flow(tracker, tracker.units, frame, graph, backwards)
    _seek_the_hidden(known, odds, graph, tracker.background, tracker.units.feature_gain > 0)

    winners = _winners(odds, len(frame.area))
    known = [
        objects.updated(it, graph, own.rows, chances, own.rows[winners[own.rows] == index])
        for index, (it, own, chances) in enumerate(zip(known, odds, _probabilities(odds, len(winners)), strict=True))
    ]
    seen = [index for index, it in enumerate(known) if it.area]
    background = tracker.background
    if not any(it.is_mostly_hidden for it in known):  # or it might learn the looks of an object that was missed
        background = background.after(graph, np.flatnonzero(winners < 0))
    rest = background.label if in_shot or seen else 0
    belief = Belief([known[index].label for index in seen], [odds[index] for index in seen], rest, in_shot)
    return tracker._replace(frame=frame, objects=known, background=background, in_shot=in_shot), belief


def _by_flow(
    tracker: Tracker, units: Units, frame: Description, graph: Graph, backwards: bool
) -> tuple[list[MarkedObject], list[Odds]]:
    widths = np.full(len(tracker.frame.area), np.inf)
    for it in tracker.objects:
        widths[it.rows[it.probabilities > 0.5]] = it.width
    transition = graphs.transition(frame, tracker.frame, backwards, widths, units)
    known = []
    odds = []
    for it in tracker.objects:
        moved, shares = evidence.carried(it, graph, transition)
        known.append(moved)
        odds.append(evidence.odds_for(moved, graph, shares, transition, tracker.background))
    return known, odds


def _seek_the_hidden(
    known: list[MarkedObject], odds: list[Odds], graph: Graph, background: Background, has_features: bool
) -> None:
    """Replace the entries of the objects that are recognised, among those that are or were just now mostly hidden."""
    winners = _winners(odds, len(graph.area))
    areas = np.bincount(winners + 1, graph.area, len(known) + 1)[1:]
    lost = [index for index, it in enumerate(known) if it._replace(area=areas[index]).is_mostly_hidden]
    sought = sorted({*lost, *(index for index, it in enumerate(known) if it.is_mostly_hidden)})
    if not (sought and len(winners)):
        return
    examples = background.marked + background.recent
    to_background = nearest(Examples(graph.vectors, graph.place.astype(np.float32)), examples, by_place=False)
    to_background[(winners >= 0) & ~np.isin(winners, sought)] = 0
    for index in sought:
        members = recognition.recognised(known[index], graph, examples, to_background, has_features)
        if members is not None and (index in lost or index in winners[members]):
            to_background[members] = 0
            shares = np.zeros(len(graph.area))
            shares[members] = 1
            known[index] = objects.found_again(known[index], graph, members)
            odds[index] = evidence.odds_for(known[index], graph, shares, None, background)


def _winners(odds: list[Odds], count: int) -> np.ndarray:
    """For each superpixel, the index of the object with the best odds, or -1 if none has better than even."""
    winners = np.full(count, -1)
    best = np.zeros(count)
    for index, (rows, log_odds) in enumerate(odds):
        better = log_odds > best[rows]
        winners[rows[better]] = index
        best[rows[better]] = log_odds[better]
    return winners


def _probabilities(odds: list[Odds], count: int) -> list[np.ndarray]:
    plain = [np.exp(np.minimum(it.log_odds, 4 * CERTAIN)) for it in odds]
    totals = np.ones(count)
    for it, own in zip(odds, plain, strict=True):
        totals[it.rows] += own
    return [own / totals[it.rows] for it, own in zip(odds, plain, strict=True)]


def blended(forward: Belief, backward: Belief, progress: float, count: int) -> Belief:
    """Of a frame that lies `progress` of the way from one marked frame to the next.

    The nearer counts more. A pass has no say about an object that it has lost, nor beyond a scene cut.
    """
    if forward.in_shot != backward.in_shot:
        return forward if forward.in_shot else backward
    earlier, later = (dict(zip(it.labels, it.odds, strict=True)) for it in (forward, backward))
    odds = earlier | later
    for label in earlier.keys() & later.keys():
        both = np.full((2, count), -CERTAIN)
        for log_odds, own in zip(both, (earlier[label], later[label]), strict=True):
            log_odds[own.rows] = own.log_odds.clip(-CERTAIN, CERTAIN)
        mean = (1 - progress) * both[0] + progress * both[1]
        odds[label] = Odds(np.flatnonzero(mean > 0), mean[mean > 0])
    nearer = forward if progress <= 0.5 else backward
    return Belief(list(odds), list(odds.values()), nearer.background, forward.in_shot)


def labels_of(belief: Belief, count: int) -> np.ndarray:
    """By superpixel."""
    return np.array([*belief.labels, belief.background], np.int32)[_winners(belief.odds, count)]
