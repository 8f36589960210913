"""How a picture is cut into slabs, so that all the workers together stay within a budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gpuseg.data.limits import MAX_PIXELS, MAX_ROW_PIXELS
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.settings.scans import SLAB_ROWS
from gpuseg.inputs.sources import RowSource, lead_axis
from gpuseg.sequential.contraction import Halo

SLAB_PIXELS = 1 << 24  # larger slabs gain nothing, and their per-pixel arrays take memory from the walk
GOOD_HEIGHT = 32  # rows; in lower slabs the seams cost more than a worker gains
SLABS_PER_WORKER = 4  # so that none waits long for the last
WIDE_DELTA = {2: 24, 3: 5}  # by the number of axes: from here, averaging builds tables of sums
HALO_SHARE = 0.4  # of the memory that a slab's own row takes
DEVICE_SHARE = 0.9  # of a GPU's free memory, since its pool rounds sizes up
SLABS_ON_DEVICE = 2  # at once; the other workers pack and spill meanwhile


class Span(NamedTuple):
    """The rows of one slab."""

    start: int
    stop: int
    halo: Halo

    @property
    def padded(self) -> tuple[int, int]:
        return self.start - self.halo.before, self.stop + self.halo.after


@dataclass(frozen=True)
class Needs:
    """What merging a picture takes, in bytes for each pixel."""

    shape: tuple[int, ...]
    channels: int
    sample_bytes: int
    reach: int = 0  # rows past a halo that its edges' weights depend on
    chunk_height: int = 1
    mask_bytes: int = 0  # that a read of the mask takes besides the rows asked for

    @classmethod
    def of(cls, source: RowSource, reach: int) -> "Needs":
        return cls(source.shape, source.channels, source.dtype.itemsize, reach, source.chunk_height, source.mask_bytes)

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)

    @property
    def height(self) -> int:
        return self.shape[lead_axis(self.shape)]

    @property
    def row(self) -> int:
        """The pixels in a row, or in a volume's slice."""
        return self.pixels // self.height

    @property
    def dims(self) -> int:
        return len(self.shape) - lead_axis(self.shape)

    @property
    def stored(self) -> int:
        """The samples, in their own type."""
        return self.channels * self.sample_bytes

    @property
    def reading(self) -> int:
        """The samples, a contiguous copy, the masks, the intensities and their averages."""
        wide = self.reach >= WIDE_DELTA[self.dims]
        return 2 * self.stored + 3 + self.channels + 3 * self.channels * (self.reach > 0) + 36 * wide

    @property
    def typical(self) -> int:
        """Enough for a photograph, besides the samples."""
        return 8 * self.dims + 2 * self.channels + self.channels * (self.sample_bytes > 1)

    @property
    def worst_case(self) -> int:
        """Enough if every pixel is a region, besides the reading."""
        return 48 + 16 * self.dims + 16 * (self.channels + 1)

    @property
    def on_device(self) -> int:
        return 64 + 14 * self.dims + 16 * (self.channels + 1) + self.stored

    @property
    def scratch(self) -> int:
        """On the disk, for a dense picture."""
        return 4 * self.dims + self.channels + 1

    def whole(self, is_promise: bool, is_loaded: bool = False) -> int:
        """The bytes that the picture takes as one slab. A budget that the user states must hold for any picture."""
        if is_promise:
            return self.pixels * (self.reading + self.worst_case)
        return self.pixels * (self.typical + (0 if is_loaded else self.stored))

    def scanned(self, height: int) -> int:
        """The height of the slabs in which the settings are measured, beside slabs of `height`."""
        return max(height - height % SLAB_ROWS, SLAB_ROWS) if self.dims == 2 else height

    def slab(self, height: int) -> int:
        """The bytes that a worker needs for a slab of so many rows."""
        rows_read = min(max(height + 2 + 2 * self.reach, self.scanned(height)), self.height)
        rows_decoded = min(2 * (self.chunk_height - 1), self.height)  # in the chunks that stick out at each end
        rows_merged = height + 2 * HALO_SHARE
        by_column = rows_read * self.reading + rows_decoded * self.stored + rows_merged * self.worst_case
        return int(self.row * by_column) + self.mask_bytes


class Layout(NamedTuple):
    spans: list[Span]
    workers: int


def lay_out(needs: Needs, budget: int, reserved: int, workers: int, device_memory: int | None, multiple: int) -> Layout:
    """Two slabs or more, for as many of `workers` as fit. They start at multiples of `multiple` rows, if those fit."""
    memory = budget - reserved
    if needs.row > MAX_ROW_PIXELS:
        part = "slice" if needs.dims == 3 else "row"
        raise InputError(f"each {part} has {needs.row:,} pixels, and the limit for slabs is {MAX_ROW_PIXELS:,}")
    if needs.slab(1) > memory:
        raise InputError(
            f"{in_words(budget)} of memory is too little for even one slab of this picture; "
            f"it needs {in_words(needs.slab(1) + reserved)}"
        )
    workers = max(min(workers, memory // needs.slab(min(GOOD_HEIGHT, needs.height))), 1)
    tallest = min(max(SLAB_PIXELS // needs.row, GOOD_HEIGHT), MAX_PIXELS // needs.row - 2 - 2 * needs.reach)
    if workers > 1:
        tallest = min(tallest, max(-(-needs.height // (SLABS_PER_WORKER * workers)), GOOD_HEIGHT))
    if device_memory is not None:
        device_rows = int(DEVICE_SHARE * device_memory) // (SLABS_ON_DEVICE * needs.row * needs.on_device)
        tallest = min(tallest, device_rows - 2)

    def affordable(height: int) -> bool:
        return workers * needs.slab(height) <= memory

    tallest = min(tallest, -(-needs.height // 2))
    height = next(filter(affordable, range(tallest, 1, -1)), 1)
    if height >= multiple:
        height -= height % multiple
    elif (
        device_memory is None
        and multiple * needs.row <= 4 * SLAB_PIXELS
        and multiple < needs.height
        and affordable(multiple)
    ):
        height = multiple
    return Layout(cut(needs.height, height), workers)


def cut(rows: int, height: int) -> list[Span]:
    starts = range(0, rows, height)
    return [
        Span(start, min(start + height, rows), Halo(int(start > 0), int(start + height < rows))) for start in starts
    ]
