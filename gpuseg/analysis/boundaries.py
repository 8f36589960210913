"""The boundary pixels of a label image, thinned and matched one to one as in the Berkeley benchmark."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import spatial

from gpuseg.runtime.jit import inline, tight

FREE = -1
UNREACHABLE = 1 << 30
STAGES = 1 / 8, 1 / 4, 1 / 2, 1  # shares of the tolerance
NEIGHBOURS = (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)  # anticlockwise from the east


def boundary_map(labels: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
    """Lines one pixel thick. They start as the pixels whose 2×2 square, to the right and below, holds a border."""
    across, down = labels[:, 1:] != labels[:, :-1], labels[1:] != labels[:-1]
    if keep is not None:
        across &= keep[:, 1:] & keep[:, :-1]
        down &= keep[1:] & keep[:-1]
    marked = np.zeros(labels.shape, bool)
    marked[:, :-1] |= across
    marked[:-1, :-1] |= across[1:]
    marked[:-1] |= down
    marked[:-1, :-1] |= down[:, 1:]
    return thinned(marked)


def thinned(marked: np.ndarray) -> np.ndarray:
    """Guo and Hall's thinning, which peels pixels off two opposite sides in turn until none can go."""
    padded = np.pad(marked, 1)
    pixels, steps = padded.ravel(), np.array([dy * padded.shape[1] + dx for dy, dx in NEIGHBOURS])
    # A pixel's fate can only change when a neighbour goes, so each side keeps a list of those to look at again.
    pending = [[np.flatnonzero(pixels)] for _side in range(2)]
    side = 0
    while pending[side]:
        places = np.concatenate(pending[side])
        places = places[pixels[places]]
        patterns = sum(pixels[places + step].view(np.uint8) << bit for bit, step in enumerate(steps))
        peeled = np.unique(places[_removable()[side, patterns]])
        pixels[peeled] = False
        pending[side] = []
        if len(peeled):
            around = (peeled[:, None] + steps).ravel()
            around = around[pixels[around]]
            for waiting in pending:
                waiting.append(around)
        side = 1 - side
    return padded[1:-1, 1:-1]


@cache
def _removable() -> np.ndarray:
    """For each side, and each pattern of NEIGHBOURS as bits, whether the pixel is peeled off."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = x[::2], x[1::2], np.roll(x[::2], -1, axis=0)
    keeps_connected = (~sides & (corners | next_sides)).sum(0) == 1
    around = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    simple = keeps_connected & (around >= 2) & (around <= 3)  # neither the end of a line nor nearly enclosed
    return np.array([simple & ~((x[k + 1] | x[k + 2] | ~x[k - 1]) & x[k]) for k in (0, 4)])


class Pixels(NamedTuple):
    """The pixels of a boundary map in raster order, arranged to find those near a place."""

    rows: np.ndarray
    columns: np.ndarray
    before: np.ndarray  # (H, W + 1): how many of them come before each place
    partners: np.ndarray  # each one's match in the other map, or FREE

    @classmethod
    def of(cls, boundary: np.ndarray) -> "Pixels":
        rows, columns = np.divmod(np.flatnonzero(boundary), boundary.shape[1])
        before = np.cumsum(np.pad(boundary, ((0, 0), (1, 0))), dtype=np.int32).reshape(len(boundary), -1)
        return cls(rows, columns, before, np.full(len(rows), FREE))


def matched(drawn_map: np.ndarray, true_map: np.ndarray, tolerance: float) -> np.ndarray:
    """For each drawn pixel in raster order, whether it gets a true pixel within `tolerance` to itself.

    As many as possible do, by push–relabel. Drawn pixels enter in STAGES, the nearest to a true one first, and one
    that has a partner always keeps one.
    """
    drawn, true = Pixels.of(drawn_map), Pixels.of(true_map)
    tolerance = min(tolerance, math.hypot(*drawn_map.shape))
    half_widths = np.sqrt(tolerance**2 - np.arange(int(tolerance) + 1) ** 2).astype(np.int64)  # of the disc's rows
    index = spatial.KDTree(np.column_stack(true[:2]))
    distances = index.query(np.column_stack(drawn[:2]), distance_upper_bound=tolerance + 1)[0]
    for share in STAGES:
        waiting = np.flatnonzero(true.partners == FREE)
        while len(waiting) and (free := (distances <= share * tolerance) & (drawn.partners == FREE)).any():
            hops = np.where(free, 0, UNREACHABLE)
            _count_hops(drawn, true, half_widths, hops, np.empty_like(hops))
            waiting = waiting[: _push(drawn, true, half_widths, hops, waiting, len(hops))]
    return drawn.partners != FREE


@inline
def _in_reach(pixels: Pixels, y: int, x: int, rise: int, half_widths: np.ndarray) -> tuple[int, int]:
    """The range of those in the row `rise` below y that lie within the tolerance of (y, x)."""
    height, places = pixels.before.shape
    if not 0 <= y + rise < height:
        return 0, 0
    half_width = half_widths[abs(rise)]
    first, stop = max(x - half_width, 0), min(x + half_width + 1, places - 1)
    return pixels.before[y + rise, first], pixels.before[y + rise, stop]


@tight
def _count_hops(drawn: Pixels, true: Pixels, half_widths: np.ndarray, hops: np.ndarray, queue: np.ndarray) -> None:
    """For each matched drawn pixel, how many true ones must move on to free it. It starts from those with 0 hops."""
    head = tail = 0
    for pixel in range(len(hops)):
        if hops[pixel] == 0:
            queue[tail] = pixel
            tail += 1
    while head < tail:
        pixel = queue[head]
        head += 1
        for rise in range(1 - len(half_widths), len(half_widths)):
            first, stop = _in_reach(true, drawn.rows[pixel], drawn.columns[pixel], rise, half_widths)
            for partner in true.partners[first:stop]:
                if partner != FREE and hops[partner] == UNREACHABLE:
                    hops[partner], queue[tail] = hops[pixel] + 1, partner
                    tail += 1


@tight
def _push(
    drawn: Pixels, true: Pixels, half_widths: np.ndarray, hops: np.ndarray, waiting: np.ndarray, budget: int
) -> int:
    """Each `waiting` true pixel takes the drawn one of fewest hops, and the nearest of those, whose partner then waits.

    It stops after about `budget` moves, as the hops grow stale, and returns how many still wait.
    """
    count = len(waiting)
    while count and budget > 0:
        turns, count = count, 0
        budget -= turns
        for pixel in waiting[:turns]:
            y, x = true.rows[pixel], true.columns[pixel]
            chosen, fewest, next_fewest, nearest = FREE, UNREACHABLE, UNREACHABLE, 0
            for step in range(2 * len(half_widths) - 1):
                rise = (step + 1) // 2 if step % 2 else -step // 2
                if fewest == 0 and nearest <= rise * rise:
                    next_fewest = 0  # for all that is known of the farther rows
                    break
                first, stop = _in_reach(drawn, y, x, rise, half_widths)
                for other in range(first, stop):
                    next_fewest = min(next_fewest, max(fewest, hops[other]))
                    distance = rise * rise + (drawn.columns[other] - x) ** 2
                    if hops[other] < fewest or (hops[other] == fewest and distance < nearest):
                        chosen, fewest, nearest = other, hops[other], distance
            if chosen == FREE:
                continue
            displaced = drawn.partners[chosen]
            drawn.partners[chosen], true.partners[pixel] = pixel, chosen
            hops[chosen] = min(next_fewest + 1, UNREACHABLE)
            if displaced != FREE:
                true.partners[displaced], waiting[count] = FREE, displaced
                count += 1
    return count
