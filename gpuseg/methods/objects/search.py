"""Find a whole picture's objects: measure its polarity and scale, then go through it tile by tile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.numbers import as_number
from gpuseg.data.picture import device_of
from gpuseg.data.sizes import in_words
from gpuseg.errors import InputError
from gpuseg.inputs.samples import load
from gpuseg.inputs.settings import choose
from gpuseg.inputs.settings.scans import SCANNED_AT_ONCE, scan_slabs, scanned_rows
from gpuseg.inputs.sources import RowSource
from gpuseg.inputs.spacing import as_spacing
from gpuseg.methods.hierarchy.contour.scales import spacing_of
from gpuseg.methods.hierarchy.options import check_whole
from gpuseg.methods.objects import finding, tiles, windows
from gpuseg.methods.objects.settings import SMALLEST_SCALE, Measurer, Settings
from gpuseg.methods.objects.windows import Window, lead_axis_of
from gpuseg.runtime import threads
from gpuseg.runtime.memory import available
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName

LARGEST_SCALE = 10_000  # pixels
GREATEST_WIDTH = 4  # of an object, over the usual one
TILE_BYTES = 120  # for each pixel of a tile that is being worked on
LABEL_BYTES = 12  # for each pixel of a row of tiles: its labels, as they grow and as they leave


@dataclass(frozen=True)
class ObjectOptions:
    """None stands for what is measured."""

    bright: bool | None = None
    scale: float | None = None
    min_size: int | None = None
    max_size: int | None = None

    def __post_init__(self) -> None:
        if getattr(self.bright, "ndim", 0) or self.bright not in (None, True, False):
            raise InputError(f"bright must be True, False or None, not {self.bright!r}")
        if self.scale is not None and not SMALLEST_SCALE <= as_number(self.scale) <= LARGEST_SCALE:
            span = f"from {SMALLEST_SCALE:g} to {LARGEST_SCALE:,}"
            raise InputError(f"scale must be a number of pixels {span}, not {self.scale!r}")
        if self.min_size is not None:
            check_whole("min_size", self.min_size, 0)
        if self.max_size is not None:
            check_whole("max_size", self.max_size, max(self.min_size or 1, 1))


class Search:
    """Making one measures the picture, which reads it once, or three times if its range must be measured too."""

    def __init__(
        self,
        source: RowSource,
        options: ObjectOptions,
        spacing: Any,
        value_range: Any,
        backend: BackendName,
        is_rgb: bool = True,
        memory: int | None = None,
    ) -> None:
        """`is_rgb` says that three channels are red, green and blue. `memory` bounds the trials that run at once."""
        backends.check_choice(backend)
        self._source = source
        self._backend = backend
        depth, height, width = self._shape = (1, *source.shape)[-3:]
        steps = spacing_of(self._shape, as_spacing(spacing, len(source.shape)))
        with stage("settings"):
            shape = source.shape if depth > 1 else (height, width)
            rows = scanned_rows(shape, source.chunk_height, SCANNED_AT_ONCE // source.channels)
            scan = scan_slabs(lambda *span: source.rows(*span)(), shape, source.dtype, source.channels, rows, "cpu")
            self._ranges = choose(scan, value_range=value_range, colours=is_rgb)
            sample = windows.sample(self._read, (depth, height, width))
            measurer = Measurer(is_rgb and source.channels == 3, steps, backend)
            trial_bytes = TILE_BYTES * max((window.values[..., 0].size for window in sample.windows), default=1)
            with threads.limit(threads.allowed() if memory is None else min(threads.allowed(), memory // trial_bytes)):
                self._settings = measurer.measure(sample, options.bright, options.scale)
        self.options = options if self._settings is None else self._completed(options, self._settings)

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `objects` that reproduce what was measured."""
        return vars(self.options) | {"value_range": self._ranges.value_range}

    def slabs(self, memory: int | None = None) -> Iterator[np.ndarray]:
        """The labels, in slabs with three axes. `memory` is the budget in bytes, or else all that is free."""
        if self._settings is None:
            lead = lead_axis_of(self._shape)
            for rows in windows.even_spans(self._shape[lead], tiles.SIDES[3 - lead]):
                yield np.zeros((*self._shape[:lead], rows.stop - rows.start, *self._shape[lead + 1 :]), np.int32)
            return
        sizes = max(self.options.min_size or 0, 1), self.options.max_size or math.inf
        tiling = tiles.Tiling.of(self._shape, self._settings.context, sizes[1])
        workers = self._workers(tiling, memory)
        yield from tiles.labelled_slabs(self._read, tiling, self._settings, sizes, self._backend, workers)

    @staticmethod
    def _completed(options: ObjectOptions, settings: Settings) -> ObjectOptions:
        mixture, context = settings
        greatest = max(round(finding.usual_area(context) * GREATEST_WIDTH**context.axes), 1)
        least = (
            min(finding.least_area(context), options.max_size or greatest)
            if options.min_size is None
            else options.min_size
        )
        return ObjectOptions(
            bool(mixture.bright), context.scale, least, options.max_size or max(greatest, GREATEST_WIDTH * least)
        )

    def _workers(self, tiling: tiles.Tiling, memory: int | None) -> int:
        lead, source = lead_axis_of(self._shape), self._source
        row = math.prod(self._shape[lead + 1 :])
        read = (tiling.largest[lead] + 2 * source.chunk_height - 2) * source.channels * (source.dtype.itemsize + 2)
        shared = row * (2 * read + tiling.largest[lead] * LABEL_BYTES) + source.mask_bytes
        each = math.prod(tiling.largest) * TILE_BYTES
        if memory is not None and shared + each > memory:
            raise InputError(
                f"{in_words(memory)} of memory is too little for one row of this picture's tiles; "
                f"it needs {in_words(shared + each)}"
            )
        if tiling.tiles == 1:
            return 1
        return max(min(threads.allowed(), tiling.tiles, ((memory or available()) - shared) // each), 1)

    def _read(self, start: int, stop: int) -> Window:
        picture, cpu = self._source.rows(start, stop)(), backends.load_cpu()
        with device_of(picture.values):
            intensities = self._ranges.intensities(load(picture, cpu), cpu)
        return Window(intensities.values, intensities.mask)
