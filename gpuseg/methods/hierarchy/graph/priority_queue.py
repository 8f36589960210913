"""A priority queue of numbered items, whose keys can change."""

from typing import NamedTuple

import numpy as np

from gpuseg.runtime.jit import inline, wide

NOWHERE = -1
CHILDREN = 4  # their keys share a cache line, and the heap is half as deep as a binary one


class Heap(NamedTuple):
    """Items in order of (key, tie). The first is `items[0]`, with the key `keys[0]`."""

    keys: np.ndarray  # by place
    items: np.ndarray  # by place
    places: np.ndarray  # by item
    ties: np.ndarray  # by item
    length: np.ndarray  # one element


def new_heap(items: int) -> Heap:
    places = np.full(items, NOWHERE, np.int32)
    return Heap(np.empty(items), np.empty(items, np.int32), places, np.empty(items, np.int64), np.zeros(1, np.int64))


@inline
def put(heap: Heap, item: int, key: float, tie: int) -> None:
    """Add `item`, or move it."""
    place = wide(heap.places[item])
    if place == NOWHERE:
        place = heap.length[0]
        heap.length[0] += 1
    heap.ties[item] = tie
    _settle(heap, place, wide(item), key)


@inline
def discard(heap: Heap, item: int) -> None:
    place = wide(heap.places[item])
    if place != NOWHERE:
        heap.places[item] = NOWHERE
        heap.length[0] -= 1
        last = heap.length[0]
        if place != last:
            _settle(heap, place, wide(heap.items[last]), heap.keys[last])


@inline
def _precedes(heap: Heap, place: int, item: int, key: float) -> bool:
    held = heap.keys[place]
    return held < key or (held == key and heap.ties[heap.items[place]] < heap.ties[item])


@inline
def _place(heap: Heap, place: int, item: int, key: float) -> None:
    heap.keys[place] = key
    heap.items[place] = item
    heap.places[item] = place


@inline
def _settle(heap: Heap, start: int, item: int, key: float) -> None:
    """Fill the hole at `start` with `item`, moving it up or down to where it belongs."""
    place = start
    length = heap.length[0]
    while place > 0:
        parent = (place - 1) // CHILDREN
        if _precedes(heap, parent, item, key):
            break
        _place(heap, place, heap.items[parent], heap.keys[parent])
        place = parent
    while place >= start and CHILDREN * place + 1 < length:
        least = CHILDREN * place + 1
        for child in range(least + 1, min(least + CHILDREN, length)):
            if _precedes(heap, child, heap.items[least], heap.keys[least]):
                least = child
        if not _precedes(heap, least, item, key):
            break
        _place(heap, place, heap.items[least], heap.keys[least])
        place = least
    _place(heap, place, item, key)
