"""Write what is left to merge in a slab to scratch files, and read it back.

There are three files: the lists of edges and pieces, in one *bucket* for each weight; the packed arrays of each pixel's
node and edges; and the atoms along the slab's seams.
"""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.runtime.jit import tight
from gpuseg.sequential.contraction import SECOND_END, WEIGHTS, Contraction, Halo, Lists, Maps, own_pixels
from gpuseg.sequential.packing import Packed, pack, packed_view

NO_ATOM = 0xFFFFFFFF  # in a seam's row, at a masked pixel
AT_SEAM, NEVER = WEIGHTS, WEIGHTS + 1  # the buckets of atoms that are admitted before the walk, and of ghosts
BLOCK_WORDS = 1 << 26  # compressed at once
STRIDES = 0, 1, 1, 2, 1, 1, 0  # each array of a bucket is stored as differences over this distance, or as it is


class Bucket(NamedTuple):
    """What a slab holds for one weight. The atoms are those that no earlier weight names."""

    atom_totals: np.ndarray  # uint64, flat rows
    atoms: np.ndarray
    edge_ids: np.ndarray
    edge_atoms: np.ndarray
    piece_ids: np.ndarray
    piece_atoms: np.ndarray
    piece_totals: np.ndarray  # uint16, flat rows

    def lists(self, weight: int) -> Lists:
        starts = np.zeros((2, WEIGHTS + 1), np.int64)
        starts[:, weight + 1] = len(self.edge_ids), len(self.piece_ids)
        return Lists(starts, *self[2:])


TYPES = np.uint64, np.uint32, np.uint32, np.uint32, np.uint32, np.uint32, np.uint16


class Spilled(NamedTuple):
    """Where a slab's scratch files are, and what they hold."""

    stem: Path
    shape: tuple[int, ...]  # with the halos
    halo: Halo
    atoms: int  # with the ghosts
    nodes: int  # with two rows of ghosts, which come last
    pieces: int
    offsets: np.ndarray  # where each bucket starts in the lists' file, and the end
    words: np.ndarray  # by bucket, the length of each of its arrays, in 32-bit words

    @property
    def own(self) -> range:
        return own_pixels(self.shape, self.halo)

    @property
    def row(self) -> int:
        """In pixels."""
        return self.shape[2] * (self.shape[1] if self.shape[0] > 1 else 1)

    def has(self, bucket: int) -> bool:
        return bool(self.offsets[bucket] < self.offsets[bucket + 1])

    def bucket(self, bucket: int) -> Bucket:
        import imagecodecs

        ends = self.words[bucket].cumsum().tolist()
        words = np.empty(ends[-1], np.uint32)
        with self.stem.with_suffix(".lists").open("rb") as file:
            file.seek(self.offsets[bucket])
            for start in range(0, len(words), BLOCK_WORDS):
                block = file.read(int.from_bytes(file.read(4), "little"))
                imagecodecs.blosc_decode(block, numthreads=1, out=words[start : start + BLOCK_WORDS].data.cast("B"))
        _accumulate(words, self.words[bucket])
        return Bucket._make(words[a:b].view(dtype) for a, b, dtype in zip([0, *ends], ends, TYPES, strict=False))

    def seams(self) -> np.ndarray:
        """The atoms in four rows: the halo before, the slab's first and last, and the halo after."""
        return np.fromfile(self.stem.with_suffix(".seams"), np.uint32).reshape(4, -1)

    def packed(self) -> Packed:
        """The file's pages leave the process when the result does."""
        with self.stem.with_suffix(".maps").open("rb") as file:
            words = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint32)
        return packed_view(words, self.shape)

    def discard_lists(self) -> None:
        for suffix in (".lists", ".seams"):
            self.stem.with_suffix(suffix).unlink()


def new_stem(folder: Path) -> Path:
    """Each attempt at a slab has its own files, since a worker that is taken for dead may still be writing."""
    if not folder.is_dir():
        raise InputError(f"a worker does not see the scratch folder {folder}; choose one that every machine shares")
    return folder / os.urandom(8).hex()


