"""Run-length encode labels that lie on any back end, for measuring on the host."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import HostLabels, LabelRuns
from gpuseg.data.limits import MAX_LABELS
from gpuseg.data.picture import Array
from gpuseg.data.runs import Runs
from gpuseg.errors import InputError
from gpuseg.inputs.samples import plain_type

LARGEST_LABEL = 2**63 - 1
LABELS_A_RUN = 4  # up to this many, a table with a row for every possible label beats sorting


class EncodedSlab(NamedTuple):
    """Whole rows of a picture, or slices of a volume, or all of it."""

    runs: Runs
    moments: Callable[[np.ndarray], np.ndarray]  # of the picture, over the runs between some `starts`


def encode(labels: Array, values: Array | None, backend: Backend, mask: Array | None = None) -> EncodedSlab:
    """`values` has the labels' shape and then channels. Pixels that are masked or not finite get label 0."""
    labels = backend.to_device(plain_type(labels))
    mask = None if mask is None else backend.to_device(mask)
    if values is not None:
        values = backend.to_device(plain_type(values)).reshape(1, -1, *values.shape[-2:])
        if values.dtype.kind == "f":
            mask, count = backend.intensities.usable(values, None if mask is None else mask.reshape(values.shape[:3]))
            mask = None if count == labels.size else mask
    if mask is not None:
        labels = labels * mask.reshape(labels.shape)
    width = labels.shape[-1]
    starts, run_labels = backend.regions.runs(labels.reshape(-1, width))
    first_of_each_line = np.searchsorted(starts, np.arange(0, labels.size + 1, width))
    runs = Runs(starts, run_labels, first_of_each_line, width)
    return EncodedSlab(runs, lambda some: backend.regions.moments(values, some))


def encode_on_host(labels: HostLabels, pixels: np.ndarray) -> EncodedSlab:
    """`pixels` has its channels last. Labels that come as runs must be 0 wherever it is masked or not finite."""
    cpu = backends.load_cpu()
    if not isinstance(labels, LabelRuns):
        return encode(labels, pixels, cpu)
    values = cpu.to_device(plain_type(pixels)).reshape(1, -1, *pixels.shape[-2:])
    return EncodedSlab(labels.by_lines(), partial(cpu.regions.moments, values))


def renumbered(slab: EncodedSlab) -> tuple[EncodedSlab, np.ndarray]:
    """The slab with its labels as 1..N, however large and sparse they were, and the original labels of 0..N."""
    labels = slab.runs.labels
    least, largest = int(labels.min()), int(labels.max())
    if least < 0 or largest > LARGEST_LABEL:
        raise InputError(f"labels must not be negative or above 2⁶³ − 1, but one is {least if least < 0 else largest}")
    if largest <= LABELS_A_RUN * len(labels):
        present = np.zeros(largest + 1, bool)
        present[labels] = present[0] = True
        originals = np.flatnonzero(present)
        numbers = labels if len(originals) == len(present) else (np.cumsum(present) - 1).take(labels.astype(np.int64))
    else:
        originals, numbers = np.unique(np.append(0, labels.astype(np.int64)), return_inverse=True)
        numbers = numbers[1:]
    if len(originals) > MAX_LABELS:
        raise InputError(f"the labels have {len(originals) - 1:,} regions, and the limit is {MAX_LABELS - 1:,}")
    return slab._replace(runs=slab.runs._replace(labels=numbers.astype(np.int32, copy=False))), originals
