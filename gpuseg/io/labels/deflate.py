"""Compress `int32` labels to an ordinary zlib stream (RFC 1950 and 1951), straight from their runs.

A run is a few literal bytes, and then copies of the four bytes before. The time goes with the runs, not the pixels.
"""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from gpuseg.data.flat_runs import SHORTEST_MEAN_RUN, FlatRuns, find_runs
from gpuseg.runtime.jit import inline, inner, jit, tight, wide

SHORTEST_MEAN_STRIPE = 96  # pixels, where the first two rows are equal
FEWEST_PIXELS = 1 << 15  # fewer repay neither the table of codes nor compiling
MOST_PIXELS = 1 << 24  # up to here, the sums of the checksum fit in 64 bits

_LONGEST_COPY = 258  # bytes
_SHORTEST_COPY = 3
_END_OF_BLOCK = 256
_ADLER_MODULUS = 65521


def compress(pixels: np.ndarray) -> bytes:
    """Contiguous rows of samples of any type."""
    if pixels.dtype == np.dtype("<i4") and FEWEST_PIXELS <= pixels.size <= MOST_PIXELS:
        most = pixels.size // SHORTEST_MEAN_RUN
        if len((runs := find_runs(pixels, most)).label) <= most:
            return _from_runs(runs, pixels.shape[-1], [0, pixels.size])[0] or _from_pixels(pixels)
    return _from_pixels(pixels)


def compress_strips(runs: FlatRuns, width: int, rows: int) -> list[bytes]:
    """The same bytes as `compress` gives for each strip of so many rows."""
    size = int(runs.start[-1])
    cuts = [*range(0, size, rows * width), size]
    streams = _from_runs(runs, width, cuts) if size >= FEWEST_PIXELS else [b""] * (len(cuts) - 1)
    return [
        stream or _from_pixels(runs.between(*span).pixels())
        for stream, span in zip(streams, pairwise(cuts), strict=True)
    ]


def _from_pixels(pixels: np.ndarray) -> bytes:
    from imagecodecs import zlibng_encode  # many times faster on labels than the zlib that tifffile would choose

    return bytes(zlibng_encode(pixels.data, level=2))


def _from_runs(runs: FlatRuns, width: int, cuts: list[int]) -> list[bytes]:
    """The stream of the pixels between each two `cuts`. It is empty where zlib would do better."""
    words, spans = _encode_strips(*runs, width, np.array(cuts), _HEADER, _LITERALS, _COPIES)
    streams = words.data.cast("B")
    return [bytes(streams[first:end]) for first, end in spans.tolist()]


class _Bits(NamedTuple):
    """A piece of the stream, whose lowest bit comes first."""

    value: int
    length: int


def _joined(*pieces: _Bits) -> _Bits:
    value = length = 0
    for piece in pieces:
        value |= piece.value << length
        length += piece.length
    return _Bits(value, length)


def _huffman_codes(lengths: dict[int, int]) -> dict[int, _Bits]:
    """Deflate's canonical code of each symbol, given its length in bits."""
    codes = {}
    used = 0  # of the 2 ** 15 codes of the greatest length
    for symbol in sorted(lengths, key=lambda symbol: (lengths[symbol], symbol)):
        codes[symbol] = _Bits(int(f"{used:015b}"[::-1], 2), lengths[symbol])
        used += 1 << 15 - lengths[symbol]
    return codes


# One table of codes serves all labels. Symbols up to 255 are literal bytes, and those from 257 the lengths of copies.
# The longest copy and the distance of four bytes each get the single bit 0, so most of a long run is a string of zeros.
_SYMBOL_BITS = [*[10] * 256, *[7] * 26, *[6] * 3, 1]
_DISTANCE_BITS = [0, 0, 0, 1, 1]  # the last is never used, but a code must be complete
_CODES = _huffman_codes(dict(enumerate(_SYMBOL_BITS)))


def _copy(length: int) -> _Bits:
    """Of so many bytes, from four bytes back."""
    if length > _LONGEST_COPY:
        return _joined(_copy(_SHORTEST_COPY), _copy(length - _SHORTEST_COPY))
    if length < _SHORTEST_COPY:
        return _Bits(0, 0)
    excess = length - _SHORTEST_COPY
    extra_bits = max(excess.bit_length() - 3, 0)
    symbol = 257 + 4 * extra_bits + (excess >> extra_bits)
    stated = (
        [_CODES[285]] if length == _LONGEST_COPY else [_CODES[symbol], _Bits(excess % (1 << extra_bits), extra_bits)]
    )
    return _joined(*stated, _Bits(0, 1))


def _header() -> list[_Bits]:
    """zlib's two bytes, and the start of one last block that states its own codes."""
    repeat = 16  # the symbol that repeats a code's length three to six times
    length_bits = {repeat: 1, 0: 3, 1: 3, 6: 3, 7: 4, 10: 4}
    length_codes = _huffman_codes(length_bits)
    order = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1]
    pieces = [_Bits(0x0178, 16), _Bits(1, 1), _Bits(2, 2)]
    pieces += [_Bits(len(_SYMBOL_BITS) - 257, 5), _Bits(len(_DISTANCE_BITS) - 1, 5), _Bits(len(order) - 4, 4)]
    pieces += [_Bits(length_bits.get(symbol, 0), 3) for symbol in order]
    for length, equal in groupby([*_SYMBOL_BITS, *_DISTANCE_BITS]):
        sixes, rest = divmod(len(list(equal)) - 1, 6)
        pieces += [length_codes[length]] * (1 + rest) + [_joined(length_codes[repeat], _Bits(3, 2))] * sixes
    return pieces


