"""Re-identify a lost object anywhere in a frame, by its looks alone."""

import numpy as np

from gpuseg.methods.video.follow.masks.appearance import ALIKE, Examples, nearest, sampled
from gpuseg.methods.video.follow.masks.graphs import Graph
from gpuseg.methods.video.follow.masks.objects import MarkedObject

MOST_EXAMPLES = 64  # of a view, for the search through the whole frame
MOST_CENTRES = 128
NEARER = 1.2  # a candidate is this many times nearer to the object than to the background, in squared distance
LEAST_AREA = 0.3  # of the candidates in one place, over the object's usual area
SURE_SHARE = 0.8  # of those candidates, the most alike, from which the mask then grows
MOST_BEYOND = 1.0  # of those in the ring around that place, over those in it; more are a wall of the object's colour
# The squared distance from a view to the candidates, over that to the background, in the median.
MATCH = 0.9
MATCH_BY_COLOUR = 0.4  # in a strange scene without features, where any dark thing may be like any other
FAMILIAR = 25.0  # intensities; a scene is not strange if half of it lies this near to the known background


def recognised(
    known: MarkedObject, graph: Graph, background: list[Examples], to_background: np.ndarray, has_features: bool
) -> np.ndarray | None:
    """The superpixels that are the object, if any are.

    `background` holds examples of what is no object, and `to_background` each superpixel's squared distance
    from them, or 0 if another object has it. The more an object stands out from those, the more it may have changed.
    """
    everything = Examples(graph.vectors, graph.place.astype(np.float32))
    best = None
    least = MATCH if has_features or np.median(to_background) < FAMILIAR**2 else MATCH_BY_COLOUR
    for whole in (view.inside for view in (*known.marked_views, *known.recent_views[:1]) if len(view.inside.vectors)):
        view = sampled(*whole, np.arange(len(whole.vectors)), MOST_EXAMPLES)
        contrasts = nearest(view, background, by_place=False) + 1
        limits = np.minimum(to_background / NEARER, np.median(contrasts))
        likeness = 1 - np.maximum(nearest(everything, [view], by_place=False), ALIKE**2) / (limits + 1e-9)
        members = _densest(graph, likeness, np.abs(whole.offsets).max(axis=0) + 1, LEAST_AREA * known.usual_area)
        if members is None:
            continue
        offsets = graph.place[members] - np.average(graph.place[members], axis=0, weights=graph.area[members])
        found = Examples(graph.vectors[members], offsets.astype(np.float32))
        mismatch = float(np.median(nearest(view, [found]) / contrasts))
        if mismatch < least:
            distances = nearest(found, [whole])
            best = members[distances <= np.quantile(distances, SURE_SHARE)]
            least = mismatch
    return best


def _densest(graph: Graph, likeness: np.ndarray, radii: np.ndarray, least_area: float) -> np.ndarray | None:
    """The candidates, whose `likeness` is above 0, in the box of these `radii` around the place where they crowd."""
    candidates = np.flatnonzero(likeness > 0)
    areas = graph.area[candidates]
    if not len(candidates) or areas.sum() < least_area:
        return None
    places = graph.place[candidates] / radii
    weights = areas * likeness[candidates]
    centres = places[:: -(-len(places) // MOST_CENTRES)]
    apart = sum(np.square(centres[:, axis, None] - places[:, axis]) for axis in range(3))
    pulls = np.maximum(1 - apart, 0) * weights
    centre = np.average(places, axis=0, weights=pulls[pulls.sum(axis=1).argmax()])
    distances = np.abs(places - centre).max(axis=1)
    within = distances <= 1
    beyond = ~within & (distances <= 2)
    if areas[within].sum() < least_area or weights[beyond].sum() > MOST_BEYOND * weights[within].sum():
        return None
    return candidates[within]
