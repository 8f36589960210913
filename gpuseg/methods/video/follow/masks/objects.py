"""The bounded memory of each marked object and of the background: a few views, and where the object was last."""

from typing import NamedTuple

import numpy as np

from gpuseg.methods.video.follow.masks import subgraphs
from gpuseg.methods.video.follow.masks.appearance import Examples, sampled
from gpuseg.methods.video.follow.masks.graphs import Graph

MARKED_VIEWS = 3  # the first, and the latest
RECENT_VIEWS = 4
VIEW_EVERY = 3  # frames
MOST_INSIDE, MOST_AROUND = 300, 600  # examples in a view
MARGIN = 5.0  # superpixels' widths around an object's bounding box, in which it is sought and its surroundings are seen
SLIVER = 0.25  # of a superpixel; what an outline cuts off is no example if it is smaller
SURE = 0.6  # the probability, either way, from which a superpixel is an example
MOSTLY_HIDDEN = 0.25  # of the usual area
SHRINKING = 0.97  # the usual area may fall by this factor in a frame
LONGEST_UNSEEN = 25  # frames for which an object that is not in sight is expected to keep its velocity


class View(NamedTuple):
    """An object in one frame."""

    inside: Examples
    around: Examples


class Background(NamedTuple):
    """What belongs to no object, with examples from all over some frames."""

    label: int
    marked: list[Examples]
    recent: list[Examples]
    age: int  # frames since the latest of those

    def after(self, graph: Graph, rows: np.ndarray) -> "Background":
        """After a frame in which it had these superpixels."""
        if self.age + 1 < VIEW_EVERY:
            return self._replace(age=self.age + 1)
        return self._replace(recent=[sampled(graph.vectors, graph.place, rows, MOST_AROUND)], age=0)


class MarkedObject(NamedTuple):
    label: int
    marked_views: tuple[View, ...]
    recent_views: tuple[View, ...] = ()
    rows: np.ndarray = np.zeros(0, np.int64)  # the superpixels of the last frame that may belong to it,
    probabilities: np.ndarray = np.zeros(0)  # and the chance that each does
    centre: np.ndarray | None = None  # None if there is no telling where it is
    box: np.ndarray = np.zeros((2, 3))  # the corners, from the centre
    velocity: np.ndarray = np.zeros(3)
    area: float = 0.0  # in sight
    usual_area: float = 0.0
    unseen: int = 0  # frames
    view_age: int = 0  # frames since a view was last kept

    @property
    def is_mostly_hidden(self) -> bool:
        return self.area < MOSTLY_HIDDEN * self.usual_area

    @property
    def width(self) -> float:
        """Along its longest axis, in superpixels."""
        return float((self.box[1] - self.box[0]).max()) + 1

    def out_of_sight(self) -> "MarkedObject":
        """With nothing left but its views and its size, as after a scene cut."""
        return MarkedObject(self.label, self.marked_views, self.recent_views, usual_area=self.usual_area)

    def nearby(self, graph: Graph, margin: float = MARGIN) -> np.ndarray:
        """The superpixels in and around its box."""
        if self.centre is None:
            return np.zeros(0, np.int64)
        low, high = self.centre + self.box
        return subgraphs.in_box(graph.place, low - margin, high + margin)

    def placed_on(self, graph: Graph, members: np.ndarray) -> "MarkedObject":
        places = graph.place[members]
        centre = np.average(places, axis=0, weights=graph.area[members])
        box = np.stack([places.min(axis=0), places.max(axis=0)]) - centre
        return self._replace(centre=centre, box=box, area=float(graph.area[members].sum()), unseen=0)


def marked(label: int, views: tuple[View, ...], graph: Graph, members: np.ndarray) -> MarkedObject:
    """An object as a marked frame shows it, with `views` from earlier marks. What was only inferred is forgotten."""
    found = MarkedObject(label, (), rows=members, probabilities=np.ones(len(members))).placed_on(graph, members)
    views = (*views[:1], *(*views[1:], _view(found, graph))[1 - MARKED_VIEWS :])
    return found._replace(marked_views=views, usual_area=found.area)


def found_again(known: MarkedObject, graph: Graph, members: np.ndarray) -> MarkedObject:
    """An object that has been recognised. Its surroundings are new, so it needs a view of them at once."""
    known = known.placed_on(graph, members)
    rows = known.nearby(graph, margin=0.5)  # what was not recognised in its box is an example of neither
    return _with_recent_view(known._replace(rows=rows, probabilities=np.where(np.isin(rows, members), 1, 0.5)), graph)


def updated(
    known: MarkedObject, graph: Graph, rows: np.ndarray, probabilities: np.ndarray, members: np.ndarray
) -> MarkedObject:
    """After a frame in which these `rows` had these chances, and it won the `members`."""
    if not len(members) and known.unseen >= LONGEST_UNSEEN:
        return known.out_of_sight()
    known = known._replace(rows=rows, probabilities=probabilities, view_age=known.view_age + 1)
    if not len(members):
        return known._replace(area=0.0, unseen=known.unseen + 1)
    known = known.placed_on(graph, members)
    known = known._replace(usual_area=max(known.area, SHRINKING * known.usual_area))
    if known.view_age < VIEW_EVERY or known.is_mostly_hidden:
        return known
    return _with_recent_view(known, graph)


def _with_recent_view(known: MarkedObject, graph: Graph) -> MarkedObject:
    return known._replace(recent_views=(*known.recent_views, _view(known, graph))[-RECENT_VIEWS:], view_age=0)


def _view(known: MarkedObject, graph: Graph) -> View:
    def examples(rows: np.ndarray, most: int) -> Examples:
        whole = rows[graph.area[rows] >= SLIVER]
        return sampled(graph.vectors, offsets, whole if len(whole) else rows, most)

    offsets = graph.place - known.centre
    around = np.setdiff1d(known.nearby(graph), known.rows[known.probabilities > 1 - SURE], assume_unique=True)
    return View(examples(known.rows[known.probabilities > SURE], MOST_INSIDE), examples(around, MOST_AROUND))
