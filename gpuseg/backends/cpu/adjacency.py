"""Which regions touch, and sums along their borders. Also the regions of a label image that came from elsewhere."""

from typing import Any

import numpy as np

from gpuseg.backends.cpu.changes import differences
from gpuseg.runtime import threads
from gpuseg.runtime.jit import flat, inline, jit

NEAR_ROWS = 8
SPREAD = np.uint64(0x2545F4914F6CDD1D)  # unsigned, since the compiler assumes that signed products never wrap


def borders(
    labels: np.ndarray, count: int, cues: np.ndarray, factor: int, faces: tuple[int, int, int] = (1, 1, 1)
) -> np.ndarray:
    """int64 host rows, in any order and perhaps several for a border.

    They hold the lower label · 2³² + the higher, the length, and the sums of the fine and of the coarse strength in
    the grid `cues` at both ends of each edge. An edge along z, y or x counts as often as `faces` says.
    """
    share = count // threads.available(labels.size)
    arguments = flat(labels), labels.shape, cues, factor, faces, 8 << share.bit_length()
    rows = labels.shape[0] * labels.shape[1]
    return np.concatenate(threads.split(lambda *span: _borders(*arguments, *span), rows, labels.size))


def renumber(names: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, int]:
    """Labels 1..N for the distinct unmasked values of the unsigned `names`, in raster order, and N."""
    labels = np.ones(names.shape, np.int32) if mask is None else mask.astype(np.int32)
    return labels, _renumber(flat(names), labels.reshape(-1))


@inline
def _entry(table: np.ndarray, key: np.int64) -> np.uint64:
    """The row of an open hash table that holds `key`, or should. A row is free while its second column is 0."""
    # The first try goes by the key's low half. Labels that are near in the picture then have rows that are near too.
    slot = np.uint64((key & 0xFFFFFFFF) * NEAR_ROWS + (key >> 32 & NEAR_ROWS - 1) & len(table) - 1)
    mixed = np.uint64(key) * SPREAD
    step = np.int64((mixed ^ mixed >> np.uint64(29)) * SPREAD >> np.uint64(32)) | 1  # first tries fill long stretches
    while table[slot, 0] != key and table[slot, 1]:
        slot = np.uint64(np.int64(slot) + step & len(table) - 1)
    return slot


@jit
def _rebuilt(table: np.ndarray, slots: int) -> np.ndarray:
    rebuilt = np.zeros((slots, table.shape[1]), np.int64)
    for old in range(len(table)):
        if table[old, 1]:
            slot = _entry(rebuilt, table[old, 0])
            for column in range(table.shape[1]):
                rebuilt[slot, column] = table[old, column]
    return rebuilt


@jit
def _borders(
    labels: np.ndarray,
    shape: tuple[int, ...],
    cues: np.ndarray,
    factor: int,
    faces: tuple[int, ...],
    slots: int,
    start: int,
    stop: int,
) -> np.ndarray:
    depth, height, width = shape
    table = np.zeros((slots, 4), np.int64)
    used = 0
    columns = np.empty(width, np.uint32)
    found = np.empty(width + 1, np.uint32)
    unlike = np.empty(width + 64, np.uint16)
    for x in range(width):
        columns[x] = x // factor
    for row in range(start, stop):
        z, y = divmod(row, height)
        for dz, dy, dx in ((0, 0, 1), (0, 1, 0), (1, 0, 0)):
            if z + dz == depth or y + dy == height:
                continue
            own, others = labels[row * width :], labels[(row + dz * height + dy) * width + dx :]
            own_cues, other_cues = cues[z // factor, y // factor], cues[(z + dz) // factor, (y + dy) // factor]
            edges = differences(own[: width - dx], others, unlike, found)
            while 2 * (used + edges) > len(table):
                table = _rebuilt(table, 2 * len(table))
            face = faces[2 - dy - 2 * dz]
            used += _add_edges(table, found[:edges], face, own, others, own_cues, other_cues, columns, columns[dx:])

    used = 0
    for slot in range(len(table)):
        for column in range(4):
            table[used, column] = table[slot, column]
        used += table[used, 1] != 0
    return table[:used]


@inline
def _add_edges(
    table: np.ndarray,
    found: np.ndarray,
    face: int,
    labels: np.ndarray,
    others: np.ndarray,
    cues: np.ndarray,
    other_cues: np.ndarray,
    columns: np.ndarray,
    other_columns: np.ndarray,
) -> int:
    added = 0
    for x in found:
        if labels[x] and others[x]:
            key = np.int64(min(labels[x], others[x])) << 32 | max(labels[x], others[x])
            slot = _entry(table, key)
            added += table[slot, 1] == 0
            table[slot, 0] = key
            table[slot, 1] += face
            table[slot, 2] += face * (np.int64(cues[columns[x], 0]) + np.int64(other_cues[other_columns[x], 0]))
            table[slot, 3] += face * (np.int64(cues[columns[x], 2]) + np.int64(other_cues[other_columns[x], 2]))
    return added


@jit
def _renumber(names: np.ndarray, labels: np.ndarray) -> int:
    table = np.zeros((1024, 2), np.int64)
    count = 0
    pixel = np.int64(0)
    while pixel < len(names):
        table = _rebuilt(table, 4 * len(table))
        pixel, count = _number_until_full(table, names, labels, pixel, np.int64(count))
    return count


@inline
def _number_until_full(
    table: np.ndarray, names: np.ndarray, labels: np.ndarray, at: Any, count: Any
) -> tuple[Any, Any]:
    slot = _entry(table, np.int64(names[at]))
    while at < len(names) and 2 * count < len(table):
        if labels[at]:
            name = np.int64(names[at])
            if table[slot, 0] != name or table[slot, 1] == 0:
                slot = _entry(table, name)
            if table[slot, 1] == 0:
                count += 1
                table[slot, 0], table[slot, 1] = name, count
            labels[at] = table[slot, 1]
        at += 1
    return at, count