# Each is a table of (value, length).
_HEADER = np.array(_header())
_LITERALS = np.array([_CODES[symbol] for symbol in range(_END_OF_BLOCK + 1)])
_COPIES = np.array([_copy(length) for length in range(_LONGEST_COPY + _SHORTEST_COPY)])


@inline
def _put(words: np.ndarray, at: int, held: int, value: int, length: int) -> tuple[int, int]:
    """Append up to 31 bits at bit `at`, whose word so far is `held`. Gives the two anew."""
    held |= value << (at & 31)
    words[np.uint64(at >> 5)] = held
    return at + length, held >> ((at & 31) + length & 32)


@jit
def _encode_strips(
    start: np.ndarray,
    label: np.ndarray,
    width: int,
    cuts: np.ndarray,
    header: np.ndarray,
    literals: np.ndarray,
    copies: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """All the streams in words, and the bytes at which each starts and ends."""
    strips = len(cuts) - 1
    words = np.zeros((len(header) + 6) * strips + 2 * len(label) + cuts[-1] // 1024, np.uint32)
    spans = np.zeros((strips, 2), np.int64)
    word = first = 0
    for strip in range(strips):
        low, high = cuts[strip], cuts[strip + 1]
        while start[first + 1] <= low:
            first += 1
        end = first + 1
        while start[end] < high:
            end += 1
        if _suits(start[first:], label[first:end], low, high, width):
            length = _encode(start[first:], label[first:end], low, high, header, literals, copies, words[word:])
            spans[strip, 0] = 4 * word
            spans[strip, 1] = 4 * word + length
            word += (length + 3) // 4
        first = end - 1
    return words, spans


@inner
def _suits(start: np.ndarray, label: np.ndarray, low: int, high: int, width: int) -> bool:
    """zlib also copies from the row above, which does better on dense labels and on drawn stripes."""
    size = high - low
    if not FEWEST_PIXELS <= size <= MOST_PIXELS or len(label) > size // SHORTEST_MEAN_RUN:
        return False
    if len(label) <= size // SHORTEST_MEAN_STRIPE or size < 2 * width:
        return True
    above = below = 0
    for pixel in range(low, low + width):
        while start[above + 1] <= pixel:
            above += 1
        while start[below + 1] <= pixel + width:
            below += 1
        if label[above] != label[below]:
            return True
    return False


@tight
def _encode(
    start: np.ndarray,
    label: np.ndarray,
    low: int,
    high: int,
    header: np.ndarray,
    literals: np.ndarray,
    copies: np.ndarray,
    words: np.ndarray,
) -> int:
    """Write the stream of the pixels from `low` up to `high` into `words`, which are 0. Gives its length in bytes."""
    at = held = 0
    for piece in range(len(header)):
        at, held = _put(words, at, held, header[piece, 0], header[piece, 1])
    low_sum = 1
    high_sum = 0
    previous = wide(~label[0]) & 0xFFFFFFFF
    for run in range(len(label)):
        value = wide(label[run]) & 0xFFFFFFFF
        pixels = min(wide(start[run + 1]), high) - max(wide(start[run]), low)

        # The high bytes that this label shares with the last can be copied too, unless too few are left to copy.
        changed = value ^ previous
        changed = 0xFFFFFFFF if pixels == 1 and changed > 0xFF else changed
        previous = unwritten = value
        left = 4 * pixels
        while changed:
            byte = np.uint64(unwritten & 0xFF)
            at, held = _put(words, at, held, literals[byte, 0], literals[byte, 1])
            unwritten >>= 8
            changed >>= 8
            left -= 1
        longest = max(left - _SHORTEST_COPY, 0) // _LONGEST_COPY
        rest = np.uint64(left - longest * _LONGEST_COPY)
        at, held = _put(words, at, held, copies[rest, 0], copies[rest, 1])
        words[np.uint64(at >> 5)] = held
        held = held if (at & 31) + 2 * longest < 32 else 0
        at += 2 * longest

        first, second, third, fourth = value & 0xFF, value >> 8 & 0xFF, value >> 16 & 0xFF, value >> 24
        total = first + second + third + fourth
        high_sum += pixels * (4 * low_sum + 4 * first + 3 * second + 2 * third + fourth + 2 * total * (pixels - 1))
        low_sum += pixels * total
    at, held = _put(words, at, held, literals[_END_OF_BLOCK, 0], literals[_END_OF_BLOCK, 1])
    at, held = _put(words, at, held, 0, -at & 7)
    for total in (high_sum % _ADLER_MODULUS, low_sum % _ADLER_MODULUS):  # Adler-32, with its high bytes first
        at, held = _put(words, at, held, total >> 8 | (total & 0xFF) << 8, 16)
    if at & 31:
        words[at >> 5] = held
    return at >> 3
