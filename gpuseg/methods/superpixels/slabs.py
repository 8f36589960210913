"""Out-of-core `superpixels`: the steps of `dividing.py`, for a picture in slabs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.cpu import ward_rounds
from gpuseg.inputs.sources import RowSource
from gpuseg.methods.hierarchy.dendrogram.tree import regions_of_size
from gpuseg.methods.hierarchy.slabs import ward
from gpuseg.methods.hierarchy.slabs.building import ward_needs
from gpuseg.methods.hierarchy.slabs.labels import SlabLabels, renamed
from gpuseg.methods.hierarchy.slabs.passes import POLISHING_REACH, GraphNeeds, Passes, passes_over
from gpuseg.methods.hierarchy.ward import basins, cutting
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.srm.slabs.segmenting import Resources
from gpuseg.methods.superpixels.dividing import Request, polishing_tables
from gpuseg.runtime.stages import stage

CUT_BYTES = 40  # for each basin, in memory: the keys of the cut, and the tables of owners
CUT_SHARE = 0.5  # of the budget


def needs_of(plain: Needs, request: Request) -> GraphNeeds:
    """A mask makes a number of regions smaller, but their basins no more."""
    wanted = request.regions or regions_of_size(request.size, plain.pixels)
    return ward_needs(plain, basins.least_size(plain.pixels, min(max(wanted, 1), plain.pixels)))


@contextmanager
def in_slabs(
    source: RowSource, request: Request, value_range: Any, choice: str, resources: Resources, **keywords: Any
) -> Iterator[SlabLabels]:
    """The keywords are those of `passes_over`."""
    needs = needs_of(Needs.of(source, 0), request)
    with passes_over(source, needs, value_range, choice, resources, **keywords) as passes:
        yield divide_in_slabs(passes, request)


def divide_in_slabs(passes: Passes, request: Request) -> SlabLabels:
    cpu = backends.load_cpu()
    wanted = np.array([request.wanted(passes.count, 0)])
    if not wanted[0]:
        return SlabLabels(passes, lambda *rows: np.zeros(passes.pixels.read(*rows)[0].shape[:3], np.int32), 0)
    basin = basins.least_size(passes.count, int(wanted[0]))
    while (found := ward.find_basins(passes, basin, request.spacing)).number < basins.enough_for(wanted) and basin > 1:
        found.discard()
        basin = basins.finer(basin)
    size = CUT_BYTES * found.number + int(wanted[0]) * passes.channels
    passes.check_holds(size, CUT_SHARE, f"cutting the dendrogram of {found.number:,} basins")

    dendrogram, contrasts = ward.agglomerate(passes, found, request.options)
    with stage("cut"):
        tops, _ = cutting.tops_of(dendrogram, wanted, request.size, cpu)
        request.check_made(len(tops))
        owners = cpu.ward_rounds.owners(dendrogram.parents, tops)
        sums = ward_rounds.region_sums(dendrogram, tops, owners, passes.tables.on_disk)
        means, pulls = polishing_tables(sums, contrasts, cpu)
    del dendrogram, sums

    def polished(first: int, last: int) -> np.ndarray:
        labels = cpu.painting.look_up(found.labels.read(first, last), owners, in_place=True)
        if passes.axis:
            cpu.polishing.polish(labels, found.pixels.values.read(first, last), means, pulls)
        return labels

    raster, ranks = ward.enlarge(passes, found, polished, POLISHING_REACH, len(tops))
    found.discard()
    return SlabLabels(passes, renamed(raster.read, ranks), len(tops))
