"""The steps from intensities to superpixels, for one picture or for a stack of pictures that share a size of basin."""

from dataclasses import dataclass

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_GRAPH_BASINS, check_basins
from gpuseg.data.picture import Array
from gpuseg.data.ward import INTENSITIES, SIZE
from gpuseg.errors import InputError
from gpuseg.methods.hierarchy.dendrogram.tree import regions_of_size
from gpuseg.methods.hierarchy.options import TreeOptions
from gpuseg.methods.hierarchy.ward import agglomeration, basins, cutting
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.runtime.stages import stage

PULL = 0.5  # of each neighbour on a border's pixel, in each channel, as a share of the picture's contrast


@dataclass(frozen=True)
class Request:
    """What to make of each picture: a number of `regions`, or else regions of a mean `size`."""

    regions: int | None
    size: float | None
    options: TreeOptions
    spacing: tuple[float, ...] | None

    def wanted(self, pixels: int, channels: int, where: str = "") -> int:
        """The number of regions for so many unmasked pixels, if they are connected."""
        wanted = regions_of_size(self.size, pixels) if self.regions is None else int(self.regions)
        if wanted > pixels:
            raise InputError(f"cannot make {wanted:,} regions of {pixels:,} unmasked pixels{where}")
        check_basins(wanted, self.options.counters(channels), MAX_GRAPH_BASINS)
        return wanted

    def check_made(self, count: int, where: str = "") -> None:
        if self.regions is not None and count > self.regions:
            raise InputError(
                f"cannot make {self.regions:,} connected regions{where}: the mask leaves {count:,} separate parts, "
                f"so ask for at least {count:,}, or give a size"
            )


def divide(intensities: Intensities, request: Request, backend: Backend) -> tuple[Array, int]:
    """One picture's labels, and their number. No region spans two connected components, so there may be more."""
    wanted = request.wanted(intensities.count, intensities.values.shape[-1])
    if not wanted:
        return backend.xp.zeros(intensities.values.shape[:3], np.int32), 0
    basin = basins.least_size(intensities.count, wanted)
    labels, counts = divide_stack(Stack.of_one(intensities), np.array([wanted]), basin, request, backend)
    return labels, int(counts[0])


def divide_stack(
    stack: Stack, wanted: np.ndarray, basin: int, request: Request, backend: Backend
) -> tuple[Array, np.ndarray]:
    """Each picture's own labels and their number, from basins of `basin` pixels, or smaller if those are too few."""
    with stage("basins"):
        grid = basins.new_grid(stack, basin, request.spacing, backend)
        labels, count = basins.find(grid, backend)
        counts = grid.stack.labels_in_each(labels, count, backend)
    too_few = (counts < basins.enough_for(wanted)) & (basin > 1)
    if too_few.any():
        del grid, labels
        return _with_finer_basins(stack, wanted, basin, too_few, request, backend)
    check_basins(int(counts.max()), request.options.counters(stack.values.shape[-1]), MAX_GRAPH_BASINS)

    dendrogram, contrasts = agglomeration.agglomerate(labels, count, grid, request.options, backend)
    with stage("cut"):
        tops, counts = cutting.tops_of(dendrogram, wanted, request.size, backend)
        owners = backend.ward_rounds.owners(dendrogram.parents, tops)
        labels = backend.painting.look_up(labels, owners, in_place=True)
    if not stack.is_volume:
        with stage("polishing"):
            sums = backend.ward_rounds.region_sums(dendrogram, tops, owners)
            means, pulls = polishing_tables(sums, contrasts, backend)
            backend.polishing.polish(labels, grid.stack.values, means, pulls)
    del dendrogram
    with stage("enlarging"):
        labels = basins.enlarged(labels, grid, stack, backend)
    with stage("labels"):
        ranks = backend.ward_basins.raster_ranks(labels, len(tops))
        if len(counts) > 1:  # each picture's labels start at 1
            ranks[1:] -= backend.to_device(np.repeat(np.cumsum(counts) - counts, counts).astype(np.int32))
        return backend.painting.look_up(labels, ranks, in_place=True), counts


def _with_finer_basins(
    stack: Stack, wanted: np.ndarray, basin: int, finer: np.ndarray, request: Request, backend: Backend
) -> tuple[Array, np.ndarray]:
    if finer.all():
        return divide_stack(stack, wanted, basins.finer(basin), request, backend)
    labels = backend.xp.empty(stack.values.shape[:3], np.int32)
    counts = np.empty_like(wanted)
    for chosen, its_basin in ((np.flatnonzero(finer), basins.finer(basin)), (np.flatnonzero(~finer), basin)):
        places = backend.to_device(chosen)
        labels[places], counts[chosen] = divide_stack(stack.take(places), wanted[chosen], its_basin, request, backend)
    return labels, counts


def polishing_tables(sums: Array, contrasts: Array, backend: Backend) -> tuple[Array, Array]:
    """Each region's mean intensities, from its sums, and each picture's pull."""
    sizes = backend.xp.maximum(sums[:, SIZE], 1)
    means = backend.xp.empty((len(sums), sums.shape[1] - INTENSITIES), np.uint8)
    for channel in range(means.shape[1]):  # one at a time, since the sums may lie on disk
        means[:, channel] = (sums[:, INTENSITIES + channel] / sizes + 0.5).astype(np.uint8)
    return means, (contrasts * (PULL * means.shape[1]) + 1.5).astype(np.int64)
