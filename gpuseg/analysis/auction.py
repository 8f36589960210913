"""The most pixels that a one-to-one matching of two partitions can share, by Bertsekas's auction.

Rows bid for columns. Overlaps are scaled so that the least raise, 1, summed over all rows, is less than a pixel, which
makes the result exact. Bids alone would creep across plateaus of equal overlaps, so from time to time one search
raises every price as far as it can go, as in push–relabel.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, jit, tight, wide

FREE = -1
BIDS_A_SEARCH = 4  # passes over the table that cost about as much


class Entries(NamedTuple):
    """A sparse table: line i holds the entries `first[i]:first[i + 1]`."""

    first: np.ndarray
    across: np.ndarray  # each entry's column in a table by rows, and its row in one by columns
    worth: np.ndarray


class Market(NamedTuple):
    prices: np.ndarray  # of each column
    owners: np.ndarray  # the row that holds each column
    holdings: np.ndarray  # the entry that each row has won
    bidders: np.ndarray  # the rows that hold nothing and have not given up


def best_shared(rows: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> int:
    """The entries of the overlap table come in order of row, and no row or column is empty."""
    rows, columns, shared = (array.astype(np.int64) for array in (rows, columns, shared))
    height, width = rows[-1] + 1, columns.max() + 1
    worth = shared * (min(height, width) + 1)
    order = np.argsort(columns)
    by_row = Entries(np.append(0, np.cumsum(np.bincount(rows))), columns, worth)
    by_column = Entries(np.append(0, np.cumsum(np.bincount(columns))), rows[order], worth[order])
    market = Market(np.zeros(width, np.int64), np.full(width, FREE), np.full(height, FREE), np.arange(height))
    while waiting := _bid(by_row, market, math.ceil(BIDS_A_SEARCH * len(rows))):
        market = market._replace(bidders=market.bidders[:waiting])
        _raise_prices(by_row, by_column, market)
    return int(shared[market.holdings[market.holdings != FREE]].sum())


@tight
def _bid(table: Entries, market: Market, budget: int) -> int:
    """Hold rounds of bids until they have read `budget` entries, and return how many bidders are left."""
    prices, owners, holdings, bidders = market
    waiting = len(bidders)
    while waiting and budget > 0:
        in_this_round = waiting
        waiting = 0
        for place in range(in_this_round):
            row = bidders[place]
            budget -= table.first[row + 1] - table.first[row]
            chosen, margin = _best_offer(table, prices, row)
            holdings[row] = chosen
            if chosen == FREE:
                continue
            column = table.across[chosen]
            prices[column] += margin
            if owners[column] != FREE:
                holdings[owners[column]] = FREE
                bidders[waiting] = owners[column]
                waiting += 1
            owners[column] = row
    return waiting


@inline
def _best_offer(table: Entries, prices: np.ndarray, row: int) -> tuple[int, int]:
    """The entry by which `row` gains most, or FREE if it gains by none, and how far it would raise that price."""
    chosen = FREE
    best = second = 0
    for entry in range(table.first[row], table.first[row + 1]):
        gain = table.worth[entry] - prices[table.across[entry]]
        chosen = entry if gain > best else chosen
        second = max(second, min(best, gain))
        best = max(best, gain)
    return chosen, best - second + (second > 0)


@jit
def _raise_prices(by_row: Entries, by_column: Entries, market: Market) -> None:
    """Dijkstra's search from the free columns, for each price at which its owner would as soon move or give up."""
    prices, owners, holdings, _ = market
    rises = np.zeros(len(prices), np.int64)
    for column in range(len(prices)):
        if owners[column] != FREE:
            rises[column] = by_row.worth[holdings[owners[column]]] - prices[column]
    # Most columns keep this first rise, so they are sorted once and only the others pay for the queue.
    order = np.argsort(rises)
    place = 0
    done = np.zeros(len(prices), np.bool_)
    frontier = [(wide(0), wide(0))][:0]  # an empty priority queue, whose type Numba can tell
    while place < len(order):
        if frontier and frontier[0][0] <= rises[order[place]] and not done[order[place]]:
            column = heapq.heappop(frontier)[1]
        else:
            column = order[place]
            place = place + 1
        if done[column]:
            continue
        done[column] = True
        prices[column] += rises[column]
        for entry in range(by_column.first[column], by_column.first[column + 1]):
            held = holdings[by_column.across[entry]]
            if held == FREE or done[by_row.across[held]]:
                continue
            own = by_row.across[held]
            rise = by_row.worth[held] - prices[own] - (by_column.worth[entry] - prices[column]) + 1
            if rise < rises[own]:
                rises[own] = rise
                heapq.heappush(frontier, (rise, own))