def spill(contraction: Contraction, maps: Maps, shape: tuple[int, ...], halo: Halo, folder: Path) -> Spilled:
    import imagecodecs

    stem = new_stem(folder)
    row = contraction.steps[-1]
    own = own_pixels(shape, halo)
    seams = np.full((4, row), NO_ATOM, np.uint32)
    node_atoms = np.concatenate([maps.node_atoms, np.zeros(2 * row, np.uint32)])
    for side, (ghosts, neighbours) in enumerate(((own.start - row, own.start), (own.stop, own.stop - row))):
        if not halo[side]:
            continue
        for atoms, start in ((seams[3 * side], ghosts), (seams[1 + side], neighbours)):
            nodes = maps.nodes[start : start + row]
            atoms[nodes >= 0] = maps.node_atoms[nodes[nodes >= 0]]
        # The ghosts take node numbers that the neighbouring slabs can work out.
        numbers = len(maps.node_atoms) + side * row + np.arange(row)
        node_atoms[numbers] = seams[3 * side]
        np.copyto(maps.nodes[ghosts : ghosts + row], numbers, "unsafe", where=seams[3 * side] != NO_ATOM)
    stem.with_suffix(".seams").write_bytes(seams.data)
    stem.with_suffix(".maps").write_bytes(pack(maps._replace(node_atoms=node_atoms), shape).data)

    sizes = np.zeros(AT_SEAM + 2, np.int64)
    lengths = np.zeros((AT_SEAM + 1, len(TYPES)), np.int64)
    with stem.with_suffix(".lists").open("wb") as file:
        for number, bucket in _buckets(contraction, seams, own.start * len(contraction.steps)):
            parts = [np.append(part, np.uint16(0)) if part.nbytes % 4 else part for part in bucket]
            lengths[number] = [part.nbytes // 4 for part in parts]
            words: Any = np.concatenate([part.view(np.uint32) for part in parts])
            _differentiate(words, lengths[number])
            for start in range(0, len(words), BLOCK_WORDS):
                block = imagecodecs.blosc_encode(words[start : start + BLOCK_WORDS], 5, compressor="lz4", numthreads=1)
                sizes[number + 1] += file.write(len(block).to_bytes(4, "little")) + file.write(block)
    pieces = len(contraction.lists.piece_ids)
    return Spilled(stem, shape, halo, len(contraction.cores), len(node_atoms), pieces, sizes.cumsum(), lengths)


def _buckets(contraction: Contraction, seams: np.ndarray, first_edge: int) -> Iterator[tuple[int, Bucket]]:
    """For each weight in use, and then for the seams. The edges before `first_edge` belong to the slab before."""
    lists = contraction.lists
    cores = contraction.cores
    buckets = np.full(len(cores), WEIGHTS - 1, np.uint16)  # an atom that nothing names may come last
    _first_weights(lists, buckets)
    for atoms, bucket in ((seams[1:3], AT_SEAM), (seams[::3], NEVER)):
        buckets[atoms[atoms != NO_ATOM]] = bucket
    order = buckets.argsort(kind="stable").astype(np.uint32)
    admitted = [0, *np.bincount(buckets, minlength=NEVER).cumsum().tolist()]
    edges, pieces = lists.starts[:, [*range(WEIGHTS + 1), WEIGHTS]].tolist()
    width = cores.shape[1]
    for bucket in np.flatnonzero(np.diff([admitted[: AT_SEAM + 2], edges, pieces]).any(0)).tolist():
        atoms = order[admitted[bucket] : admitted[bucket + 1]]
        edge, last_edge = edges[bucket : bucket + 2]
        edge += int(lists.edge_ids[edge:last_edge].searchsorted(np.uint32(first_edge)))
        piece, last_piece = pieces[bucket : bucket + 2]
        yield (
            bucket,
            Bucket(
                cores.take(atoms, axis=0).astype(np.uint64).ravel(),
                atoms,
                lists.edge_ids[edge:last_edge],
                lists.edge_atoms[2 * edge : 2 * last_edge],
                lists.piece_ids[piece:last_piece],
                lists.piece_atoms[piece:last_piece],
                lists.piece_totals[piece * width : last_piece * width],
            ),
        )


@tight
def _first_weights(lists: Lists, weights: np.ndarray) -> None:
    for weight in range(WEIGHTS - 1, -1, -1):
        for end in range(2 * lists.starts[0, weight], 2 * lists.starts[0, weight + 1]):
            weights[lists.edge_atoms[np.uint64(end)]] = weight
        for piece in range(lists.starts[1, weight], lists.starts[1, weight + 1]):
            weights[np.uint32(lists.piece_atoms[np.uint64(piece)] & (SECOND_END - 1))] = weight


@tight
def _differentiate(words: np.ndarray, lengths: np.ndarray) -> None:
    """A difference's sign goes to its lowest bit, so that small ones of either sign have zeros in their high bytes."""
    start = 0
    for kind, stride in enumerate(STRIDES):
        part = words[start : start + lengths[kind]]
        for i in range(len(part) - 1 if stride else 0, stride - 1 if stride else 0, -1):
            difference = np.int32(part[np.uint64(i)] - part[np.uint64(i - stride)])
            part[np.uint64(i)] = difference << 1 ^ difference >> 31
        start += lengths[kind]


@tight
def _accumulate(words: np.ndarray, lengths: np.ndarray) -> None:
    """Undo `_differentiate`."""
    start = 0
    for kind, stride in enumerate(STRIDES):
        part = words[start : start + lengths[kind]]
        for first in range(min(stride, len(part))):
            total = np.int64(part[first])
            for i in range(first + stride, len(part), stride):
                code = np.int64(part[np.uint64(i)])
                total += code >> 1 ^ -(code & 1)
                part[np.uint64(i)] = total
        start += lengths[kind]
