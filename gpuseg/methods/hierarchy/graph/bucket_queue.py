"""A bucket queue: numbered items in numbered lists. An item moves from one list to another in constant time."""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline

NONE = -1
HOME, BEFORE, AFTER = range(3)


class Chains(NamedTuple):
    heads: np.ndarray  # by list: one more than its first item, so that unused lists are untouched pages of zeros
    links: np.ndarray  # by item: its list, and its neighbours there


def new_lists(lists: int, items: int) -> Chains:
    return Chains(np.zeros(lists, np.int32), np.full((items, 3), NONE, np.int32))


@inline
def first(lists: Chains, home: int) -> int:
    return lists.heads[home] - 1


@inline
def following(lists: Chains, item: int) -> int:
    return lists.links[item, AFTER]


@inline
def put(lists: Chains, item: int, home: int) -> None:
    """Make `item` the first of the list `home`."""
    discard(lists, item)
    after = first(lists, home)
    lists.links[item, HOME] = home
    lists.links[item, BEFORE] = NONE
    lists.links[item, AFTER] = after
    lists.heads[home] = item + 1
    if after != NONE:
        lists.links[after, BEFORE] = item


@inline
def discard(lists: Chains, item: int) -> None:
    home, before, after = lists.links[item, HOME], lists.links[item, BEFORE], lists.links[item, AFTER]
    if home == NONE:
        return
    lists.links[item, HOME] = NONE
    if before == NONE:
        lists.heads[home] = after + 1
    else:
        lists.links[before, AFTER] = after
    if after != NONE:
        lists.links[after, BEFORE] = before
