"""What a worker does with one slab's pixels. Everything here pickles, since the worker may be another machine."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.inputs.samples import Samples, load_slab
from gpuseg.inputs.settings import Settings
from gpuseg.inputs.sources import Destination, Rows
from gpuseg.methods.merging import Options, edge_map
from gpuseg.methods.srm.slabs.labelling import SlabCanvas
from gpuseg.methods.srm.slabs.layout import SLABS_ON_DEVICE, Span
from gpuseg.methods.srm.slabs.spill import Spilled, spill
from gpuseg.sequential.contraction import MISSING, Contraction, Maps
from gpuseg.sequential.rule import Rule

_device_slots = threading.Semaphore(SLABS_ON_DEVICE)


class Recipe(NamedTuple):
    """How every slab is contracted."""

    shape: tuple[int, ...]  # of the picture
    settings: Settings
    rule: Rule
    options: Options
    choice: str  # of back end
    folder: Path


def scan_slab(
    rows: Rows, start: int, shape: tuple[int, ...], step: Callable[[Samples, Backend], Any]
) -> tuple[Any, int]:
    """What `step` makes of the slab, and its count of unmasked pixels. That is less work than an upload."""
    slab = rows()
    backend = backends.holding(slab.values)
    with backend.working_on(slab.values):
        samples = load_slab(slab, start, shape, backend)
        return step(samples, backend), samples.count


def contract_slab(rows: Rows, first: int, span: Span, recipe: Recipe) -> tuple[Spilled, str]:
    """`rows` start at `first`, and reach as far past the halos as the edges' weights do. It names the back end too."""
    slab = rows()

    def weigh(backend: Backend) -> tuple[Intensities, Array]:
        intensities = recipe.settings.intensities(load_slab(slab, first, recipe.shape, backend), backend)
        return intensities, edge_map(intensities, recipe.options, backend)

    zero_merges = recipe.options.zero_merges
    return contract_and_spill(slab, weigh, first, span, recipe.rule, zero_merges, recipe.choice, recipe.folder)


def contract_and_spill(
    slab: Picture,
    weigh: Callable[[Backend], tuple[Intensities, Array]],
    first: int,
    span: Span,
    rule: Rule,
    zero_merges: bool,
    choice: str,
    folder: Path,
) -> tuple[Spilled, str]:
    """`weigh` gives the intensities and the edge map of `slab`, whose rows start at `first`."""
    kept = (slice(None),) * (len(slab.values) == 1)  # with a halo, a volume's slab has several slices
    kept += (slice(span.padded[0] - first, span.padded[1] - first),)

    def work(backend: Backend) -> tuple[Contraction, Maps, tuple[int, ...]]:
        with _device_slots if backend.name == "cuda" else nullcontext():
            intensities, edges = weigh(backend)
            edges = edges.reshape(*intensities.values.shape[:3], -1)[kept]
            mask = None if intensities.mask is None else intensities.mask[kept]
            intensities = Intensities(intensities.values[kept], mask, intensities.count)
            # A halo row only lends its edges to the slab's own rows.
            by_row = edges.reshape(span.padded[1] - span.padded[0], -1, edges.shape[-1])
            if span.halo.before:
                by_row[0, :, :-1] = MISSING
            if span.halo.after:
                by_row[-1] = MISSING
            contraction = backend.phases.contract(intensities, edges.ravel(), rule, zero_merges, span.halo)
            maps = contraction.fetch_maps()
            return contraction._replace(fetch_maps=lambda: maps, canvas=None), maps, intensities.values.shape[:3]

    contraction, maps, shape = backends.run(choice, slab, work)
    return spill(contraction, maps, shape, span.halo, folder), backends.last_used()


def paint_into(canvas: SlabCanvas, atom_labels: np.ndarray, start: int, out: Destination) -> None:
    out.write(start, canvas.paint(atom_labels))
