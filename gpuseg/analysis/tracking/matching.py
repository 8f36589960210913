"""The one-to-one matching of two partitions' regions that shares the most pixels."""

import heapq

import numpy as np

from gpuseg.errors import InputError
from gpuseg.runtime.jit import jit

# On real frames a search ends within a few dozen regions. On a shifted grid of equal cells it would cross them all.
LONGEST_SEARCH = 1024
LAST_ID = np.iinfo(np.int32).max


def summed(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two halves of each distinct key, and its total. They are in order, so ties fall alike on every back end."""
    order = np.argsort(keys)
    distinct = _starts(keys[order])
    keys = keys[order[distinct]]
    totals = np.add.reduceat(counts[order], distinct, dtype=np.int64)
    return (keys >> 32).astype(np.int32), keys.astype(np.int32), totals


def inherit(label: np.ndarray, previous: np.ndarray, overlap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and the previous id that each inherits or 0, from the columns that `summed` gives."""
    if not label.size:
        return label, previous
    candidates, column = np.unique(previous, return_inverse=True)
    rows = _starts(label)
    overlap = np.where((label == 0) | (previous == 0), 0, overlap)
    partner = best_partners(np.append(rows, label.size), column, overlap, candidates.size)
    return label[rows], np.where(partner >= 0, candidates[partner], 0)


def assign_new_ids(ids: np.ndarray, last_id: int, wanted: np.ndarray | bool = True) -> int:
    """Replace each `wanted` 0 by an id after `last_id`, and give the new last."""
    new = np.flatnonzero((ids == 0) & wanted)
    if last_id + len(new) > LAST_ID:
        raise InputError(f"tracking has used all {LAST_ID:,} ids; cut the footage into shorter parts")
    ids[new] = np.arange(last_id + 1, last_id + len(new) + 1)
    return last_id + len(new)


def _starts(ordered: np.ndarray) -> np.ndarray:
    """Where each value first occurs."""
    return np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1]))[: ordered.size])


def best_partners(
    first: np.ndarray, column: np.ndarray, overlap: np.ndarray, columns: int, longest: int = LONGEST_SEARCH
) -> np.ndarray:
    """The column matched to each row of a sparse overlap table, or -1.

    Row r holds the entries `first[r]:first[r + 1]`, and no row is empty. The matching is the best unless a search
    passes `longest` columns.
    """
    # With large rows first, a small row's search stops at once: it cannot pay for what they hold.
    order = np.argsort(-np.maximum.reduceat(overlap, first[:-1]), kind="stable")
    return _augment(order, first, column, overlap, columns, longest)


@jit
def _augment(
    order: np.ndarray, first: np.ndarray, column: np.ndarray, overlap: np.ndarray, columns: int, longest: int
) -> np.ndarray:
    """The Hungarian method: add each row along the alternating path that loses least, found by Dijkstra's search.

    A path ends at a free column, or at a row that goes unmatched. For every entry
    `profit[row] + price[column] >= overlap`, with equality where the two are matched.
    """
    partner = np.full(order.size, -1, np.int64)
    profit = np.zeros(order.size, np.int64)
    owner = np.full(columns, -1, np.int64)
    price = np.zeros(columns, np.int64)
    distance = np.zeros(columns, np.int64)
    reached_from = np.zeros(columns, np.int64)
    search = np.full(columns, -1, np.int64)
    settled = np.empty(longest, np.int64)
    frontier = [(np.int64(0), np.int64(0))]

    for start in order:
        for entry in range(first[start], first[start + 1]):
            profit[start] = max(profit[start], overlap[entry] - price[column[entry]])
        loss = profit[start]
        last_row, last_column = start, -1
        row = start
        so_far = np.int64(0)
        count = 0
        frontier.clear()
        while row >= 0 and count < longest:
            if so_far + profit[row] < loss:
                loss = so_far + profit[row]
                last_row, last_column = row, -1
            for entry in range(first[row], first[row + 1]):
                to = column[entry]
                length = so_far + profit[row] + price[to] - overlap[entry]
                if length >= loss or (search[to] == start and length >= distance[to]):
                    continue
                if owner[to] < 0:
                    loss = length
                    last_row, last_column = row, to
                else:
                    search[to] = start
                    distance[to] = length
                    reached_from[to] = row
                    heapq.heappush(frontier, (length, to))
            row = -1
            while row < 0 and frontier and frontier[0][0] < loss:
                so_far, to = heapq.heappop(frontier)
                if so_far == distance[to]:
                    row = owner[to]
                    settled[count] = to
                    count += 1
        if row >= 0:
            continue  # the search was cut short, and this row stays unmatched

        profit[start] -= loss
        for to in settled[:count]:
            price[to] += loss - distance[to]
            profit[owner[to]] -= loss - distance[to]
        row, to = last_row, last_column
        while True:
            to, partner[row] = partner[row], to
            if partner[row] >= 0:
                owner[partner[row]] = row
            if row == start:
                break
            row = reached_from[to]
    return partner
