"""What a worker does with one band's pixels. Everything here pickles, since the worker may be another machine."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.tones import Tones
from gpuseg.inputs.samples import Samples, convert, load_band
from gpuseg.inputs.sources import Destination, Rows
from gpuseg.methods.bands.labelling import BandCanvas
from gpuseg.methods.bands.layout import BANDS_ON_DEVICE, Span
from gpuseg.methods.bands.spill import Spilled, spill
from gpuseg.methods.merging import edge_map
from gpuseg.sequential.contraction import MISSING, Contraction, Maps
from gpuseg.sequential.rule import Rule

_device_places = threading.Semaphore(BANDS_ON_DEVICE)


class Recipe(NamedTuple):
    """How every band is contracted."""

    shape: tuple[int, ...]  # of the picture
    origin: int
    ranges: np.ndarray
    rule: Rule
    delta: int
    choice: str  # of back end
    folder: Path


def scan_band(
    rows: Rows, start: int, shape: tuple[int, ...], origin: int, step: Callable[[Samples, Backend], Any]
) -> tuple[Any, int]:
    """What `step` makes of the band, and its count of unmasked pixels. That is less work than an upload."""
    band = rows()
    backend = backends.holding(band.values)
    with backend.working_on(band.values):
        samples = load_band(band, start, shape, backend, origin)
        return step(samples, backend), samples.count


def contract_band(rows: Rows, first: int, span: Span, recipe: Recipe) -> tuple[Spilled, str]:
    """`rows` start at `first`, and reach as far past the halos as the averages do. It names the back end too."""
    band = rows()
    kept = (slice(None),) * (len(recipe.shape) == 2 or recipe.shape[0] == 1)
    kept += (slice(span.padded[0] - first, span.padded[1] - first),)

    def work(backend: Backend) -> tuple[Contraction, Maps, tuple[int, ...]]:
        with _device_places if backend.name == "cuda" else nullcontext():
            samples = load_band(band, first, recipe.shape, backend, recipe.origin)
            tones = Tones(convert(samples.values, recipe.ranges, backend), samples.mask, samples.count)
            edges = edge_map(tones, recipe.delta, backend).reshape(*tones.values.shape[:3], -1)[kept]
            tones = Tones(tones.values[kept], None if tones.mask is None else tones.mask[kept], tones.count)
            by_row = edges.reshape(span.padded[1] - span.padded[0], -1, edges.shape[-1])
            if span.halo.before:
                by_row[0, :, :-1] = MISSING
            if span.halo.after:
                by_row[-1] = MISSING
            contraction = backend.phases.contract(tones, edges.ravel(), recipe.rule, recipe.delta == 0, span.halo)
            maps = contraction.fetch_maps()
            return contraction._replace(fetch_maps=lambda: maps, canvas=None), maps, tones.values.shape[:3]

    contraction, maps, shape = backends.run(recipe.choice, band, work)
    return spill(contraction, maps, shape, span.halo, recipe.folder), backends.last_used()


def paint_into(canvas: BandCanvas, atom_labels: np.ndarray, start: int, out: Destination) -> None:
    out.write(start, canvas.paint(atom_labels))
