"""Merge Ward's graph by rounds, and find the regions of a cut. kernels/ward_rounds.cu describes the steps."""

import cupy
import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import fetch, to_device
from gpuseg.data.picture import Array
from gpuseg.data.ward import INTENSITIES, NEVER, BasinGraph, Dendrogram, WardCost

ROUNDS_A_WAIT = 4  # a round after the last does nothing
SLOTS_A_BORDER = 1.5
MORE_TRAITS = 4  # than sums


def merge(graph: BasinGraph, contrasts: Array, cost: WardCost) -> Dendrogram:
    rounds = Rounds(graph, contrasts, cost)
    rounds.describe_basins()
    while rounds.border_count:
        for lengths in cupy.zeros((ROUNDS_A_WAIT, 2), np.uint32):
            rounds.run_one(lengths)
        rounds.wait_for_counts()
    rounds.heights[rounds.regions[: rounds.region_count]] = NEVER
    return Dendrogram(rounds.parents, rounds.heights, graph.sums, rounds.region_count)


def owners(parents: Array, tops: Array) -> Array:
    numbers = cupy.zeros_like(parents)
    numbers[tops] = cupy.arange(1, len(tops) + 1, dtype=np.int32)
    table = cupy.empty_like(parents)
    kernels("ward_rounds").launch("find_owners", len(parents), parents, len(parents), numbers, table)
    return table


def region_sums(dendrogram: Dendrogram, tops: Array, owners: Array) -> Array:
    columns = dendrogram.sums.shape[1]
    sums = cupy.zeros((len(tops) + 1, columns), np.int64)
    arguments = dendrogram.sums, dendrogram.parents, tops, len(tops), owners, sums
    kernels("ward_rounds", CHANNELS=columns - INTENSITIES).launch("separate", len(tops) * columns, *arguments)
    return sums


class Rounds:
    """The device's tables. The two counts are those of the last wait, and bound the `lengths` that the device holds."""

    def __init__(self, graph: BasinGraph, contrasts: Array, cost: WardCost) -> None:
        rows, columns = graph.sums.shape
        self.launch = kernels("ward_rounds", CHANNELS=columns - INTENSITIES).launch
        self.sums = graph.sums
        self.borders = graph.borders
        self.contrasts = contrasts, len(contrasts)
        self.cost = to_device(np.array(cost))

        self.region_count = rows - 1
        self.border_count = len(graph.borders)
        self.lengths = to_device(np.array([self.region_count, self.border_count], np.uint32))
        self.regions = cupy.arange(1, rows, dtype=np.int32)
        self.staying = cupy.empty_like(self.regions)
        self.parents = cupy.arange(rows, dtype=np.int32)
        self.heights = cupy.zeros(rows, np.int32)
        self.traits = cupy.empty((rows, columns + MORE_TRAITS), np.float32)
        self.cheapest = cupy.empty(rows, np.uint64)
        self.table = cupy.zeros((self.slots, 2), np.uint64)

    @property
    def slots(self) -> int:
        return int(SLOTS_A_BORDER * self.border_count) + 1

    def describe_basins(self) -> None:
        self._combine_borders(to_device(np.array([self.region_count, 0], np.uint32)), None)
        self.wait_for_counts()  # there are far fewer borders than there were rows
        outlines = cupy.zeros((len(self.sums), 2), np.int64)
        self.launch("add_outlines", self.border_count, self.borders, self.lengths, self.sums, *self.contrasts, outlines)
        self._describe(self.lengths, outlines)
        self.launch("offer", self.border_count, self.borders, self.lengths, self.traits, self.cost, self.cheapest)

    def run_one(self, new_lengths: Array) -> None:
        """`new_lengths` holds zeros."""
        listed = self.region_count, self.regions, self.lengths
        self.launch("choose", *listed, self.traits, self.cheapest, self.parents, self.heights)
        self.launch("absorb", *listed, self.parents, self.sums, self.heights, self.staying, new_lengths)
        self.regions, self.staying = self.staying, self.regions
        self._describe(new_lengths, None)
        self._combine_borders(new_lengths, self.traits)

    def wait_for_counts(self) -> None:
        self.region_count, self.border_count = fetch(self.lengths)[0].tolist()

    def _describe(self, lengths: Array, outlines: Array | None) -> None:
        arguments = self.sums, outlines, *self.contrasts, self.cost, self.traits, self.cheapest
        self.launch("describe", self.region_count, self.regions, lengths, *arguments)

    def _combine_borders(self, new_lengths: Array, traits: Array | None) -> None:
        table = self.table, self.slots
        self.launch("combine", self.border_count, self.borders, self.lengths, self.parents, *table)
        self.launch("relist", self.slots, *table, self.borders, new_lengths, traits, self.cost, self.cheapest)
        self.lengths = new_lengths
